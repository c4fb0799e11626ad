"""The two questions that can be put to a sandbox."""

import asyncio

import msgspec

from kubesched.engine._engine import Engine
from kubesched.engine._explanation import Explanation
from kubesched.objects import Pod
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation._volume_controller import VolumeController


class Placement(msgspec.Struct):
    pod: str
    node: str | None
    message: str = ""


class Outcome(msgspec.Struct):
    pods: list[Placement]
    victims: list[str]


async def explain(engine: Engine, pod: Pod) -> Explanation:
    """Judge the pod alone against the cluster as it is."""
    profile = engine.rules.profile_of(pod)
    if profile is None:
        return Explanation(pod.key, message=_no_profile(pod))
    if held := _held_back(engine, pod):
        return Explanation(pod.key, message=held)
    async with engine.explain(pod, profile) as decision:
        return Explanation.of(decision)


async def simulate(sandbox: Sandbox) -> Outcome:
    """Schedule until nothing more happens."""
    engine = sandbox.engine
    before = [*engine.cache.pods(), *sandbox.pending]
    async with asyncio.TaskGroup() as group:
        loop = group.create_task(engine.schedule())
        controller = group.create_task(VolumeController(sandbox.cluster).run())
        await sandbox.settle()
        loop.cancel()
        controller.cancel()
    after = {pod.uid: pod for pod in engine.reflectors[Pod].objects.values()}
    placements = [_placement(engine, pod, after.get(pod.uid)) for pod in sandbox.pending]
    return Outcome(placements, [pod.key for pod in before if pod.uid not in after])


def _placement(engine: Engine, given: Pod, pod: Pod | None) -> Placement:
    if pod is None:
        return Placement(given.key, None, "bound, and then preempted")
    if pod.node_name:
        return Placement(pod.key, pod.node_name)
    if engine.rules.profile_of(pod) is None:
        return Placement(pod.key, None, _no_profile(pod))
    condition = pod.condition("PodScheduled")
    return Placement(pod.key, None, _held_back(engine, pod) or (condition.message if condition else ""))


def _held_back(engine: Engine, pod: Pod) -> str:
    status = engine.rules.gate(pod)
    return (status.message or f"held back by {status.plugin}") if status else ""


def _no_profile(pod: Pod) -> str:
    return f"no profile has the schedulerName {pod.spec.scheduler_name!r}"
