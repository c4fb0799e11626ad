"""Choosing a node for one pod. It reads the cache, changes nothing, and returns a Decision."""

import asyncio
import random
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kubesched.decision._filtering import Filters
from kubesched.decision._scoring import score
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.framework._plan import Plan
from kubesched.framework._plugin import Plugin
from kubesched.framework._status import Code, Status
from kubesched.framework._verdicts import Verdicts, unavailable
from kubesched.objects import Pod
from kubesched.runtime._hook import AttemptError, Hook
from kubesched.runtime._profile import Profile
from kubesched.state._columns import frozen
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._view import View
from kubesched.state.queue._pending import ANY_PLUGIN

_MIN_NODES_TO_FIND = 100
_NONE = frozen(np.empty(0, np.int64))
_NOT_EXAMINED = Status.unresolvable()._from(ANY_PLUGIN)


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an attempt did not bind its pod."""

    message: str
    rejected_by: frozenset[str] = frozenset()
    """Empty for an error."""
    pending_on: frozenset[str] = frozenset()
    nominated_node: str | None = ""
    """As in a Plan: None keeps the pod's nomination."""
    backoff: float = 0.0
    """The least time until the next attempt, even for an idle scheduler."""
    retry: bool = False
    """Try again without waiting for a change."""
    equivalence_key: Hashable = None
    """Of the pods that fail with equal keys, the queue retries only one."""
    reason: str = Plugin.pending_reason
    """For the pod's condition, unless this is an error."""

    @staticmethod
    def on_chosen_node(status: Status) -> "Failure":
        """A rejection by Reserve, Permit or PreBind."""
        plugin = frozenset({status.plugin})
        reasons = ", ".join(sorted(f"1 {reason}" for reason in status.reasons))
        return Failure(
            unavailable(1, reasons), plugin, plugin if status.code is Code.PENDING else frozenset()
        )


class Within(NamedTuple):
    """The only nodes that a pod may go to, and the verdict on the others."""

    allowed: BoolArray
    status: Status


@dataclass(slots=True)
class Decision:
    """A node, or a failure and perhaps a plan. The arrays are valid only as long as `nodes` is."""

    pod: Pod
    profile: Profile
    nodes: View
    verdicts: Verdicts
    state: CycleState = field(default_factory=CycleState)
    within: Within | None = None
    node: str | None = None
    failure: Failure | None = None
    plan: Plan | None = None
    obstacles: Mapping[str, int] = field(default_factory=dict)
    """Why PostFilter found no room. See `Plan.obstacles`."""
    feasible: IntArray = field(default_factory=lambda: _NONE)
    """Positions of the feasible nodes that were found."""
    scores: dict[str, IntArray] = field(default_factory=dict)
    """Weighted, by plugin or extender, in the order of `feasible`."""
    totals: IntArray = field(default_factory=lambda: _NONE)
    examined: int = 0
    """How many nodes the search went through. The next search starts after them."""
    equivalence_key: Hashable = None
    """Set if the pod has no node and no plan. Pods with an equal key would fail in the same way."""


