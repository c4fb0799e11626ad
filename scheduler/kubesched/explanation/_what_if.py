"""Judging a pod as the scheduler would, with some changes made, in a transaction that leaves no trace."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

from msgspec.structs import replace

from kubesched.cluster.memory._cluster import merge
from kubesched.decision._decide import Decision
from kubesched.decision._decide_unit import UnitDecision, announce, decide_unit, own_domain
from kubesched.decision._decider import Decider
from kubesched.decision._transaction import transaction
from kubesched.decision.gangs._group import Member
from kubesched.decision.gangs._unit import SchedulingUnit, unit_of
from kubesched.explanation._survey import Survey
from kubesched.framework._objection import Remedy
from kubesched.framework._plan import Plan
from kubesched.framework._status import Status
from kubesched.objects import Manifest, Node, Pod
from kubesched.runtime._profile import Profile

Patchable = TypeVar("Patchable", Pod, Node)


@dataclass(frozen=True, slots=True)
class Judgement:
    decider: Decider
    gate: Status | None
    """PreEnqueue's rejection, if any. The decision is made as if the pod had passed it."""
    decision: Decision
    """For a gang's member: the verdicts on it alone, and the result that it has with its gang."""
    gang: UnitDecision | None

    @property
    def node(self) -> str | None:
        return None if self.gate else self.decision.node

    @asynccontextmanager
    async def survey(self) -> AsyncIterator[Survey]:
        """Survey the pod or, if its gang does not fit, a member that finds no node after the others."""
        decision, gang = self.decision, self.gang
        with transaction(self.decider) as tentative:
            if gang and not self.gate and (left := _left_over(gang, decision.pod)):
                await tentative.replay(gang.tried)
                decision = await self.decider.decide(
                    left.profile, left.pod, exhaustive=True, within=left.within, post_filter=()
                )
            yield await Survey.of(decision, self.gate)


@asynccontextmanager
async def what_if(
    decider: Decider, pod: Pod, profile: Profile, remedies: Sequence[Remedy] = (), changed: Pod | None = None
) -> AsyncIterator[Judgement]:
    """Judge the pod on every node. The cycle lock is held while the body runs.

    Pod patches apply to `changed` and to the gang's members with the same spec. With `changed`, the pod
    must fit without preemption. Raises ValueError for a remedy whose patch breaks the object.
    """
    patches = [each.patch for each in remedies if each.patch and each.node is None]

    def revised(member: Pod) -> Pod:
        if patches and changed and replace(member.spec, volumes=()) == replace(changed.spec, volumes=()):
            member = _patched(member, *patches)
        return member.with_spec(node_name="") if member.node_name else member

    async with decider.lock:
        with transaction(decider) as tentative:
            tentative.evict(pod)  # If it is bound, it must not be in its own way.
            for remedy in remedies:
                for other in remedy.without:
                    tentative.evict(other)
                if remedy.patch and remedy.node and (entry := decider.cache.node(remedy.node)):
                    tentative.change_node(_patched(entry.node, remedy.patch))
            judged = revised(pod)
            gate = await profile.gate(judged)
            unit = await unit_of(decider, profile, judged)
            await announce(unit)
            decision = await decider.decide(
                profile,
                next(each for each in unit.pods if each.uid == pod.uid),
                exhaustive=True,
                within=own_domain(decider, unit),
                post_filter=() if changed or unit.together else None,
            )
            yield Judgement(decider, gate, decision, await _with_its_gang(decider, unit, decision, revised))


async def _with_its_gang(
    decider: Decider, unit: SchedulingUnit, alone: Decision, revised: Callable[[Pod], Pod]
) -> UnitDecision | None:
    """However a member fares alone, its result is the one that it has with its gang."""
    if unit.obstacle:
        alone.node, alone.failure, alone.plan = None, unit.obstacle, None
    if unit.obstacle or not unit.together:
        if alone.node and unit.gang and unit.gang.topology:  # It may prefer its gang's domain.
            alone.node = (await decide_unit(decider, unit)).decisions[alone.pod.uid].node
        return None
    members = [Member(pod if pod is alone.pod else revised(pod), profile) for pod, profile in unit.members]
    result = await decide_unit(decider, SchedulingUnit(members, unit.group, unit.quorum))
    own = result.decisions[alone.pod.uid]
    alone.node, alone.failure = own.node, own.failure
    alone.plan = Plan(victims=result.tried.victims) if own.plan and own.plan.nominated_node else None
    return result


def _left_over(gang: UnitDecision, pod: Pod) -> Decision | None:
    """The pod if it found no node, or else the first member that kept the gang from fitting."""
    own = [each for each in gang.unplaced if each.pod.uid == pod.uid]
    return next(iter(own or (gang.unplaced if gang.failure else ())), None)


def _patched(obj: Patchable, *patches: Manifest) -> Patchable:
    try:
        patched = obj.from_manifest(reduce(merge, patches, obj.manifest()))
    except TypeError as error:
        raise ValueError(str(error)) from None
    if (patched.key, patched.uid) != (obj.key, obj.uid):
        raise ValueError("a patch cannot make it another object")
    return patched
