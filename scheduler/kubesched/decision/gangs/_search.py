"""Finding nodes for enough of a gang's members, inside a transaction."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kubesched.decision._decide import Decision, Within
from kubesched.decision._transaction import Transaction
from kubesched.decision.gangs._backtracking import Backtracking
from kubesched.decision.gangs._bounds import Room
from kubesched.decision.gangs._domains import Domains, affinity_keys
from kubesched.decision.gangs._group import Member
from kubesched.decision.gangs._ranking import LARGE, MAX_SHAPES, Ranking
from kubesched.decision.gangs._unit import SchedulingUnit
from kubesched.framework._plan import Plan
from kubesched.objects import Pod

# The budget for all that follows the first try. Decisions count too, since a virtual clock stands still.
_SECONDS = 2.0
_DECISIONS, _DECISIONS_PER_MEMBER = 2000, 3
_AFFINITY_KEYS = 4


@dataclass
class Arrangement:
    """One try at a gang, by UID."""

    within: Within | None = None
    placed: dict[str, Decision] = field(default_factory=dict)
    unplaced: dict[str, Decision] = field(default_factory=dict)
    plans: dict[str, Plan] = field(default_factory=dict)

    @property
    def pods(self) -> list[Pod]:
        return [each.pod for each in self.placed.values()]


class GangSearch:
    """Bounds choose the domains. In each, every member gets its best node; failing that, it backtracks."""

    def __init__(self, transaction: Transaction, unit: SchedulingUnit, only: Within | None = None) -> None:
        self.transaction, self.unit = transaction, unit
        self.involved: set[str] = set()
        """Every plugin that kept any member off any node: moving one member can make room for another."""
        self.ruled_out = False
        """Whether the bounds alone show that the gang does not fit."""
        self._only, self._quorum = only, unit.quorum
        self._now = asyncio.get_running_loop().time
        self._deadline, self._last_decision = float("inf"), 0
        # A member's nomination is its first choice, and must not keep the other members away.
        nominees = filter(None, map(transaction.decider.cache.nominee, unit.shapes))
        self._nominated = {each.uid: each.node_name for each in nominees}
        for pod in unit.pods if self._nominated else ():
            transaction.clear_nomination(pod)
        self.members = self._hardest_first()

    def enough(self, arrangement: Arrangement) -> bool:
        return self._quorum.missing(arrangement.pods) <= 0

    def required_domains(self) -> Domains:
        return self._restricted(self.unit.required_domains(self.transaction.nodes))

    async def run(self, *, thorough: bool = True, explained: bool = True) -> Arrangement:
        """The transaction holds the arrangement that is returned.

        If none has enough members it is the first that was tried, which `explained` makes complete.
        """
        start, first = self.transaction.checkpoint(), None
        for within in self._candidates():
            arrangement = await self.in_order(within, to_the_end=explained and first is None)
            if self.enough(arrangement):
                return arrangement
            if first is None:
                first = arrangement
                self._deadline = self._now() + _SECONDS
                self._last_decision = (
                    self.transaction.decisions + _DECISIONS + _DECISIONS_PER_MEMBER * len(self.members)
                )
            self.transaction.rollback(start)
            if thorough and (found := await self._backtrack(within)):
                return found
        self.ruled_out = first is None
        if first is None and explained:
            domains, room = self.required_domains(), Room(self.unit.shapes, self.transaction.nodes)
            return await self.in_order(domains.within(*domains.roomiest_first(room, self.unit.pods)[:1]))
        for decision in first.placed.values() if first else ():
            await self.transaction.apply(decision)
        return first or Arrangement()

    async def in_order(
        self, within: Within | None, *, to_the_end: bool = True, choices: Mapping[str, str] | None = None
    ) -> Arrangement:
        """Give each member its best node, or the one in `choices` if it fits there."""
        arrangement, choices = Arrangement(within), self._nominated if choices is None else choices
        spare = len(self.members) - self._quorum.missing()
        ranking = self._ranking()
        for member in sorted(self.members, key=lambda each: each.pod.uid not in choices):
            uid, shape = member.pod.uid, self.unit.shapes[member.pod.uid]
            choice = choices.get(uid) or (ranking.suggestion(shape) if ranking else None)
            if await self.place(arrangement, member, choice) and ranking:
                ranking.note(arrangement.placed[uid], shape)
            if len(arrangement.unplaced) > spare and not to_the_end:
                break
        return arrangement

    async def place(self, arrangement: Arrangement, member: Member, first_choice: str | None = None) -> bool:
        pod, profile = member
        decision = await self.transaction.place(
            profile, pod, first_choice=first_choice, within=arrangement.within
        )
        return self.note(arrangement, decision)

    def note(self, arrangement: Arrangement, decision: Decision) -> bool:
        """Whether the member was placed."""
        if decision.examined or decision.failure:
            self.involved.update(status.plugin for status in decision.verdicts.counts())
        if decision.failure:
            arrangement.unplaced[decision.pod.uid] = decision
            self.involved |= decision.failure.rejected_by
        else:
            arrangement.placed[decision.pod.uid] = decision
            arrangement.unplaced.pop(decision.pod.uid, None)
        return decision.failure is None

    def _ranking(self) -> Ranking | None:
        shapes, room = self.unit.shapes, Room(self.unit.shapes, self.transaction.nodes)
        examples = {shapes[pod.uid]: pod for pod in self.unit.pods}
        if len(self.members) < LARGE or len(examples) > MAX_SHAPES:
            return None
        return Ranking({shape: room.slots(pod) for shape, pod in examples.items()})

    def _hardest_first(self) -> list[Member]:
        """Those that a role's minimum needs, then by priority, then by what they take of scarce resources."""
        scarcity = Room(self.unit.shapes, self.transaction.nodes).scarcity(self.unit.pods)
        members = sorted(
            self.unit.members, key=lambda each: (-each.pod.priority, scarcity[each.pod.uid], each.pod.name)
        )
        wanted, needed = Counter(self._quorum.by_role), set()
        for pod, _ in members if wanted else ():
            if wanted[role := self._quorum.role_of(pod)] > 0:
                wanted[role] -= 1
                needed.add(pod.uid)
        return sorted(members, key=lambda each: each.pod.uid not in needed)

    def _candidates(self) -> Iterator[Within | None]:
        """The sets of nodes to try, the best first. Roll the transaction back before asking for the next."""
        group, pods, nodes = self.unit.group, self.unit.pods, self.transaction.nodes
        room, required = Room(self.unit.shapes, nodes), self.required_domains()
        topology = group.gang.topology if group else None
        if group and topology and not topology.required:
            preferred = self._restricted(Domains.of_label(group, topology.key, nodes))
            yield from self._each_of(preferred, room)
            if len(fewest := preferred.fewest(room, pods)) > 1:
                yield preferred.within(*fewest)
        if group and not (topology and topology.required) and len(pods) > 1:
            for key in affinity_keys(pods)[:_AFFINITY_KEYS]:
                joined = self._restricted(Domains.of_label(group, key, nodes))
                yield from self._each_of(joined, room)
        yield from self._each_of(required, room)

    def _each_of(self, domains: Domains, room: Room) -> Iterator[Within | None]:
        order = domains.tightest_first(room, self._quorum, self.unit.pods)
        if self._nominated:  # Room has been made for it there.
            nominated = set(
                domains.numbers[self.transaction.nodes.named(set(self._nominated.values()))].tolist()
            )
            order.sort(key=lambda number: number not in nominated)
        for number in order:
            if self._out_of_time():  # One last try, where it is likeliest to fit.
                yield domains.within(max(order, key=room.in_each(domains.numbers, self.unit.pods).item))
                return
            yield domains.within(number)

    def _restricted(self, domains: Domains) -> Domains:
        return domains.restricted(*self._only) if self._only else domains

    async def _backtrack(self, within: Within | None) -> Arrangement | None:
        if len(self.members) == 1:
            return None
        # It may spend half of what is left, so that one hard domain does not use up the others' time.
        transaction, before = self.transaction, len(self.transaction.changes.placements)
        until, last = (self._now() + self._deadline) / 2, (transaction.decisions + self._last_decision) // 2
        search = Backtracking(
            transaction, self._quorum, self.unit.shapes, within,
            lambda: self._now() > until or transaction.decisions >= last,
        )  # fmt: skip
        if not await search.run(self.members):
            return None
        arrangement = Arrangement(
            within, {each.pod.uid: each for each in transaction.changes.placements[before:]}
        )
        for member in self.members:
            if member.pod.uid not in arrangement.placed:
                await self.place(arrangement, member)
        return arrangement

    def _out_of_time(self) -> bool:
        return self._now() > self._deadline or 0 < self._last_decision <= self.transaction.decisions
