"""If any change turns a pod from infeasible to feasible, the pod is woken."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubesched import Change, Node, Pod
from kubesched.cluster.memory._cluster import merge
from kubesched.explanation._what_if import what_if
from kubesched.objects import Namespace
from kubesched.state.queue._pending import Pool
from kubesched_plugins._inter_pod_affinity import InterPodAffinity
from kubesched_plugins._node_affinity import NodeAffinity
from kubesched_plugins._node_ports import NodePorts
from kubesched_plugins._node_resources import NodeResourcesFit
from kubesched_plugins._node_unschedulable import NodeUnschedulable
from kubesched_plugins._pod_topology_spread import PodTopologySpread
from kubesched_plugins._pod_topology_spread.workloads import Service
from kubesched_plugins._taint_toleration import TaintToleration
from tests.support.builders import ZONE, enabling
from tests.support.generator import FEATURES, Generator, Step, fixtures
from tests.support.rig import in_virtual_time, scheduling, watching, would_wake

HARD_DEFAULT = {"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "maxSkew": 1, "minDomains": 3}
PROFILE = enabling(PodTopologySpread={"defaultingType": "List", "defaultConstraints": [HARD_DEFAULT]})


async def overslept(features, seed, changes):
    """Run the scheduler on a changing cluster. Returns the first pod that sleeps although it fits."""
    rng = random.Random(seed)
    generator = Generator(rng, features)
    async with scheduling(*fixtures(), profile=PROFILE, graceful=True) as rig:
        for step in generator.populate(rng.randint(2, 3), rng.randint(2, 6)):
            await rig.take(step)
        for _ in range(changes):
            # Pods that fit are taken away again, so that those left are many and the cluster stays small.
            for _ in range(3 * (rig.engine.queue.size(Pool.UNSCHEDULABLE) < 6)):
                await rig.take(Step("create", pod := generator.pending()))
                if rig.get(pod)["spec"].get("nodeName"):
                    await rig.remove(pod)
                elif rng.random() < 0.3:
                    generator.pods.append(pod)
                elif rng.random() < 0.5:  # An identical pod, in the same equivalence class.
                    await rig.put(merge(pod, {"metadata": {"name": pod["metadata"]["name"] + "-twin"}}))
            for step in generator.change():
                await rig.take(step)
                for pending in [each for each in rig.engine.queue if each.pool is Pool.UNSCHEDULABLE]:
                    if node := (await rig.explain(pending.pod.name, pending.pod.namespace)).node:
                        return f"{pending.pod.manifest()} fits {node} after {step}, but sleeps"
    return None


async def unheard(features, seed, changes):
    """A stricter check: when any node becomes feasible for a pod, even one that fits elsewhere, the hint
    of the plugin that rejected the node must fire. For a new node, every rejecting plugin's hint must.
    """
    rng, events = random.Random(seed), []
    generator = Generator(rng, features)
    off = {"disabled": [{"name": "*"}]}
    filters_only = PROFILE | {"plugins": {"postFilter": off, "preScore": off, "score": off}}
    async with watching(*fixtures(), profile=filters_only) as rig:
        rig.engine.queue.notify = events.append

        async def objections(pod):
            async with what_if(rig.engine.decider, pod, rig.engine.router.profile_of(pod)) as judged:
                decision = judged.decision
                return {node.name: decision.verdicts[at].plugin for at, node in enumerate(decision.nodes)}

        for step in generator.populate(4, 10):
            await rig.take(step)
        pods = [Pod.from_manifest(generator.pending()) for _ in range(12)]
        known = [await objections(pod) for pod in pods]
        for step in (step for _ in range(changes) for step in generator.change()):
            events.clear()
            await rig.take(step)
            for index, pod in enumerate(pods):
                before, known[index] = known[index], await objections(pod)
                for name in [name for name, plugin in known[index].items() if not plugin]:
                    for plugin in filter(None, [before[name]] if name in before else before.values()):
                        if not would_wake(rig.engine, pod, [plugin], events):
                            return f"{pod.manifest()} fits {name} after {step}, but {plugin} lets it sleep"
    return None


clusters = given(st.sets(st.sampled_from(FEATURES), min_size=1, max_size=3), st.integers(0, 1 << 32))


@settings(max_examples=settings().max_examples // 5)
@clusters
def test_no_pod_that_fits_is_left_asleep(features, seed):
    assert in_virtual_time(overslept(features, seed, changes=20)) is None


@settings(max_examples=settings().max_examples // 4)
@clusters
def test_every_node_that_comes_to_fit_is_announced(features, seed):
    assert in_virtual_time(unheard(features, seed, changes=25)) is None


def deaf(plugin, kind, change, *features, default=False):
    name, marks = f"{plugin.name}-{kind.kind}-{change.name}", () if default else pytest.mark.extended
    return pytest.param(plugin, kind, change, features, id=name, marks=marks)


def deafen(monkeypatch, plugin, kind, change):
    def wake_on(self, sound=plugin.wake_on):
        return [replace(e, changes=e.changes & ~change) if e.kind is kind else e for e in sound(self)]

    monkeypatch.setattr(plugin, "wake_on", wake_on)


def test_a_pod_oversleeps_when_a_plugin_is_deaf_to_deletions(monkeypatch):
    deafen(monkeypatch, InterPodAffinity, Pod, Change.DELETE)
    assert any(in_virtual_time(overslept(["affinity"], seed, changes=20)) for seed in range(100))


@pytest.mark.parametrize(
    ("plugin", "kind", "change", "features"),
    [
        deaf(NodeUnschedulable, Node, Change.ADD, "taints"),
        deaf(NodeUnschedulable, Node, Change.TAINTS, "taints"),
        deaf(TaintToleration, Node, Change.ADD, "taints"),
        deaf(TaintToleration, Node, Change.TAINTS, "taints"),
        deaf(NodeAffinity, Node, Change.ADD, "selection"),
        deaf(NodeAffinity, Node, Change.LABELS, "selection"),
        deaf(NodePorts, Node, Change.ADD, "ports"),
        deaf(NodePorts, Pod, Change.DELETE, "ports"),
        deaf(NodeResourcesFit, Node, Change.ADD, "resources"),
        deaf(NodeResourcesFit, Node, Change.RESOURCES, "resources"),
        deaf(NodeResourcesFit, Pod, Change.DELETE, "resources", default=True),
        deaf(NodeResourcesFit, Pod, Change.RESOURCES, "resources"),
        *(
            deaf(PodTopologySpread, Node, each, "spread")
            for each in Change.ADD | Change.DELETE | Change.LABELS
        ),
        deaf(PodTopologySpread, Node, Change.TAINTS, "spread", "taints"),
        *(deaf(PodTopologySpread, Pod, each, "spread") for each in Change.DELETE | Change.LABELS),
        deaf(PodTopologySpread, Pod, Change.ADD, "spread"),
        deaf(PodTopologySpread, Pod, Change.TERMINATING, "spread"),
        deaf(PodTopologySpread, Service, Change.DELETE, "workloads"),
        *(
            deaf(InterPodAffinity, kind, each, "affinity", default=(kind, each) == (Pod, Change.DELETE))
            for kind in (Node, Pod)
            for each in Change.ADD | Change.DELETE | Change.LABELS
        ),
        deaf(InterPodAffinity, Namespace, Change.OTHER, "affinity"),
    ],
)
def test_each_change_that_a_plugin_listens_to_would_be_missed(monkeypatch, plugin, kind, change, features):
    deafen(monkeypatch, plugin, kind, change)
    assert any(in_virtual_time(unheard(features, seed, changes=25)) for seed in range(200))
