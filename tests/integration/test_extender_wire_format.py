"""One extender serves kube-scheduler and kubesched in turn, and must not be able to tell them apart."""

import pytest

from tests.support.admin import eventually
from tests.support.builders import node, pod
from tests.support.extender import extender


def comparable(verb, asked):
    """Less what differs between two pods that are alike, and between two readings of a node."""
    if verb == "bind":
        return asked | {"PodName": bool(asked["PodName"]), "PodUID": bool(asked["PodUID"])}
    names, nodes = asked["NodeNames"], asked["Nodes"]
    items = nodes and {each["metadata"]["name"]: (each["spec"], each["status"]) for each in nodes["items"]}
    spec = asked["Pod"]["spec"] | {"schedulerName": ""}
    return asked | {"Pod": spec, "NodeNames": names and sorted(names), "Nodes": items}


def without_a(asked):
    if asked["Nodes"] is None:
        return {"nodenames": [name for name in asked["NodeNames"] if name != "a"]}
    return {"nodes": {"items": [each for each in asked["Nodes"]["items"] if each["metadata"]["name"] != "a"]}}


@pytest.mark.parametrize("cached", [True, False])
async def test_filter_prioritize_and_bind(plane, admin, processes, run_engine, cached):
    # `c` is the worse node by 14 points, and wins only if both of its scores count, ten times each.
    await admin.create(node("a"), node("b", podCIDR="10.1.0.0/24"), node("c", cpu="2500m"))
    scores = [{"host": "c", "score": 1}] * 2
    async with extender(filter=without_a, prioritize=scores, bind={}) as fake:
        extenders = [fake.entry(nodeCacheCapable=cached)]
        processes.append(plane.start_scheduler(command=[plane.bin / "kube-scheduler"], extenders=extenders))
        await run_engine(profile={"schedulerName": "kubesched"}, extenders=extenders)
        for count, name in enumerate(("default-scheduler", "kubesched"), 1):
            await admin.create(pod(name, schedulerName=name, hostname="www"))
            await eventually(lambda count=count: len(fake.asked["bind"]) == count)
    assert fake.asked["bind"][0]["Node"] == "c"
    for verb, (theirs, ours) in fake.asked.items():
        assert comparable(verb, ours) == comparable(verb, theirs)