async def decide(
    profile: Profile,
    pod: Pod,
    cache: Cache,
    rng: random.Random,
    *,
    start: int = 0,
    exhaustive: bool = False,
    first_choice: str | None = None,
    within: Within | None = None,
    post_filter: Sequence[Hook] | None = None,
) -> Decision:
    """Choose a node for the pod: `first_choice` or its nominated node if it fits there, or else the best.

    With `exhaustive`, filter and score every node instead of a sample. `post_filter` replaces the profile's.
    """
    nodes = View(cache)
    decision = Decision(pod, profile, nodes, Verdicts(len(nodes)), within=within)
    if within:
        decision.verdicts.reject(~within.allowed, within.status)
    if not len(nodes):
        decision.failure = Failure("no nodes available to schedule pods", frozenset({ANY_PLUGIN}))
        return decision
    try:
        with profile.timers.point("PreFilter") as stopwatch:
            filters = await Filters.prepare(profile, decision.state, pod, nodes)
            stopwatch.code = filters.rejection.code if filters.rejection else Code.SUCCESS
        if filters.rejection:
            decision.verdicts.reject(decision.verdicts.feasible, filters.rejection)
        else:
            with profile.timers.point("Filter"):
                nominee = cache.nominee(pod.uid)
                if name := first_choice or (nominee.node_name if nominee else None):
                    decision.node = await _if_it_fits(decision, filters, name)
                if decision.node is None or exhaustive:
                    await _search(decision, filters, cache, start, exhaustive)
        if len(decision.feasible):
            best = await _best(decision, filters, rng)
            decision.node = decision.node or best
        elif decision.node is None:
            with profile.timers.point("PostFilter") as stopwatch:
                await _post_filter(
                    decision, filters, profile.post_filter if post_filter is None else post_filter
                )
                stopwatch.code = Code.SUCCESS if decision.plan else Code.UNSCHEDULABLE
            if not (decision.plan or cache.nominee(pod.uid)):
                decision.equivalence_key = _equivalence_key(decision, filters)
    except AttemptError as error:
        decision.node, decision.failure = None, Failure(str(error))
    return decision


