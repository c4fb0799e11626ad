"""Deciding a unit: a pod alone, or with the rest of its gang. The loop and `explain` both come here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kubesched.decision._decide import Decision, Failure, Within
from kubesched.decision._decider import Decider
from kubesched.decision._filtering import Filters
from kubesched.decision._transaction import Changes, transaction
from kubesched.decision.gangs._domains import Domains
from kubesched.decision.gangs._group import Member, PodGroupState
from kubesched.decision.gangs._preemption import GangPreemption
from kubesched.decision.gangs._retries import backoff_after, equivalence_key, key_among_gangs
from kubesched.decision.gangs._search import Arrangement, GangSearch
from kubesched.decision.gangs._unit import SchedulingUnit
from kubesched.framework._plan import Plan
from kubesched.framework._verdicts import Verdicts
from kubesched.runtime._hook import AttemptError
from kubesched.state.cache._view import View

_PREEMPTING = "it will fit once the pods that are being preempted have left"


class UnitDecision(NamedTuple):
    decisions: Mapping[str, Decision]
    """What is to happen to each member, by UID: it has a node, or a failure with perhaps a plan."""
    failure: Failure | None = None
    """Why the gang as a whole does not fit."""
    unplaced: Sequence[Decision] = ()
    """The members of a gang that found no node, once the `tried` changes were made."""
    tried: Changes = Changes()


async def decide_unit(decider: Decider, unit: SchedulingUnit) -> UnitDecision:
    """The unit must have no obstacle. Nothing is changed: the caller acts on the result."""
    await announce(unit)
    if (group := unit.together) is None:
        decision = await _decide_alone(decider, unit)
        return UnitDecision({decision.pod.uid: decision})
    try:
        return await _decide_together(decider, unit, group)
    except AttemptError as error:
        failure, nodes = Failure(f"{group.gang.name}: {error}"), View(decider.cache)
        broken = (Decision(*member, nodes, Verdicts(len(nodes)), failure=failure) for member in unit.members)
        return UnitDecision({each.pod.uid: each for each in broken}, failure)


async def announce(unit: SchedulingUnit) -> None:
    """Call `pre_filter_unit`. A fault there has been logged, and the plugin's other hooks still run."""
    for hook in unit.members[0].profile.pre_filter_unit:
        with suppress(AttemptError):
            await hook(unit)


def own_domain(decider: Decider, unit: SchedulingUnit, *, preferred: bool = False) -> Within | None:
    """Where the rest of its gang is, for a member that is decided alone."""
    topology = unit.group and unit.group.gang.topology
    if not (unit.group and topology and (topology.required or preferred)):
        return None
    domains = Domains.of_label(unit.group, topology.key, View(decider.cache))
    return domains.within(*np.unique(domains.numbers).tolist())


async def _decide_alone(decider: Decider, unit: SchedulingUnit) -> Decision:
    ((pod, profile),) = unit.members
    if (within := own_domain(decider, unit)) is None and (near := own_domain(decider, unit, preferred=True)):
        decision = await decider.decide(profile, pod, within=near, post_filter=())
        if decision.node:
            return decision
    return await decider.decide(profile, pod, within=within)


async def _decide_together(decider: Decider, unit: SchedulingUnit, group: PodGroupState) -> UnitDecision:
    may_preempt, remarks = not group.victims_leaving(), list[str]()
    with transaction(decider) as tentative:
        search = GangSearch(tentative, unit)
        start = tentative.checkpoint()
        arrangement = await search.run()
        if may_preempt and not search.enough(arrangement):
            arrangement = await GangPreemption(search, group, start, remarks).run(arrangement)
        shortfall = _shortfall(unit, group, arrangement, tentative.nodes)
        if shortfall and not may_preempt:
            shortfall = _PREEMPTING
        tried = tentative.commit()
    involved = frozenset(
        {group.plugin, *search.involved, *(each.plugin for each in unit.members[0].profile.post_filter_gang)}
    )
    failure = None
    if errors := [
        each.failure
        for each in arrangement.unplaced.values()
        if each.failure and not each.failure.rejected_by
    ]:
        failure = Failure(f"{group.gang.name}: {errors[0].message}") if shortfall else None
    elif shortfall:
        backoff = backoff_after(group, 0 if search.ruled_out else tentative.decisions)
        failure = group.failure(" ".join([shortfall, *remarks]), involved, backoff)
        reasons = [each.failure.reason for each in arrangement.unplaced.values() if each.failure]
        failure = replace(failure, reason=next(iter(reasons), failure.reason))
    decisions = _results(unit, group, arrangement, failure, involved)
    return UnitDecision(decisions, failure, [*arrangement.unplaced.values()], tried)


