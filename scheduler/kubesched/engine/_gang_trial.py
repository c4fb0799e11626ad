"""Deciding a gang as one unit, in a trial that leaves no trace."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kubesched.decision._decide import Decision, Failure, decide
from kubesched.engine._context import Context
from kubesched.engine._journal import Record
from kubesched.engine.binding._reservation import Reservation
from kubesched.engine.events._queue_rules import QueueRules
from kubesched.framework._gang import Gang
from kubesched.framework._plan import Plan
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.state.cache._view import View
from kubesched.state.queue._pending import Pool


class Member(NamedTuple):
    pod: Pod
    profile: Profile


@dataclass(frozen=True)
class Roll:
    """A gang, and where its members stand."""

    context: Context
    gang: Gang
    plugin: str
    members: Sequence[Pod]

    def bound(self) -> list[Pod]:
        """Members that are on a node to stay. A reservation does not count: it may yet be released."""
        cache, queue = self.context.cache, self.context.queue
        placed = (cache.pod(each.uid) for each in self.members if not queue.get(each.uid))
        return [pod for pod in placed if pod and not pod.terminating and pod.uid not in cache.victims]

    def needed(self) -> int:
        return self.gang.min_members - len(self.bound())

    def available(self, rules: QueueRules, pod: Pod) -> list[Member]:
        """The members that can be decided now, with `pod`. The hardest to place come first."""
        pending = (self.context.queue.get(each.uid) for each in self.members if each.uid != pod.uid)
        pods = [
            pod,
            *(each.pod for each in pending if each and each.pool not in (Pool.GATED, Pool.IN_FLIGHT)),
        ]
        pods.sort(key=lambda each: (-each.priority, -len(each.requests), -each.requests["cpu"], each.name))
        return [Member(each, profile) for each in pods if (profile := rules.profile_of(each))]

    def obstacle(self, pod: Pod, available: int) -> str | None:
        """Why there is no point in a trial."""
        others = (self.context.queue.get(each.uid) for each in self.members if each.uid != pod.uid)
        if any(each and each.pool is Pool.IN_FLIGHT for each in others):
            return "waiting for the members that are being placed"
        if (missing := self.needed() - available) > 0:
            return f"waiting for {missing} more of the {self.gang.min_members} pods that it needs"
        return None

    def failure(
        self, why: str, rejected_by: frozenset[str] = frozenset(), *, backoff: float = 0.0
    ) -> Failure:
        """Nominations outlast a failure only while their victims leave: else they hold room for nothing."""
        nominated = None if self.victims_leaving() else ""
        return Failure(
            f"{self.gang.name}: {why}", rejected_by | {self.plugin}, nominated_node=nominated, backoff=backoff
        )

    def victims_leaving(self) -> bool:
        cache = self.context.cache
        for nominee in filter(None, (cache.nominee(each.uid) for each in self.members)):
            node = cache.node(nominee.node_name)
            if node and any(each.priority < nominee.priority and cache.is_victim(each) for each in node.pods):
                return True
        return False


async def gang_of(context: Context, profile: Profile, pod: Pod) -> Roll | Failure | None:
    """None if the pod can be decided alone, as it can once its gang's minimum is bound."""
    for hook in profile.gang:
        try:
            result = await hook(pod)
            if isinstance(result, Gang):
                roll = Roll(context, result, hook.plugin, list(result.members))
                return roll if roll.needed() > 0 else None
            if status := hook.status(result):
                return Failure(status.message, frozenset({hook.plugin}))
        except Exception as error:
            return Failure(str(hook.crashed(error)))
    return None


