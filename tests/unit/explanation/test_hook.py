"""Other people's plugins, with and without `explain`; extenders; gangs; a scheduler at work."""

import asyncio

import numpy as np
import pytest

from kubesched import InputError, Objection, Plugin, Remedy, Status
from tests.support.builders import enabling, manifest, node, pod
from tests.support.extender import extender
from tests.support.rig import explained, scheduling

TAINT = [{"key": "x", "effect": "NoSchedule"}]


class Lonely(Plugin):
    def filter(self, state, pod, node):
        return Status.unschedulable("node(s) had company") if node.pods else None


def saying(result):
    class Saying(Lonely):
        def explain(self, state, pod, nodes):
            return result()

    return Saying


def said(answer):
    return [(each.plugin, each.text, each.nodes) for each in answer.causes]


async def test_without_the_method_a_plugin_has_its_reasons_and_the_removal_of_a_pod():
    objects = node("a"), node("b", taints=TAINT), pod("x", on="a"), pod("y", on="b"), pod("p")
    answer = await explained(*objects, plugins=[Lonely])
    assert answer.nodes["b"].plugin == "TaintToleration"
    assert said(answer)[0] == ("Lonely", "node(s) had company", ["a", "b"])
    assert [each.changes for each in answer.fixes] == [["remove pod default/x from a"]]


async def test_a_remedy_that_does_not_work_is_not_shown(caplog):
    remedies = [
        Remedy("ask nicely", {"metadata": {"labels": {"please": ""}}}),
        Remedy("break it", {"spec": {"containers": 5}}),
        Remedy("rename it", {"metadata": {"name": "b"}}, node="a"),
        Remedy("fix what is not there", {"spec": {}}, node="gone"),
    ]
    plugin = saying(lambda: [Objection("it is shy", remedies)])
    answer = await explained(node("a"), pod("x", on="a"), pod("p"), plugins=[plugin])
    assert said(answer) == [("Saying", "it is shy", ["a"])]
    assert [each.changes for each in answer.fixes] == [["remove pod default/x from a"]]
    assert [each.partition(":")[0] for each in caplog.messages] == [
        "Cannot try to break it",
        "Cannot try to rename it",
    ]


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: Objection("one"), "returned Objection instead of yielding or listing"),
        (lambda: ["text"], "gave str instead of an Objection"),
        (lambda: [Objection("long", mask=np.ones(9, bool))], "one entry for each node"),
        (lambda: [Objection("ragged", mask=[[True], []])], "one entry for each node"),
        (lambda: [Objection("words", shortfall=np.array(["far"]))], "must be numbers"),
        (lambda: [Objection("bare", ["do this"])], "a list of Remedy objects"),
    ],
)
async def test_a_fault_in_the_method_costs_only_its_words(result, complaint, caplog):
    answer = await explained(node("a"), pod("x", on="a"), pod("p"), plugins=[saying(result)])
    assert (answer.error, said(answer)) == (False, [("Saying", "node(s) had company", ["a"])])
    assert complaint in caplog.text


async def test_a_wrong_signature_is_refused():
    class Short(Lonely):
        def explain(self, pod):
            return []

    with pytest.raises(InputError, match=r"explain must be a method that takes \(self, state, pod, nodes\)"):
        await explained(node("a"), pod("p"), plugins=[Short])


async def test_a_filter_that_relies_on_those_before_it_does_no_harm():
    class Trusting(Plugin):
        def filter(self, state, pod, node):
            return Status.unresolvable("too slow") if int(node.labels["speed"]) < 5 else None

    nodes = node("a", labels={"speed": "1"}), node("b", taints=TAINT)
    answer = await explained(*nodes, pod("p"), plugins=[Trusting])
    assert sorted(said(answer)) == [
        ("TaintToleration", "untolerated taint x:NoSchedule", ["b"]),
        ("Trusting", "too slow", ["a"]),
    ]


async def test_an_extender_is_a_cause_and_has_its_say_on_fixes():
    def reply(request):
        names = request["NodeNames"]
        return {
            "NodeNames": [each for each in names if each == "c"],
            "FailedNodes": dict.fromkeys(names, "no"),
        }

    nodes = node("a"), node("b", taints=TAINT), node("c", unschedulable=True)
    async with extender(filter=reply) as fake:
        answer = await explained(*nodes, pod("p"), extenders=[fake.entry()])
    assert ("no", ["a"]) in [(each.text, each.nodes) for each in answer.causes]
    assert [each.changes for each in answer.fixes] == [["uncordon c"]]


def gang(minimum, *cpus):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", "default", spec={"minMember": minimum})
    labels = {"scheduling.x-k8s.io/pod-group": "g"}
    return group, *(pod(f"g-{index}", cpu, labels=labels) for index, cpu in enumerate(cpus))


def coscheduling():
    profile = enabling("Coscheduling")
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    return profile


async def test_a_gang_is_explained_by_the_member_that_is_left():
    group, launcher, *workers = gang(3, "1", "3", "3")
    answer = await explained(
        node("a", "5"), node("b", "2"), group, *workers, launcher, profile=coscheduling()
    )
    assert (answer.pod, answer.node, answer.gang_member) == ("default/g-0", None, "default/g-2")
    assert answer.causes[0].text.startswith("needs 3 CPU; the most free is 2, on a")
    assert [each.changes for each in answer.fixes][:1] == [["lower the CPU request to 2"]]


async def test_no_node_is_blamed_while_a_gang_lacks_members():
    answer = await explained(node("a"), *gang(3, "1", "1"), profile=coscheduling())
    assert "waiting for 1 more" in answer.message
    assert (answer.causes, answer.nearest, answer.fixes) == ([], [], [])


@pytest.mark.looptime
async def test_scheduling_goes_on_between_the_tries_and_a_slow_plugin_ends_them():
    class Slow(Plugin):
        async def pre_filter(self, state, pod, nodes):
            await asyncio.sleep(3 * (pod.name == "p"))

    nodes = [node(f"n{each}", taints=[{"key": f"k{each}", "effect": "NoSchedule"}]) for each in range(4)]
    async with scheduling(*nodes, node("small", "1"), pod("p", "2"), plugins=[Slow]) as rig:
        await asyncio.sleep(4)
        asking = asyncio.create_task(rig.explain("p"))
        await asyncio.sleep(1)
        await rig.put(pod("other", "100m"))
        await asyncio.sleep(8.5)
        assert (rig.node_of("other"), asking.done()) == ("small", False)
        # A lower request was tried first, but `other` had taken that room.
        assert [each.changes for each in (await asking).fixes] == [["tolerate the taint k0:NoSchedule"]]
