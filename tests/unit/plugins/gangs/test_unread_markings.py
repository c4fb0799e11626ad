"""A pod that asks for a gang is never scheduled alone in silence."""

import asyncio
import json
import subprocess

import pytest

from kubesched import Gang, Plugin
from tests.support.builders import node, pod
from tests.support.controlplane import KUBESCHED
from tests.support.groups import GROUP_NAME, Coscheduling, Kubernetes, Volcano, Workload, annotated
from tests.support.rig import scheduling

MARKED = {
    GROUP_NAME: Volcano().member("g", 0),
    "scheduling.x-k8s.io/pod-group": Coscheduling().member("g", 0),
    "spec.schedulingGroup": Kubernetes().member("g", 0),
    "spec.workloadRef": Workload().member("g", 0),
    "kai.scheduler/queue": pod("g-0", labels={"kai.scheduler/queue": "team"}),
    "yunikorn.apache.org/task-groups": annotated(pod("g-0"), {"yunikorn.apache.org/task-groups": "[]"}),
}


@pytest.mark.looptime
@pytest.mark.parametrize("marking", MARKED)
async def test_the_default_profile_warns_in_the_log_an_event_and_explain(marking, caplog):
    async with scheduling(node("n"), MARKED[marking], pod("plain", labels={"app": "web"})) as rig:
        (event,), (warning,) = rig.events("GangMarkingIgnored"), (await rig.explain("g-0")).warnings
        assert (rig.node_of("g-0"), event["type"], event["note"]) == ("n", "Warning", warning)
        assert warning.startswith(f"default/g-0 has the gang marking {marking} (")
        assert [each.startswith(warning) for each in caplog.messages] == [True]


@pytest.mark.looptime
async def test_each_pod_gets_one_event_and_the_log_one_line_a_minute(caplog):
    api = Volcano()
    async with scheduling(node("n"), *api.members("g", 6), **Coscheduling().options()) as rig:
        await asyncio.sleep(1000)
        assert (len(rig.events("GangMarkingIgnored")), len(caplog.messages)) == (6, 1)
        await rig.put(api.member("h", 0))
        assert len(caplog.messages) == 2


@pytest.mark.looptime
@pytest.mark.parametrize(
    "api", [Volcano(), Coscheduling(), Kubernetes(), Workload()], ids=lambda it: type(it).__name__
)
@pytest.mark.parametrize("minimum", [0, 1], ids=["no gang", "gang"])
async def test_a_marking_that_is_read_gets_no_warning(api, minimum, caplog):
    async with scheduling(node("n"), api.group("g", minimum), api.member("g", 0), **api.options()) as rig:
        assert (rig.node_of("g-0"), (await rig.explain("g-0")).warnings, caplog.messages) == ("n", [], [])


@pytest.mark.looptime
async def test_nor_does_one_for_which_a_plugin_gives_a_gang_without_declaring_it(caplog):
    class Own(Plugin):
        def gang(self, pod):
            return Gang(name="g", members=[pod], min_members=1)

    async with scheduling(node("n"), MARKED[GROUP_NAME], plugins=[Own]) as rig:
        assert (rig.node_of("g-0"), (await rig.explain("g-0")).warnings, caplog.messages) == ("n", [], [])


@pytest.mark.parametrize("command", ["explain", "simulate"])
def test_the_offline_commands_print_it(command, tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [node("n"), MARKED[GROUP_NAME]]})
    )
    result = subprocess.run([*KUBESCHED, command, "-f", path], capture_output=True, text=True, check=True)
    assert f"has the gang marking {GROUP_NAME}" in " ".join((result.stdout + result.stderr).split())