@dataclass
class Trial:
    """Members are placed one after another, each seeing those before it.

    Only if too few fit do the others get their PostFilter, and their victims count only if enough then fit.
    """

    roll: Roll
    reserve: bool = False
    """Also run Reserve, without which two members could count on one volume or device."""
    members: Sequence[Member] = ()
    placed: dict[str, Reservation] = field(default_factory=dict)
    plans: dict[str, Plan] = field(default_factory=dict)
    unplaced: dict[str, Failure] = field(default_factory=dict)
    failure: Failure | None = None
    records: dict[str, Record] = field(default_factory=dict)
    """For each member, the decision that last chose its node, or found none."""
    _involved: set[str] = field(default_factory=set)

    @property
    def preempts(self) -> bool:
        return any(uid in self.plans for uid in self.placed)

    async def run(self, members: Sequence[Member], first_choice: Mapping[str, Reservation] = {}) -> "Trial":
        """Reserve's effects stay only if the gang can be bound as it is. The cache is always rolled back."""
        cache, needed, kept = self.roll.context.cache, self.roll.needed(), False
        self.members, may_preempt = members, not self.roll.victims_leaving()
        with cache.trial():
            try:
                for member in members:
                    earlier = first_choice.get(member.pod.uid)
                    await self._place(member, earlier.node_name if earlier else None)
                left = [member for member in members if member.pod.uid in self.unplaced]
                while may_preempt and 0 < needed - len(self.placed) <= len(left):
                    await self._make_room(left.pop(0))
                why = self._shortfall(needed)
                kept = why is None and not self.preempts
            finally:
                for reservation in reversed(self.placed.values()) if self.reserve and not kept else ():
                    await reservation.run_unreserve()
        if why:
            errors = [each for each in self.unplaced.values() if not each.rejected_by]
            self.failure = (
                Failure(f"{self.roll.gang.name}: {errors[0].message}")
                if errors
                else self.roll.failure(why, self.involved, backoff=self.roll.gang.backoff)
            )
        return self

    @property
    def involved(self) -> frozenset[str]:
        """Every plugin that kept any member off any node: moving one member can make room for another."""
        return frozenset(self._involved)

    async def _place(self, member: Member, first_choice: str | None) -> None:
        context, pod = self.roll.context, member.pod
        decision = await self._decide(member, first_choice=first_choice, post_filter=False)
        failure = decision.failure
        if decision.node:
            reservation = Reservation(context.cache, member.profile, decision.state, pod, decision.node)
            self.placed[pod.uid] = reservation
            reservation.assume()
            failure = await reservation.reserve() if self.reserve else None
            if failure is None:
                context.cache.nominate(pod, "")
                self.unplaced.pop(pod.uid, None)
                return
            await self.placed.pop(pod.uid).run_unreserve()
            context.cache.forget(pod.uid)
        assert failure
        self.unplaced[pod.uid] = failure
        self._involved |= failure.rejected_by

    async def _make_room(self, member: Member) -> None:
        cache, uid = self.roll.context.cache, member.pod.uid
        decision = await self._decide(member, post_filter=True)
        plan = decision.plan
        if decision.failure:
            self.unplaced[uid] = decision.failure
        if plan and not plan.nominated_node:
            self.plans[uid] = plan
        elif plan and {each.uid for each in plan.victims}.isdisjoint(each.uid for each in self.roll.members):
            victims = [*plan.victims]
            for victim in victims:
                cache.remove_pod(victim.uid)
            await self._place(member, plan.nominated_node)
            if uid in self.placed:
                self.plans[uid] = plan
            else:
                for victim in victims:
                    cache.assume(victim, victim.node_name)
        elif decision.node:  # It fits in what an earlier member's victims leave.
            await self._place(member, decision.node)

    async def _decide(
        self, member: Member, *, first_choice: str | None = None, post_filter: bool
    ) -> Decision:
        context = self.roll.context
        await asyncio.sleep(0)  # A large gang must not starve the event loop.
        decision = await decide(
            member.profile, member.pod, context.cache, context.random,
            start=context.start, first_choice=first_choice, post_filter=post_filter,
        )  # fmt: skip
        context.advance(decision)
        if first_choice is None or decision.node != first_choice:
            record = self.records[member.pod.uid] = Record.of(decision)
            record.gang = self.roll.gang.name
        self._involved.update(status.plugin for status in decision.verdicts.counts())
        return decision

    def _shortfall(self, needed: int) -> str | None:
        if len(self.placed) < needed:
            message = next(iter(self.unplaced.values())).message
            return f"only {len(self.placed)} of {needed} needed pods fit. For the next, {message}"
        nodes, own = View(self.roll.context.cache), Counter[str]()
        for pod in (*self.roll.bound(), *(each.pod for each in self.placed.values())):
            own.update({**pod.requests, "pods": 1})
        for resource, amount in self.roll.gang.min_resources.items():
            free = sum(np.maximum(nodes.allocatable(resource) - nodes.requested(resource), 0).tolist())
            if free + own[resource] < amount:
                return f"the cluster has less {resource} free than its minResources"
        return None


async def judge_with_gang(
    context: Context, rules: QueueRules, decision: Decision, revised: Callable[[Pod], Pod]
) -> Trial | None:
    """For `explain`: however a member fares alone, it goes where its gang's trial puts it, or nowhere."""
    pod = decision.pod
    roll = await gang_of(context, decision.profile, pod)
    if roll is None:
        return None
    decision.node = decision.plan = None
    if isinstance(roll, Failure):
        decision.failure = roll
        return None
    members = [
        Member(each if each is pod else revised(each), its) for each, its in roll.available(rules, pod)
    ]
    if obstacle := roll.obstacle(pod, len(members)):
        decision.failure = roll.failure(obstacle)
        return None
    trial = await Trial(roll).run(members)
    decision.failure = trial.failure or trial.unplaced.get(pod.uid)
    if decision.failure is None and trial.preempts:
        victims = [victim for plan in trial.plans.values() for victim in plan.victims]
        decision.plan = Plan(victims=victims)
        decision.failure = waiting_for_victims(trial, pod)
    elif decision.failure is None:
        decision.node = trial.placed[pod.uid].node_name
    return trial


def waiting_for_victims(trial: Trial, pod: Pod) -> Failure:
    message = f"{trial.roll.gang.name}: it will fit once pods of lower priority have been preempted"
    return Failure(
        message, trial.involved | {trial.roll.plugin}, nominated_node=trial.placed[pod.uid].node_name
    )
