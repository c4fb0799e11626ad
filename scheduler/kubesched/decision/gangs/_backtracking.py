"""Searching for an arrangement of a gang's members when placing each on its best node has failed."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kubesched.decision._decide import Decision, Within
from kubesched.decision._transaction import Transaction
from kubesched.decision.gangs._bounds import Room, Shape
from kubesched.decision.gangs._group import Member, Quorum
from kubesched.objects import Pod


@dataclass
class Backtracking:
    """Depth first, with real decisions. The first descent is best-fit decreasing.

    A branch is cut when the bounds rule it out, or when it only swaps members that are alike.
    """

    transaction: Transaction
    quorum: Quorum
    shapes: Mapping[str, Shape]
    within: Within | None
    out_of_time: Callable[[], bool]
    _placed: list[Pod] = field(default_factory=list)
    _choices: Counter[tuple[int, str | None]] = field(default_factory=Counter)
    _seen: set[int] = field(default_factory=set)
    _kinds: dict[str, int] = field(default_factory=dict)

    async def run(self, members: Sequence[Member]) -> bool:
        """On success the transaction holds the placements. Otherwise it is as it was."""
        numbers: dict[Hashable, int] = {}
        terms = {term for pod, _ in members for term in pod.affinity_terms}
        selected = {each.key for term in terms for each in term.selector.requirements}
        self._kinds = {
            pod.uid: numbers.setdefault(self._kind(pod, selected), len(numbers)) for pod, _ in members
        }
        start, stack = self.transaction.checkpoint(), [self._branches(members)]
        try:
            # A stack of generators, since a gang may have more members than Python has frames.
            while stack and not self.out_of_time():
                if (rest := await anext(stack[-1], None)) is None:
                    stack.pop()
                elif self.quorum.missing(self._placed) <= 0:
                    return True
                else:
                    stack.append(self._branches(rest))
        finally:
            for branches in stack:
                await branches.aclose()
        self.transaction.rollback(start)
        return False

    async def _branches(self, members: Sequence[Member]) -> AsyncGenerator[Sequence[Member], None]:
        """Make each choice for one member in turn, and yield the members that are left."""
        nodes = self.transaction.nodes
        room = Room(self.shapes, nodes)
        domain = self.within.allowed.astype(np.int64) if self.within else np.ones(len(nodes), np.int64)
        if not room.may_reach(self.quorum, domain, [pod for pod, _ in members], self._placed)[1:].any():
            return
        if (decision := await self._first_that_fits(members)) is None:
            return
        pod, feasible = decision.pod, decision.feasible
        rest = [each for each in members if each.pod is not pod]
        tightest = [room.free(each)[feasible] for each in self.shapes[pod.uid].demands]
        order = feasible[np.lexsort((*tightest, room.slots(pod)[feasible]))]
        for position in order.tolist():
            if self._choose(pod, name := nodes[position].name):
                before = self.transaction.checkpoint()
                if (await self.transaction.apply(replace(decision, node=name))).node:
                    self._placed.append(pod)
                    yield rest
                    self._placed.pop()
                    self.transaction.rollback(before)
            self._choices[self._kinds[pod.uid], name] -= 1
        if self._choose(pod, None):  # The gang may be able to do without it.
            yield rest
        self._choices[self._kinds[pod.uid], None] -= 1

    async def _first_that_fits(self, members: Sequence[Member]) -> Decision | None:
        """A member that fits nowhere stays for later: it may need another to be placed first."""
        failed = set()
        for pod, profile in members:
            if self._kinds[pod.uid] not in failed and not self.out_of_time():
                decision = await self.transaction.decide(profile, pod, exhaustive=True, within=self.within)
                if decision.node:
                    return decision
                failed.add(self._kinds[pod.uid])
        return None

    def _choose(self, pod: Pod, node_name: str | None) -> bool:
        """Whether the choice leads to an arrangement that has not been seen."""
        self._choices[self._kinds[pod.uid], node_name] += 1
        arrangement, known = hash(frozenset((+self._choices).items())), len(self._seen)
        self._seen.add(arrangement)
        return len(self._seen) > known

    def _kind(self, pod: Pod, selected: Container[str]) -> Hashable:
        """Equal for members that can take each other's place. A wrong guess only narrows the search."""
        spec = pod.spec
        if spec.resource_claims or any(each.persistent_volume_claim for each in spec.volumes):
            return pod.uid
        # Other labels, such as an index, would set every member apart.
        labels = frozenset(each for each in pod.labels.items() if each[0] in selected)
        rules = (
            tuple(pod.affinity_terms),
            tuple(each.topology_key for each in spec.topology_spread_constraints),
        )
        return self.shapes[pod.uid], self.quorum.role_of(pod), labels, rules
