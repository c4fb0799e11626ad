"""Judging a pod as the scheduler would, with some changes made, in a trial that leaves no trace."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

from msgspec.structs import replace

from kubesched.cluster.memory._cluster import merge
from kubesched.decision._decide import Decision, decide
from kubesched.engine._engine import Engine
from kubesched.engine._gang_trial import Trial, judge_with_gang
from kubesched.explanation._survey import Survey
from kubesched.framework._objection import Remedy
from kubesched.framework._status import Status
from kubesched.objects import Manifest, Node, Pod
from kubesched.runtime._profile import Profile

Patchable = TypeVar("Patchable", Pod, Node)


@dataclass(frozen=True, slots=True)
class Judgement:
    engine: Engine
    gate: Status | None
    """What PreEnqueue holds the pod back for. The decision is what would follow."""
    decision: Decision
    gang: Trial | None

    @property
    def node(self) -> str | None:
        return None if self.gate else self.decision.node

    @asynccontextmanager
    async def survey(self) -> AsyncIterator[Survey]:
        """Of the pod or, if its gang does not fit, of a member that is left once the others are placed."""
        decision, gang, context = self.decision, self.gang, self.engine.context
        with context.cache.trial():
            if (
                gang
                and gang.unplaced
                and not self.gate
                and (gang.failure or decision.pod.uid in gang.unplaced)
            ):
                for victim in (victim for plan in gang.plans.values() for victim in plan.victims):
                    context.cache.remove_pod(victim.uid)
                for reservation in gang.placed.values():
                    reservation.assume()
                    context.cache.nominate(reservation.pod, "")
                uid = decision.pod.uid if decision.pod.uid in gang.unplaced else next(iter(gang.unplaced))
                pod, profile = next(each for each in gang.members if each.pod.uid == uid)
                decision = await decide(
                    profile, pod, context.cache, context.random, exhaustive=True, post_filter=False
                )
            yield await Survey.of(decision, self.gate)


@asynccontextmanager
async def supposing(
    engine: Engine, pod: Pod, profile: Profile, remedies: Sequence[Remedy] = (), changed: Pod | None = None
) -> AsyncIterator[Judgement]:
    """Judge the pod on every node. The cache stands still while the body reads.

    The patches are for the pod `changed` and the members of its gang like it. It must then fit unaided.
    Raises ValueError for a remedy whose patch breaks the object.
    """
    context, cache = engine.context, engine.cache
    patches = [each.patch for each in remedies if each.patch and each.node is None]

    def revised(member: Pod) -> Pod:
        if patches and changed and replace(member.spec, volumes=()) == replace(changed.spec, volumes=()):
            member = _patched(member, *patches)
        return member.with_spec(node_name="") if member.node_name else member

    async with context.snapshot:
        with cache.trial(), ExitStack() as undo:
            cache.remove_pod(pod.uid)  # It must not be in its own way.
            for remedy in remedies:
                for other in remedy.without:
                    cache.remove_pod(other.uid)
                if remedy.patch and remedy.node and (entry := cache.node(remedy.node)):
                    undo.callback(cache.put_node, entry.node)
                    cache.put_node(_patched(entry.node, remedy.patch))
            judged = revised(pod)
            gate = await engine.rules.awaited_gate(judged)
            decision = await decide(
                profile, judged, cache, context.random, exhaustive=True, post_filter=changed is None
            )
            gang = await judge_with_gang(context, engine.rules, decision, revised)
            yield Judgement(engine, gate, decision, gang)


def _patched(obj: Patchable, *patches: Manifest) -> Patchable:
    try:
        patched = obj.from_manifest(reduce(merge, patches, obj.manifest()))
    except TypeError as error:
        raise ValueError(str(error)) from None
    if (patched.key, patched.uid) != (obj.key, obj.uid):
        raise ValueError("a patch cannot make it another object")
    return patched
