"""Queues, waiting gangs and held nodes, as the plugins that keep them tell."""

import asyncio
import time
from collections.abc import Mapping

from kubesched.decision._decider import Decider
from kubesched.decision.gangs._group import PodGroupState
from kubesched.decision.gangs._unit import group_of
from kubesched.engine._engine import Engine
from kubesched.explanation._queues import describe_queues
from kubesched.objects import Manifest
from kubesched.runtime._hook import AttemptError
from kubesched.service.page._messages import clipped, gist
from kubesched.service.page._pods import reason
from kubesched.state.queue._pending import PendingPod

MAX_QUEUES = 500
MAX_GANGS = 100
_MAX_HOLDS = 20
_TURN_SECONDS = 0.005


def has_batch_plugins(engine: Engine) -> bool:
    return any(each.gang or each.describe_queues or each.describe_holds for each in engine.profiles.values())


async def batch(engine: Engine, decider: Decider) -> Manifest:
    """A plugin's fault costs only its own part, and is named in `problems`."""
    found: Manifest = {"queues": [], "queueCount": 0, "holds": [], "problems": []}
    try:
        queues = await describe_queues(decider) or []
        found |= {"queues": queues[:MAX_QUEUES], "queueCount": len(queues)}
    except AttemptError as error:
        found["problems"].append(clipped(str(error)))
    try:
        found["holds"] = await _holds(decider)
    except AttemptError as error:
        found["problems"].append(clipped(str(error)))
    gangs = await _waiting_gangs(engine, decider)
    gangs.sort(key=lambda each: (each["created"] or "", each["name"]))
    return {**found, "gangs": gangs[:MAX_GANGS], "gangCount": len(gangs)}


async def _holds(decider: Decider) -> list[Manifest]:
    hooks = {hook.plugin: hook for each in decider.router.profiles.values() for hook in each.describe_holds}
    holds = list[Manifest]()
    for hook in hooks.values():
        async with decider.lock:
            result = await hook()
        if not isinstance(result, Mapping) or not all(
            isinstance(nodes, list | tuple | set | frozenset) for nodes in result.values()
        ):
            raise hook.error("it must map each job's name to a list of nodes' names")
        holds += [{"job": str(job), "nodes": sorted(map(str, nodes))} for job, nodes in result.items()]
    return holds[:_MAX_HOLDS]


async def _waiting_gangs(engine: Engine, decider: Decider) -> list[Manifest]:
    """Those that have pending members, and fewer bound than they need."""
    left = [*decider.queue][::-1] if any(each.gang for each in engine.profiles.values()) else []
    gangs, seen = list[Manifest](), set[str]()
    while left:
        async with decider.lock:
            began = time.perf_counter()
            while left and time.perf_counter() - began < _TURN_SECONDS:
                pod = (pending := left.pop()).pod
                if pod.uid in seen or not decider.queue.get(pod.uid):
                    continue
                profile = decider.router.profile_of(pod)
                if profile and isinstance(group := await group_of(decider, profile, pod), PodGroupState):
                    seen.update(each.uid for each in group.pods)
                    if group.quorum().missing() > 0:
                        gangs.append(_gang(engine, group, pending))
        await asyncio.sleep(0)
    return gangs


def _gang(engine: Engine, group: PodGroupState, pending: PendingPod) -> Manifest:
    gang = group.gang
    return {
        "name": str(gang.name),
        "pod": pending.pod.key,
        "needs": gang.min_members,
        "bound": len(group.bound()),
        "pending": 1 + len(group.queued(pending.pod)),
        "created": min(filter(None, (each.metadata.creation_timestamp for each in group.pods)), default=None),
        "message": clipped(gist(reason(engine, pending).replace(f"{gang.name}: ", "", 1))),
    }
