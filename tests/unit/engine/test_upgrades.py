"""Following the API server's version under a running scheduler."""

import asyncio
from contextlib import asynccontextmanager

import msgspec
import pytest

from kubesched import InputError, Plugin
from kubesched.cluster.http._discovery import Release
from kubesched.engine._upgrades import follow_upgrades
from tests.support.builders import enabling, node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


@asynccontextmanager
async def following(minor, **options):
    """The server answers with `rig.minors` by turns. None is an outage."""
    async with scheduling(node("n"), version=(1, minor), **options) as rig:
        rig.minors = [minor]

        async def ask():
            rig.minors.append(answer := rig.minors.pop(0))
            if answer is None:
                raise InputError("cannot reach the API server")
            return 1, answer

        rig.engine.tasks.in_background(follow_upgrades(rig.engine, ask, (1, minor)), "upgrades")
        yield rig


async def serve(rig, *minors, seconds=15):
    rig.minors[:] = minors
    await asyncio.sleep(seconds)
    return rig.engine.version[1]


async def test_an_upgrade_brings_the_new_defaults_and_keeps_the_given_gates():
    async with following(35, gates={"DRADeviceTaints": False}) as rig:
        await rig.put(pod("before", hostNetwork=True, hostUsers=False))
        assert await serve(rig, None, 36, seconds=25) == 36
        await rig.put(pod("after", hostNetwork=True, hostUsers=False))
        assert (rig.node_of("before"), rig.node_of("after")) == ("n", None)
        assert (rig.engine.gates["DRAPartitionableDevices"], rig.engine.gates["DRADeviceTaints"]) == (
            True,
            False,
        )

        assert await serve(rig, 35, 36, seconds=300) == 36  # A rolling upgrade.
        assert await serve(rig, 35, seconds=75) == 35  # A rollback.
        assert rig.node_of("after") == "n"


async def test_a_newer_server_than_is_known_gets_one_warning(caplog):
    async with following(36) as rig:
        assert await serve(rig, 39, seconds=300) == 37
    assert ["newer than kubesched knows" in each for each in caplog.messages] == [True]


async def test_a_version_that_refuses_the_configuration_changes_nothing(caplog):
    async with following(35, profile=enabling("NodeDeclaredFeatures")) as rig:
        assert await serve(rig, 34, seconds=600) == 35
        await rig.put(pod("p"))
        assert rig.node_of("p") == "n"
        assert ["Still deciding as 1.35" in each for each in caplog.messages] == [True]
        assert await serve(rig, 36, seconds=75) == 36


@pytest.mark.parametrize("as_instance", [False, True])
async def test_a_class_is_set_up_anew_and_an_instance_goes_on_running(as_instance):
    calls = []

    class Probe(Plugin):
        def setup(self):
            calls.append(f"setup {self.handle.kubernetes_version[1]}")

        async def start(self):
            calls.append("start")

        async def stop(self):
            calls.append("stop")

        def filter(self, state, pod, node):
            calls.append(f"filter {self.handle.kubernetes_version[1]}")

    async with following(35, plugins=[Probe() if as_instance else Probe]) as rig:
        await serve(rig, 36)
        await rig.put(pod("p"))
    anew = [] if as_instance else ["setup 36", "start", "stop"]
    assert calls == ["setup 35", "start", *anew, "filter 36", "stop"]


@pytest.mark.parametrize(
    ("fields", "version"),
    [
        ({"gitVersion": "v1.36.2-gke.100", "major": "1", "minor": "36+"}, (1, 36)),
        (
            {
                "gitVersion": "v1.36.2",
                "major": "1",
                "minor": "36",
                "emulationMajor": "1",
                "emulationMinor": "35",
            },
            (1, 35),
        ),
        ({"gitVersion": "custom", "major": "1", "minor": "35+"}, (1, 35)),
        ({"gitVersion": "custom"}, None),
    ],
)
def test_the_version_that_a_server_acts_as(fields, version):
    assert msgspec.convert(fields, Release).acts_as == version