def _shortfall(
    unit: SchedulingUnit, group: PodGroupState, arrangement: Arrangement, nodes: View
) -> str | None:
    """Why the gang does not fit, or None if it does."""
    placed, quorum = arrangement.pods, unit.quorum
    if (missing := quorum.missing(placed)) > 0:
        roles = quorum.missing_roles(placed)
        unplaced = arrangement.unplaced.values()
        next_up = next((each for each in unplaced if quorum.role_of(each.pod) in roles), next(iter(unplaced)))
        assert next_up.failure
        where = (
            f" in one {group.gang.topology.key}"
            if group.gang.topology and group.gang.topology.required
            else ""
        )
        fit = f"only {unit.needed - missing} of {unit.needed} needed pods fit{where}"
        return f"{fit}. For the next, {next_up.failure.message}"
    own = Counter[str]()
    for pod in (*group.bound(), *group.gang.succeeded, *placed) if group.gang.min_resources else ():
        own.update({**pod.requests, "pods": 1})
    for resource, amount in group.gang.min_resources.items():
        free = sum(np.maximum(nodes.allocatable(resource) - nodes.requested(resource), 0).tolist())
        if free + own[resource] < amount:
            return f"the cluster has less {resource} free than its minResources"
    return None


def _results(
    unit: SchedulingUnit,
    group: PodGroupState,
    arrangement: Arrangement,
    failure: Failure | None,
    involved: frozenset[str],
) -> dict[str, Decision]:
    preempts = failure is None and not arrangement.placed.keys().isdisjoint(arrangement.plans)
    remarks = [
        remark for plan in arrangement.plans.values() if plan.placements for remark in plan.status.reasons
    ]
    waiting = "; ".join([f"{group.gang.name}: {_PREEMPTING}", *remarks])
    spared = frozenset(uid for plan in arrangement.plans.values() for uid in plan.spared_nominees)
    results, shared = (
        {},
        key_among_gangs(unit, failure.rejected_by) if failure and not group.nominees() else None,
    )
    for uid, decision in (arrangement.placed | arrangement.unplaced).items():
        plan, key = arrangement.plans.get(uid), None
        if failure or decision.failure:
            # Victims are evicted only for a gang that then fits.
            plan = plan if plan and not (plan.nominated_node or plan.victims) else None
            if failure and not plan:
                key = shared or equivalence_key(
                    group, Member(decision.pod, decision.profile), failure.rejected_by
                )
            why = failure or decision.failure
            if why and not (failure or preempts) and decision.profile.post_filter_gang:
                why = replace(why, retry=True)  # A surplus member may preempt once it is tried alone.
            decision = replace(decision, node=None, failure=why, plan=plan)
        elif preempts:  # Each member has its node held, whether or not it has victims of its own.
            decision = replace(
                decision,
                node=None,
                failure=Failure(waiting, involved, nominated_node=decision.node),
                plan=replace(plan or Plan(), nominated_node=decision.node, spared_nominees=spared),
            )
        decision.equivalence_key = key
        results[uid] = decision
    return results


async def still_holds(decider: Decider, decision: Decision) -> bool:
    """Whether a member's node passes the filters of the plugins that could not reserve tentatively.

    Those plugins have learnt only now, from Reserve, where the earlier members go.
    """
    profile, filters = decision.profile, decision.state.read(Filters)
    unaware = {hook.plugin for hook in profile.reserve} - {
        hook.plugin for hook in profile.reserve_tentatively
    }
    if not (hooks := [hook for hook in filters.hooks if hook.plugin in unaware]):
        return True
    nodes = View(decider.cache)
    chosen = nodes.select(np.array([nodes.position(decision.node or "")]))
    try:
        _, passed = await replace(filters, hooks=hooks).run(decision.state, chosen, np.zeros(1, np.int64), 1)
    except AttemptError:
        return False
    return len(passed) > 0
