"""Capabilities and guarantees: whether a queue may take on more."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubesched import Pod
from kubesched_plugins._batch.queues.accounting.ledger import Entry, Ledger
from kubesched_plugins._batch.queues.accounting.shares import Shares
from kubesched_plugins._batch.queues.accounting.tree import Branch
from kubesched_plugins._batch.queues.accounting.usage import Usage, judged_part, summed
from kubesched_plugins._gangs.job_sort import JobKey
from kubesched_plugins._gangs.members import GroupKey
from kubesched_plugins._objections.wording import quantity


class Reservation(NamedTuple):
    """What an admitted group's `minResources` still asks for, beyond its placed pods."""

    group: GroupKey
    order: JobKey
    started: bool
    amounts: Usage
    queue: str

    def precedes(self, request: "Request") -> bool:
        """Whether it counts against the request.

        Of two groups that have not started, only the earlier counts, so that one can go. Another queue's
        counts only at admission: otherwise a group that was evicted would keep what was reclaimed from it.
        """
        if self.group == request.group or self.started:
            return self.group != request.group
        return self.order < request.order and (self.queue == request.branch.name or not request.pods)


class Request(NamedTuple):
    branch: Branch
    amounts: Usage
    order: JobKey
    group: GroupKey | None
    pods: Sequence[Pod] = ()
    """Empty for the admission of a group."""

    @property
    def is_hopeless(self) -> bool:
        """Whether it would pass a capability all by itself."""
        limits = (limit for each in self.branch.path for limit in each.capability.items())
        return any(self.amounts.get(resource, 0) > limit for resource, limit in limits)


class Excess(NamedTuple):
    branch: Branch
    resource: str
    taken: int
    needed: int

    def __str__(self) -> str:
        """It leaves out the present use, so that the pod's condition need not be written at every attempt."""
        limit = quantity(self.resource, self.branch.capability[self.resource])
        return f"queue {self.branch.name} would pass its capability of {limit} {self.resource}"

    def in_numbers(self) -> str:
        taken, needed = (quantity(self.resource, each) for each in (self.taken, self.needed))
        return f"{self}: {taken} is in use or reserved, and the job needs {needed}"


@dataclass(frozen=True)
class Limits:
    ledger: Ledger
    shares: Shares
    reservations: Callable[[Branch], Iterable[Reservation]]
    """Those of a queue, and of the queues below it."""
    nominees: Callable[[], Sequence[Pod]]

    def excess(self, request: Request, evictable: Usage | None = None) -> Excess | None:
        """The first capability that the request would pass, even with the `evictable` amounts gone."""
        for branch in filter(lambda each: each.capability, request.branch.path):
            promised = self._promised(branch, request)
            promised.subtract(evictable or {})
            for resource, limit in branch.capability.items():
                if needed := request.amounts.get(resource):
                    after = self._committed(branch, request.branch, resource, needed) + promised[resource]
                    if after > limit:
                        return Excess(branch, resource, int(after) - needed, needed)
        return None

    def may_claim(self, request: Request) -> bool:
        """Whether the queue is entitled to the request, on top of what it has promised already."""
        amounts = summed((request.amounts, self._promised(request.branch, request)))
        return not request.is_hopeless and self.shares.would_be_entitled(request.branch, judged_part(amounts))

    def lent_guarantee(self, request: Request, nominees: Iterable[Entry]) -> str | None:
        """A resource of which the request would take what others are guaranteed, once the nominees run."""
        shares = self.shares
        theirs = [(branch, each.usage) for each in nominees if (branch := shares.branch_of(each.account))]
        for resource in sorted(shares.tree.guaranteed.intersection(request.amounts)):
            needed, allocated = request.amounts[resource], shares.allocated[resource].copy()
            in_use = allocated.sum()
            for branch, usage in theirs:
                allocated[branch.number] += usage.get(resource, 0)
            before = shares.division(resource).committed(allocated)[0]
            allocated[request.branch.number] += needed
            after = shares.division(resource).committed(allocated)[0]
            if after > before and needed <= shares.free(resource) < after - in_use:
                return resource
        return None

    def shortage(self, request: Request, started: Iterable[Reservation], starting: Usage) -> str | None:
        """A resource of which too little is free for the request, beside what started groups still need.

        `starting` is what the groups need that are about to start.
        """
        reserved = summed(each.amounts for each in started if each.group != request.group)
        for resource, needed in request.amounts.items():
            if reserved[resource] and reserved[resource] + starting.get(
                resource, 0
            ) + needed > self.shares.free(resource):
                return resource
        return None

    def _committed(self, top: Branch, leaf: Branch, resource: str, more: int) -> float:
        """What `top` would use if `leaf` took `more`. Idle guarantees below it count as in use."""
        allocated = self.shares.allocated[resource].copy()
        allocated[leaf.number] += more
        committed = self.shares.division(resource).committed(allocated) if top.children else allocated
        return float(committed[top.number])

    def _promised(self, branch: Branch, request: Request) -> Counter[str]:
        counted = {each.group: each.amounts for each in self.reservations(branch) if each.precedes(request)}
        nominated = (each.usage for each in self.nominated(branch, request) if each.group not in counted)
        return summed((*counted.values(), *nominated))

    def nominated(self, branch: Branch, request: Request) -> Iterator[Entry]:
        """The nominees within a queue that the request yields to, so that they keep what was freed."""
        nominees = self.nominees()
        own = {pod.uid for pod in request.pods} if nominees else set()
        for pod in nominees:
            entry = None if pod.uid in own else self.ledger.entries.get(pod.uid)
            if not (entry and (theirs := self.shares.branch_of(entry.account)) and branch in theirs.path):
                continue
            if theirs is not request.branch or -pod.priority <= request.order.negated_priority:
                yield entry
