"""Deciding a unit: a pod alone, or with the rest of its gang. The loop and `explain` both come here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kubesched.decision._decide import Decision, Failure
from kubesched.decision._decider import Decider
from kubesched.decision._filtering import Filters
from kubesched.decision._group import Member, PodGroupState
from kubesched.decision._group_search import GroupSearch
from kubesched.decision._transaction import Changes, transaction
from kubesched.framework._gang import Gang
from kubesched.framework._plan import Plan
from kubesched.objects import Pod
from kubesched.runtime._hook import AttemptError
from kubesched.runtime._profile import Profile
from kubesched.state.cache._view import View


class Unit(NamedTuple):
    members: Sequence[Member]
    group: PodGroupState | None = None
    obstacle: Failure | None = None
    """Why it cannot be decided yet."""


class UnitDecision(NamedTuple):
    decisions: Mapping[str, Decision]
    """What is to happen to each member, by UID: it has a node, or a failure with perhaps a plan."""
    failure: Failure | None = None
    """Why the gang as a whole does not fit."""
    unplaced: Sequence[Decision] = ()
    """The members of a gang that found no node, once the `tried` changes were made."""
    tried: Changes = Changes()


async def unit_of(decider: Decider, profile: Profile, pod: Pod) -> Unit:
    """A gang's member is a unit by itself once the gang's minimum is bound."""
    alone = [Member(pod, profile)]
    for hook in profile.gang:
        try:
            result = await hook(pod)
            if not isinstance(result, Gang):
                if status := hook.status(result):
                    return Unit(alone, obstacle=Failure(status.message, frozenset({hook.plugin})))
                continue
            group = PodGroupState(decider, result, hook.plugin, list(result.members))
            if group.needed() <= 0:
                break
        except Exception as error:
            return Unit(alone, obstacle=Failure(str(hook.crashed(error))))
        members = group.available(pod)
        return Unit(members, group, group.obstacle(pod, len(members)))
    return Unit(alone)


async def decide_unit(decider: Decider, unit: Unit) -> UnitDecision:
    """The unit must have no obstacle. Nothing is changed: the caller acts on the result."""
    if unit.group is None:
        ((pod, profile),) = unit.members
        return UnitDecision({pod.uid: await decider.decide(profile, pod)})
    with transaction(decider) as tentative:
        search = GroupSearch(tentative, unit.group)
        shortfall = await search.run(unit.members)
        tried = tentative.commit()
    failure = _gang_failure(unit.group, search, shortfall) if shortfall else None
    preempts = failure is None and not search.placed.keys().isdisjoint(search.plans)
    waiting = f"{unit.group.gang.name}: it will fit once pods of lower priority have been preempted"
    involved, decisions = frozenset({unit.group.plugin, *search.involved}), {}
    for uid, decision in (search.placed | search.unplaced).items():
        plan = search.plans.get(uid)
        if failure or decision.failure:
            # Victims are evicted only for a gang that then fits. A plan without a node evicts nobody.
            plan = plan if plan and not plan.nominated_node else None
            decision = replace(decision, node=None, failure=failure or decision.failure, plan=plan)
        elif preempts:  # Each member has its node held, whether or not it has victims of its own.
            decision = replace(
                decision,
                node=None,
                failure=Failure(waiting, involved, nominated_node=decision.node),
                plan=replace(plan or Plan(), nominated_node=decision.node),
            )
        decision.equivalence_key = None  # A member's result depends on the others.
        decisions[uid] = decision
    return UnitDecision(decisions, failure, [*search.unplaced.values()], tried)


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


def _gang_failure(group: PodGroupState, search: GroupSearch, shortfall: str) -> Failure:
    for decision in search.unplaced.values():
        if decision.failure and not decision.failure.rejected_by:
            return Failure(f"{group.gang.name}: {decision.failure.message}")
    return group.failure(shortfall, frozenset(search.involved), group.gang.backoff)
