"""JobPreemption's hooks."""

import asyncio
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from kubesched import (
    CycleState,
    Nodes,
    Plan,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    Unit,
    Verdicts,
    Victims,
    WakeOn,
)
from kubesched_plugins._batch.nominees import NominatedRoom
from kubesched_plugins._batch.preemption.confirmation import Confirmed
from kubesched_plugins._batch.preemption.policy import DemotedPods, Evicted, Policies, Policy
from kubesched_plugins._batch.preemption.protection import COOLDOWN, PREEMPTABLE, Protection
from kubesched_plugins._batch.preemption.search import VictimSearch
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget
from kubesched_plugins._dynamic_resources.extended.resources import ExtendedResources
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL

_NOMINATED = Status.unschedulable("node(s) had their devices freed for another pod")
_RELEASE_SECONDS = 60.0
"""How long the resource claim controller may take to free a victim's devices."""


class JobPreemption(Plugin):
    timeout = None  # The search has a budget, and the plugins that it asks have their own timeouts.
    watches = (PodDisruptionBudget,)
    reusable = ()

    def setup(self) -> None:
        self._policies, self._protection = self.handle.shared(Policies), Protection(self.handle)
        self.handle.shared(DemotedPods)
        self._nominated = NominatedRoom(self.handle)
        self._retries: dict[str, asyncio.TimerHandle] = {}

    def stop(self) -> None:
        for timer in self._retries.values():
            timer.cancel()

    def sign(self, pod: Pod) -> Hashable:
        return pod.priority, pod.spec.preemption_policy

    def wake_on(self) -> Iterable[WakeOn]:
        return [self._nominated.wake_on()]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        if not (self._may_use_devices(pod) and (nominees := self.handle.nominees())):
            return []
        ahead = [each for each in nominees if each.priority >= pod.priority and self._may_use_devices(each)]
        return [Rejection(self._nominated.taken(pod, nodes, ahead), _NOMINATED)] if ahead else []

    def as_victim(self, victim: Pod, preemptor: Pod) -> Status | None:
        if preemptor.priority >= SYSTEM_CRITICAL:
            return None
        if not self._protection.is_preemptable(victim):
            return Status.unschedulable(f"are not {PREEMPTABLE}")
        if seconds := self._protection.cooldown_left(victim):
            if not self.handle.only_asking:
                self._retry_after(seconds, preemptor)
            return Status.unschedulable(f"are within their {COOLDOWN}")
        return None

    async def post_filter(self, state: CycleState, pod: Pod, verdicts: Verdicts) -> Plan | Status:
        unit = await self.handle.unit_of(pod)
        result = await self.post_filter_gang(unit) if unit else _refusal("its group cannot be tried")
        if not (isinstance(result, Plan) and result.placements):
            return result
        staying = [
            each for each in result.victims if self.handle.placed(each) and not self.handle.is_victim(each)
        ]
        if not staying and result.placements[pod.uid] == self.handle.nominated_node(pod):
            return _refusal("not eligible due to a terminating pod on the nominated node")
        return replace(result, nominated_node=result.placements[pod.uid], placements={})

    async def post_filter_gang(self, unit: Unit) -> Plan | Status:
        if any(pod.spec.preemption_policy == "Never" for pod in unit.pods):
            return _refusal("not eligible due to preemptionPolicy=Never")
        job = unit.gang.name if unit.gang else unit.pods[0].uid
        own, earlier = self._policies.by_profile.get(self.handle.profile), self._earlier_victims(job, unit)
        refusal = Plan(nominated_node="", status=_refusal("evictions cannot help"))
        for policy in own(unit) if own else [Policy(self.handle, unit)]:
            search = VictimSearch(self.handle, unit, policy, self._nominated)
            if found := await search.run(earlier):
                return await self._plan(job, unit, found, policy)
            if search.seemed_possible and not (policy.over_quota or self.handle.only_asking):
                self._policies.thwarted.append(unit.pods[0])
            refusal = _nothing_found(search, policy)
        return refusal

    async def _plan(self, job: str, unit: Unit, found: Confirmed, policy: Policy) -> Plan:
        victims = list({pod.uid: pod for each in found.victims for pod in each.pods}.values())
        # If the leader stops half way through a gang, the next one still needs the rest of it gone.
        used = set(found.placements.values())
        victims.sort(key=lambda each: each.node_name in used)
        if not await self._extenders_agree(unit, victims, found.placements):
            return Plan(nominated_node="", status=_refusal("an extender refused the victims"))
        if not self.handle.only_asking:
            self._remember(job, victims)
        spared = {each.uid for each in self.handle.nominees() if policy.yields_to(each)}
        return Plan(victims=victims, placements=found.placements, spared_nominees=spared)

    async def _extenders_agree(
        self, unit: Unit, victims: Sequence[Pod], placements: Mapping[str, str]
    ) -> bool:
        for pod in filter(self.handle.extenders_review_victims, unit.pods):
            node = placements.get(pod.uid, "")
            if there := [each for each in victims if each.node_name == node]:
                reviewed = await self.handle.review_victims(pod, {node: Victims(there)})
                if node not in reviewed or {*(it.uid for it in reviewed[node].pods)} != {
                    it.uid for it in there
                }:
                    return False
        return True

    def _remember(self, job: str, victims: Sequence[Pod]) -> None:
        now, evicted = asyncio.get_running_loop().time(), self._policies.evicted
        for each in [key for key, it in evicted.items() if it.until < now]:
            del evicted[each]
        if placed := next(filter(self.handle.placed, victims), None):
            grace = placed.manifest()["spec"].get("terminationGracePeriodSeconds", 30)
            self._policies.remember(job, Evicted(victims, now + grace + _RELEASE_SECONDS))

    def _earlier_victims(self, job: str, unit: Unit) -> list[Pod]:
        """Those that are leaving for the job, or have left but may still have their devices."""
        evicted, handle = self._policies.evicted.get(job), self.handle
        pods = evicted.pods if evicted and evicted.until > asyncio.get_running_loop().time() else ()
        nodes = filter(
            None, (handle.node(name) for name in set(map(handle.nominated_node, unit.pods)) if name)
        )
        known = {pod.uid: pod for pod in (*pods, *(each for node in nodes for each in node.pods))}
        return [
            placed or pod
            for pod in known.values()
            if (handle.is_victim(placed) if (placed := handle.placed(pod)) else self._may_use_devices(pod))
        ]

    def _may_use_devices(self, pod: Pod) -> bool:
        return bool(pod.spec.resource_claims or self.handle.shared(ExtendedResources).wanted_by(pod))

    def _retry_after(self, seconds: float, pod: Pod) -> None:
        def retry() -> None:
            del self._retries[pod.uid]
            self.handle.activate([pod])

        loop, earlier = asyncio.get_running_loop(), self._retries.get(pod.uid)
        if earlier is None or earlier.when() > loop.time() + seconds + 1:
            if earlier:
                earlier.cancel()
            self._retries[pod.uid] = loop.call_later(seconds + 1, retry)  # Timestamps are whole seconds.


def _refusal(why: str) -> Status:
    return Status.unschedulable(f"preemption: {why}.")


def _nothing_found(search: VictimSearch, policy: Policy) -> Plan:
    why = "evicting all that may be evicted would not make room" if search.targets.any() else policy.nobody
    spared = "".join(f"; {count} pod(s) {veto}" for veto, count in sorted(search.finder.vetoes.items()))
    return Plan(nominated_node="", status=_refusal(why + spared))
