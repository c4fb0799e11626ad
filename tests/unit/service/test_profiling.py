import asyncio
import signal
import subprocess
import tracemalloc
from contextlib import asynccontextmanager

import pytest

from tests.support import binaries
from tests.support.admin import eventually
from tests.support.endpoints import read_pprof, served
from tests.support.rig import watching


@pytest.fixture
async def endpoints():
    async with watching() as rig, served(rig.engine, rig.cluster) as endpoints:
        endpoints.engine = rig.engine
        yield endpoints


def burn():
    total = 0
    for number in range(100_000):
        total += number


def hoard(kept):
    kept.append(bytearray(10_000))


@asynccontextmanager
async def repeating(work, *arguments):
    async def repeat():
        while True:
            work(*arguments)
            await asyncio.sleep(0.002)

    task = asyncio.create_task(repeat())
    yield
    task.cancel()


async def test_the_cpu_profile_blames_the_busy_function_and_leaves_no_timer(endpoints):
    async with repeating(burn):
        types, samples = read_pprof((await endpoints.get("/debug/pprof/profile?seconds=1")).body)
    assert types == [("samples", "count"), ("cpu", "nanoseconds")]
    burnt = [(stack, values[1]) for stack, values in samples if stack[0][:2] == ("burn", __file__)]
    assert sum(spent for _, spent in burnt) > sum(values[1] for _, values in samples) / 2
    assert {stack[1][0] for stack, _ in burnt} == {"repeating.<locals>.repeat"}
    assert signal.getitimer(signal.ITIMER_PROF) == (0, 0)
    assert signal.getsignal(signal.SIGPROF) == signal.SIG_DFL


async def test_the_heap_profile_blames_the_line_that_keeps_memory(endpoints):
    async with repeating(hoard, []):
        types, samples = read_pprof((await endpoints.get("/debug/pprof/heap?seconds=1")).body)
    assert types == [("inuse_objects", "count"), ("inuse_space", "bytes")]
    stack, _ = max(samples, key=lambda sample: sample[1][1])
    assert stack[0][1:] == (__file__, hoard.__code__.co_firstlineno + 1)
    assert not tracemalloc.is_tracing()


async def test_the_heap_profile_ends_before_its_traces_outgrow_their_bound(endpoints):
    async with repeating(lambda kept: kept.extend([object() for _ in range(2000)]), []), asyncio.timeout(60):
        _, samples = read_pprof((await endpoints.get("/debug/pprof/heap?seconds=600")).body)
    assert 10_000 < sum(values[0] for _, values in samples) < 200_000


@pytest.mark.parametrize("name", ["profile", "heap"])
async def test_one_profile_at_a_time_and_none_outlives_its_caller(endpoints, name):
    def busy():
        return tracemalloc.is_tracing() or any(signal.getitimer(signal.ITIMER_PROF))

    first = asyncio.create_task(endpoints.get(f"/debug/pprof/{name}?seconds=600"))
    await eventually(busy)
    assert (await endpoints.get(f"/debug/pprof/{name}")).status == 409
    assert busy()
    first.cancel()
    await eventually(lambda: not busy())


@pytest.mark.parametrize(
    "seconds", ["0", "-1", "601", "nan", "", "1.5", "9" * 5000], ids=lambda text: text[:4]
)
async def test_a_bad_duration_is_refused(endpoints, seconds):
    reply = await endpoints.get(f"/debug/pprof/profile?seconds={seconds}")
    assert reply == (400, b"seconds must be a whole number from 1 to 600\n")


async def test_profiling_follows_the_configuration_in_force(endpoints):
    endpoints.engine.config = endpoints.engine.config.model_copy(update={"enable_profiling": False})
    for name in ("profile", "heap"):
        assert (await endpoints.get(f"/debug/pprof/{name}?seconds=1")).status == 404


@pytest.mark.extended
@pytest.mark.parametrize(("name", "culprit"), [("profile", "burn"), ("heap", "service/test_profiling.py:")])
async def test_go_tool_pprof_opens_it(endpoints, tmp_path, name, culprit):
    go, path = binaries.install("go", "go-nocgo") / "go", tmp_path / "profile.pb.gz"
    async with repeating(burn), repeating(hoard, []):
        path.write_bytes((await endpoints.get(f"/debug/pprof/{name}?seconds=1")).body)
    top = await asyncio.to_thread(subprocess.check_output, [go, "tool", "pprof", "-top", path], text=True)
    assert culprit in top.partition("cum%\n")[2].splitlines()[0], top