def nodes_to_find(nodes: int, percentage: int) -> int:
    """How many feasible nodes are enough. 0 adapts, from half of a small cluster to 5% of a large one."""
    percentage = percentage or max(5, 50 - nodes // 125)
    return min(nodes, max(_MIN_NODES_TO_FIND, nodes * percentage // 100))


async def _if_it_fits(decision: Decision, filters: Filters, node_name: str) -> str | None:
    position = decision.nodes.position(node_name)
    if position is None or (decision.within and not decision.within.allowed[position]):
        return None
    only = decision.nodes.select(np.array([position]))
    if filters.names is not None and only[0].name not in filters.names:
        return None
    verdicts, found = await filters.run(decision.state, only, np.zeros(1, np.int64), 1)
    return only[0].name if len(await _ask_extenders(decision, only, found, verdicts)) else None


async def _search(decision: Decision, filters: Filters, cache: Cache, start: int, exhaustive: bool) -> None:
    nodes, profile = decision.nodes, decision.profile
    if filters.names is not None:
        reason = f"node(s) didn't satisfy plugin(s) [{' '.join(filters.narrowed_by)}]"
        status = Status.unresolvable(reason)._from(filters.narrowed_by[0])
        decision.verdicts.reject(~nodes.named(filters.names), status)
    if narrowed := filters.names is not None or decision.within:
        order = cache.node_table.order_from(0)
        order = np.roll(order[decision.verdicts.feasible[order]], -start)
    else:
        order = cache.node_table.order_from(start)
    ranks_nodes = profile.score or any(extender.chooses for extender in profile.extenders)
    wanted = (
        len(order) if exhaustive else nodes_to_find(len(order), profile.spec.percentage) if ranks_nodes else 1
    )

    if not narrowed:
        decision.verdicts, found = await filters.run(decision.state, nodes, order, wanted)
    else:
        verdicts, positions = await filters.run(
            decision.state, nodes.select(order), np.arange(len(order)), wanted
        )
        decision.verdicts.adopt(order, verdicts)
        found = order[positions]

    decision.examined = _examined(order, found) if 0 < len(found) == wanted else len(order)
    decision.feasible = await _ask_extenders(decision, nodes, found, decision.verdicts)
    if len(found) and not len(decision.feasible):
        decision.verdicts.reject(decision.verdicts.feasible, _NOT_EXAMINED)


def _examined(order: IntArray, found: IntArray) -> int:
    if order[len(found) - 1] == found[-1]:
        return len(found)
    return int((order == found[-1]).argmax()) + 1


async def _ask_extenders(decision: Decision, nodes: View, found: IntArray, verdicts: Verdicts) -> IntArray:
    for extender in decision.profile.extenders:
        if len(found) and extender.config.filter_verb and extender.concerns(decision.pod):
            candidates = nodes.select(found).infos
            rejected = await extender.filter(decision.pod, [info.node for info in candidates])
            for position, info in zip(found.tolist(), candidates, strict=True):
                if info.name in rejected:
                    verdicts._set(position, rejected[info.name])
            found = found[verdicts.feasible[found]]
    return found


async def _best(decision: Decision, filters: Filters, rng: random.Random) -> str:
    pod, profile = decision.pod, decision.profile
    nodes = decision.nodes.select(decision.feasible)
    if len(nodes) == 1:
        return nodes[0].name
    complete = None if filters.ran_per_node or profile.extenders else decision.verdicts
    decision.scores = await score(profile, decision.state, pod, nodes, complete)
    if asked := [each for each in profile.extenders if each.config.prioritize_verb and each.concerns(pod)]:
        candidates = [info.node for info in nodes]
        answers = await asyncio.gather(*(extender.prioritize(pod, candidates) for extender in asked))
        for extender, scores in zip(asked, answers, strict=True):
            decision.scores[extender.name] = decision.scores.get(extender.name, 0) + scores
    totals = decision.totals = np.zeros(len(nodes), np.int64)
    for scores in decision.scores.values():
        totals += scores
    (tied,) = (totals == totals[totals.argmax()]).nonzero()  # Twice as fast as max().
    return nodes[tied[rng.randrange(len(tied))]].name


def _equivalence_key(decision: Decision, filters: Filters) -> Hashable:
    pod, profile = decision.pod, decision.profile
    if (
        decision.within
        or (decision.failure and decision.failure.nominated_node)
        or any(extender.concerns(pod) for extender in profile.extenders)
    ):
        return None
    hooks = *profile.pre_filter, *profile.filter, *profile.post_filter, *profile.as_victim
    involved = dict.fromkeys(hook.plugin for hook in hooks if hook.plugin not in filters.skipped)
    return profile.signatures.equivalence_key(involved, pod)


async def _post_filter(decision: Decision, filters: Filters, hooks: Sequence[Hook]) -> None:
    """No node fits: say why, and ask the PostFilter plugins in turn for a plan."""
    verdicts, statuses = decision.verdicts, decision.verdicts.counts()
    message = (
        unavailable(len(verdicts), filters.rejection.message) if filters.rejection else verdicts.message()
    )
    remarks: list[str] = []
    nominated = None
    for hook in hooks:
        try:
            result = await hook(decision.state, decision.pod, verdicts)
            if not isinstance(result, Plan | Status | None):
                raise hook.error(f"returned {type(result).__name__} instead of a Plan, a Status or None")
            plan = result if isinstance(result, Plan) else Plan(status=result or Status.unschedulable())
            status = hook.status(plan.status)
        except AttemptError as error:
            raise AttemptError(f"{message} {error}") from error
        nominated = nominated if plan.nominated_node is None else plan.nominated_node
        decision.obstacles = plan.obstacles or decision.obstacles
        if status is None:
            decision.plan, remarks = plan, [*plan.status.reasons]
            break
        if status.code is not Code.UNSCHEDULABLE:
            remarks = [*status.reasons]
            break
        remarks += status.reasons
    # A plugin that blocked preemption counts as rejecting the pod, so that its hints can requeue it.
    obstacles = () if decision.plan else filters.post_filter_rejecters
    decision.failure = Failure(
        f"{message} {', '.join(remarks)}" if remarks else message,
        frozenset({*(status.plugin for status in statuses), *filters.narrowed_by, *obstacles}),
        frozenset(status.plugin for status in statuses if status.code is Code.PENDING),
        nominated,
        reason=(
            decision.profile.plugins[filters.rejection.plugin] if filters.rejection else Plugin
        ).pending_reason,
    )
