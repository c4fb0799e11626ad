import asyncio
from contextlib import ExitStack

import pytest

from kubesched import Plugin, Status
from kubesched.engine._throttle import BindingThrottle
from tests.support.builders import enabling, node, pod
from tests.support.rig import scheduling


@pytest.mark.looptime
async def test_at_the_limit_the_loop_rests_until_half_is_answered():
    throttle, writes = BindingThrottle(lambda: 8, 0, lambda: 8), [ExitStack() for _ in range(8)]
    for write in writes:
        write.enter_context(throttle.writing())
    resting = asyncio.create_task(throttle.wait())
    await asyncio.sleep(1)
    for answered, write in enumerate(writes, 1):
        write.close()
        await asyncio.sleep(1)
        assert resting.done() == (answered >= 4)


@pytest.mark.parametrize(("out", "burst", "cycles"), [(0, 99, 1), (8, 99, 8), (15, 99, 1), (8, 0, 1)])
def test_a_burst_needs_a_busy_server_and_stays_within_the_limit(out, burst, cycles):
    throttle = BindingThrottle(lambda: 16, burst, lambda: out)
    with ExitStack() as writes:
        for _ in range(out):
            writes.enter_context(throttle.writing())
        for _ in range(2):
            assert 1 + len(list(iter(throttle.in_burst, False))) == cycles


@pytest.mark.looptime
async def test_slow_bind_calls_do_not_hold_up_an_urgent_pod():
    class Slow(Plugin):
        async def bind(self, state, pod, node_name):
            await asyncio.sleep(0 if pod.priority else 9)
            return Status.skip()

    profile = enabling("Slow")
    profile["plugins"]["bind"] = {"enabled": [{"name": "Slow"}]}
    crowd = [pod(f"slow-{number}", "1m") for number in range(300)]
    async with scheduling(
        node("n", allocatable={"pods": "999"}), *crowd, plugins=[Slow], profile=profile
    ) as rig:
        await rig.put(pod("urgent", priority=9))
        await asyncio.sleep(0.2)
        assert (rig.node_of("urgent"), rig.node_of("slow-0")) == ("n", None)
