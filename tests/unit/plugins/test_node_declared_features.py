"""NodeDeclaredFeatures, under the version before each feature and the version with it."""

import pytest

from tests.support.builders import enabling, node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime
RESTART = "RestartAllContainersOnContainerExits"
RESTARTS = [{"name": "c", "restartPolicyRules": [{"action": "Restart"}, {"action": "RestartAllContainers"}]}]
MOUNTS = [{"name": "c", "volumeMounts": [{"name": "a"}, {"name": "b", "bindMountOptions": ["noexec"]}]}]
OWN_USERS = {"hostNetwork": True, "hostUsers": False}


def cluster(*manifests, version=(1, 37), gate=True):
    gates = {"NodeDeclaredFeatures": gate}
    return scheduling(*manifests, profile=enabling("NodeDeclaredFeatures"), version=version, gates=gates)


def declaring(*features):
    return {"status": {"declaredFeatures": list(features)}}


@pytest.mark.parametrize(
    ("feature", "minor", "spec"),
    [
        (RESTART, 35, {"containers": RESTARTS}),
        (RESTART, 35, {"initContainers": RESTARTS}),
        ("UserNamespacesHostNetworkSupport", 36, OWN_USERS),
        ("VolumeBindMountOptions", 37, {"containers": MOUNTS}),
        ("VolumeBindMountOptions", 37, {"initContainers": MOUNTS}),
    ],
)
async def test_a_pod_waits_for_a_node_that_declares_what_it_uses(feature, minor, spec):
    async with cluster(node("n"), pod("p", **spec), version=(1, minor - 1)) as rig:
        assert rig.node_of("p") == "n"
    async with cluster(node("n"), pod("p", **spec), version=(1, minor)) as rig:
        assert rig.message("p") == (
            "0/1 nodes are available: 1 node(s) didn't match Pod's required features. "
            "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
        )
        assert f"does not declare {feature}" in repr(await rig.explain("p"))
        await rig.put(node("old"))
        await rig.patch(node("n"), declaring("Another"))
        assert rig.attempts("p") == 1
        await rig.patch(node("n"), declaring("Another", feature))
        assert rig.node_of("p") == "n"


async def test_one_node_must_declare_every_feature():
    async with cluster(node("n"), pod("p", containers=RESTARTS, **OWN_USERS)) as rig:
        await rig.patch(node("n"), declaring(RESTART))
        assert rig.attempts("p") == 1
        new = node("new")
        new["status"]["declaredFeatures"] = [RESTART, "UserNamespacesHostNetworkSupport"]
        await rig.put(new)
        assert rig.node_of("p") == "new"


async def test_similar_fields_need_nothing():
    restarts = [{"name": "c", "restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"name": "a"}]}]
    pods = pod("a", hostNetwork=True), pod("b", hostUsers=False), pod("c", containers=restarts)
    async with cluster(node("n"), *pods) as rig:
        assert [rig.node_of(name) for name in "abc"] == ["n"] * 3


async def test_without_its_gate_it_rejects_nothing():
    async with cluster(node("n"), pod("p", containers=RESTARTS), gate=False) as rig:
        assert rig.node_of("p") == "n"
