"""What is scheduled as one: a pod alone, or the pending members of a gang."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kubesched.decision._decide import Failure
from kubesched.decision._decider import Decider
from kubesched.decision.gangs._bounds import Room, Shape, shapes_of
from kubesched.decision.gangs._domains import Domains
from kubesched.decision.gangs._group import ONE_POD, Member, PodGroupState, Quorum
from kubesched.framework._demand import Demand
from kubesched.framework._gang import Gang
from kubesched.framework._nodes import BoolArray, Nodes
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.state.queue._pending import Pool

_SMALL = 32


@dataclass
class SchedulingUnit:
    """Implements `Unit`."""

    members: Sequence[Member]
    group: PodGroupState | None = None
    quorum: Quorum = ONE_POD
    obstacle: Failure | None = None
    """Why it cannot be decided yet."""

    @property
    def together(self) -> PodGroupState | None:
        """The gang, unless its minimum is bound and this is one more member."""
        return None if self.quorum is ONE_POD else self.group

    @property
    def gang(self) -> Gang | None:
        return self.group.gang if self.group else None

    @property
    def needed(self) -> int:
        return self.quorum.missing()

    @cached_property
    def pods(self) -> Sequence[Pod]:
        return [member.pod for member in self.members]

    @cached_property
    def shapes(self) -> Mapping[str, Shape]:
        return shapes_of(self.members)

    def demands(self, pod: Pod) -> Sequence[Demand]:
        return self.shapes[pod.uid].demands

    def required_domains(self, nodes: Nodes) -> Domains:
        if self.group and (topology := self.group.gang.topology) and topology.required:
            return Domains.of_label(self.group, topology.key, nodes)
        return Domains.anywhere(nodes)

    def domains(self, nodes: Nodes) -> Sequence[BoolArray]:
        return list(self.required_domains(nodes).masks())

    def may_fit(self, nodes: Nodes) -> bool:
        numbers = self.required_domains(nodes).numbers
        if not len(numbers):
            return False
        return bool(Room(self.shapes, nodes).may_reach(self.quorum, numbers, self.pods)[1:].any())


async def group_of(decider: Decider, profile: Profile, pod: Pod) -> PodGroupState | Failure | None:
    for hook in profile.gang:
        try:
            result = await hook(pod)
            if isinstance(result, Gang):
                pods, role_of = list(result.members), result.role_of if result.min_per_role else None
                roles = {each.uid: role_of(each) for each in (*pods, *result.succeeded)} if role_of else {}
                if not all(issubclass(kind, Pod) for kind in set(map(type, (*pods, *result.succeeded)))):
                    raise hook.error("a Gang's members must be pods")
                return PodGroupState(decider, result, hook.plugin, pods, roles)
            if status := hook.status(result):
                return Failure(status.message, frozenset({hook.plugin}))
        except Exception as error:
            return Failure(str(hook.crashed(error)))
    return None


async def unit_of(decider: Decider, profile: Profile, pod: Pod) -> SchedulingUnit:
    group = await group_of(decider, profile, pod) if profile.gang else None
    if not isinstance(group, PodGroupState):
        return SchedulingUnit([Member(pod, profile)], obstacle=group)
    gang, alone = group.gang, [group.member(pod, profile)]
    # A gang's pods arrive one by one, and looking at all of them each time would be quadratic.
    if (exist := len(group.pods) + len(gang.succeeded)) < gang.min_members and exist > _SMALL:
        return SchedulingUnit(
            alone, group, obstacle=group.incomplete(Quorum(gang.min_members - exist, {}, str), ())
        )
    if (quorum := group.quorum()).missing() <= 0:
        return SchedulingUnit(alone, group)
    unit = SchedulingUnit(group.available(pod), group, quorum)
    if any(each.pool is Pool.IN_FLIGHT for each in group.queued(pod)):
        waiting = group.failure("waiting for the members that are being placed")
        unit.obstacle = replace(waiting, nominated_node=None)
    else:
        unit.obstacle = group.incomplete(quorum, unit.pods)
    return unit


async def partly_bound(decider: Decider) -> list[Pod]:
    """One pending member of each gang that has some members bound, but fewer than it needs."""
    found, seen = [], set[str]()
    for number, pending in enumerate(list(decider.queue) if decider.cache.pod_count else (), 1):
        pod, profile = pending.pod, decider.router.profile_of(pending.pod)
        if not number % 1000:
            await asyncio.sleep(0)
        if not (profile and profile.gang) or pod.uid in seen or pending.pool is Pool.GATED:
            continue
        if isinstance(group := await group_of(decider, profile, pod), PodGroupState):
            seen.update(each.uid for each in group.pods)
            if group.bound() and group.quorum().missing() > 0:
                found.append(group.member(pod, profile).pod)
        elif group and not group.rejected_by:  # A plugin that times out must not do so for every pod.
            break
    return sorted(found, key=lambda each: -each.priority)
