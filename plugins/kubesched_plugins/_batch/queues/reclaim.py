"""Whom a job in a queue may evict: those that borrow what it is entitled to, and its own lower priorities.

A job may claim if its queue stays within its entitlement. A victim must be one that could not claim its
room back by that very rule, once all victims have gone. So no eviction can be reversed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, Handle, Nodes, Pod, Unit
from kubesched_plugins._batch.holds.ceilings import stays
from kubesched_plugins._batch.preemption.policy import Policies, Policy, Rank
from kubesched_plugins._batch.queues.accounting.entitlement import Floats
from kubesched_plugins._batch.queues.accounting.ledger import Account, add
from kubesched_plugins._batch.queues.accounting.shares import ROUNDING
from kubesched_plugins._batch.queues.accounting.tree import Branch
from kubesched_plugins._batch.queues.accounting.usage import Usage, judged_part, summed
from kubesched_plugins._batch.queues.state import QueueState
from kubesched_plugins._batch.shapes import needed_pods
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL


class Balance:
    """How far each queue is above its entitlement, once the evictions and nominations under way are done."""

    def __init__(self, handle: Handle, state: QueueState, own: Iterable[Pod] = ()) -> None:
        self._handle, self._state, self._shares = handle, state, state.shares
        self._own, self._above = own, dict[str, Floats]()

    def above(self, resource: str) -> Floats:
        if resource not in self._above:
            entitled, shares = self._shares.entitled(resource), self._shares
            above = shares.used(resource) - entitled
            if resource in self._under_way:
                above += shares.division(resource).with_children(self._under_way[resource])
            self._above[resource] = np.where(abs(above) <= entitled * ROUNDING, 0, above)
        return self._above[resource]

    def within(self, branch: Branch, pods: Iterable[Pod]) -> Sequence[Branch]:
        """The queue and its ancestors, as far up as each stays within its entitlement with these pods."""
        needs = summed(map(judged_part, self._state.ledger.needed_by(pods)))
        for count, each in enumerate(branch.path[:-1]):
            for resource in self._shares.deciding(needs):
                if self.above(resource)[each.number] + needs[resource] * (1 - ROUNDING) > 0:
                    return branch.path[:count]
        return branch.path[:-1]

    def borrowers(self, claimant: Branch, pods: Iterable[Pod]) -> dict[Branch, Sequence[Branch]]:
        """The queues that it may claim from, each with its path up to below the common ancestor."""
        if not (within := self.within(claimant, pods)):
            return {}
        found, shares, ancestors = (
            dict[Branch, Sequence[Branch]](),
            self._shares,
            claimant.path[: len(within) + 1],
        )
        for resource in shares.in_use:
            above = self.above(resource) > 0
            for branch in map(shares.branches.__getitem__, np.flatnonzero(above).tolist()):
                path = [each for each in branch.path if each not in claimant.path]
                related = path and not branch.children and path[-1].path[1] in ancestors
                if related and all(each.spec.reclaimable and above[each.number] for each in path):
                    found[branch] = path
        return found

    @cached_property
    def _under_way(self) -> dict[str, Floats]:
        handle, shares, changes = self._handle, self._shares, dict[str, Floats]()
        own = {pod.uid for pod in self._own}
        nominees = [(pod, 1) for pod in handle.nominees() if pod.uid not in own]
        # The ledger counts a victim as leaving only once the watch shows its deletion.
        victims = [(pod, -1) for pod in handle.shared(Policies).undeleted_victims()]
        for pod, sign in (*nominees, *victims):
            entry = self._state.ledger.entries.get(pod.uid)
            if entry and (branch := shares.branch_of(entry.account)):
                for resource, amount in entry.judged.items():
                    changes.setdefault(resource, np.zeros(len(shares.branches)))[branch.number] += (
                        sign * amount
                    )
        return changes


class _Claim(NamedTuple):
    branch: Branch
    balance: Balance
    borrowers: Mapping[Branch, Sequence[Branch]]
    over_quota: bool


def policies(handle: Handle, state: QueueState, unit: Unit) -> Sequence[Policy]:
    """Each is tried in turn."""
    pods = needed_pods(unit)
    if not state.queue_of(pods[0]):
        return [Policy(handle, unit)]
    if isinstance(request := state.request(pods), str) or request.is_hopeless:
        return []
    balance, alone = Balance(handle, state, unit.pods), len(state.tree.branches) <= 2
    borrowers = {} if alone else balance.borrowers(request.branch, pods)
    claim = _Claim(request.branch, balance, borrowers, state.limits.excess(request) is not None)
    # One large job may be all that a borrower has. It goes last, but it is not safe.
    tries = (False, True) if borrowers else (False,)
    return [_QueuePolicy(handle, unit, state, claim, overshoots=each) for each in tries]


class _QueuePolicy(Policy):
    nobody = "its queue has no pod of lower priority, and nothing to reclaim"

    def __init__(
        self, handle: Handle, unit: Unit, state: QueueState, claim: _Claim, *, overshoots: bool
    ) -> None:
        """With `overshoots`, the last victim may take its queue below its entitlement."""
        super().__init__(handle, unit)
        self._state, self._shares, self._overshoots = state, state.shares, overshoots
        self._branch, self._balance, self._borrowers, self.over_quota = claim
        self._ranks = self._shares.ranks() if self._borrowers else {}
        self._lost = Counter[tuple[Branch, str]]()
        # By the top of their path: the distinct victims, each as its queue and its judged amounts.
        self._victims = defaultdict[Branch, Counter[tuple[Branch, tuple[tuple[str, int], ...]]]](Counter)

    @property
    def priority_limit(self) -> int:
        return SYSTEM_CRITICAL if self._borrowers else super().priority_limit

    def nodes(self, nodes: Nodes) -> BoolArray:
        lower, borrowed, own = super().nodes(nodes), set[str](), set[str]()
        if not (any_lower := lower.any()) and not self._borrowers:
            return lower
        for account in self._state.ledger.accounts.values():
            if (branch := self._shares.branch_of(account)) and branch in self._borrowers:
                if self._has_borrowed_pod(branch, account):
                    borrowed.update(account.nodes)
            elif any_lower and self._goes_by_priority(account):
                own.update(account.nodes)
        return nodes.named(borrowed) | (lower & nodes.named(own))

    def considers(self, pod: Pod) -> bool:
        return self._branch_of(pod) in self._borrowers or super().considers(pod)

    def rank(self, pod: Pod, priority: int) -> Rank | None:
        """Borrowers go first: nearer relatives, then queues of lower priority, then those furthest above."""
        branch = self._branch_of(pod)
        if branch and (path := self._borrowers.get(branch)):
            top, share = path[-1], self._ranks[branch.name][-1]
            return (
                None
                if stays(pod)
                else (0, -len(top.path), top.spec.priority, branch.spec.priority, -share, priority)
            )
        entry = self._state.ledger.entries.get(pod.uid)
        by_priority = entry and self._goes_by_priority(entry.account)
        return (1, priority) if by_priority and priority < self.priority else None

    def yields_to(self, nominee: Pod) -> bool:
        return self._branch_of(nominee) is not self._branch or super().yields_to(nominee)

    def count(self, pods: Sequence[Pod], sign: int) -> bool:
        by_branch = defaultdict[Branch, Counter[str]](Counter)
        for pod in pods:
            if (branch := self._branch_of(pod)) and branch in self._borrowers:
                by_branch[branch].update(self._state.ledger.entries[pod.uid].judged)
        for branch, amounts in by_branch.items():
            path = self._borrowers[branch]
            add(
                self._lost,
                [((each, name), amount) for each in path for name, amount in amounts.items()],
                sign,
            )
            add(self._victims[path[-1]], [((branch, tuple(amounts.items())), 1)], sign)
        # Each victim so far must still be one that its queue has borrowed, now that these go too.
        tops = {self._borrowers[branch][-1] for branch in by_branch} if sign > 0 else ()
        return all(
            self._is_borrowed(branch, dict(amounts)) for top in tops for branch, amounts in self._victims[top]
        )

    def _has_borrowed_pod(self, branch: Branch, account: Account) -> bool:
        """Often a queue is above its entitlement by less than its smallest pod."""
        if self._overshoots:
            return True
        sizes = {tuple(each.judged.items()) for each in account.placed.values()}
        return any(self._is_borrowed(branch, dict(each)) for each in sizes)

    def _is_borrowed(self, branch: Branch, amounts: Usage) -> bool:
        def stays_above(each: Branch, resource: str) -> bool:
            after = self._balance.above(resource)[each.number] - self._lost[each, resource]
            return bool(after + amounts[resource] * (1 - ROUNDING if self._overshoots else ROUNDING) > 0)

        path = self._borrowers[branch]
        return any(
            all(stays_above(each, resource) for each in path) for resource in self._shares.deciding(amounts)
        )

    def _goes_by_priority(self, account: Account) -> bool:
        """The job's own queue does, and pods that have no entitlement. An invalid queue's are left alone."""
        if branch := self._shares.branch_of(account):
            return branch is self._branch or bool(branch.children)
        return not (
            self._state.serves(account.scheduler_name) and account.queue in self._shares.tree.problems
        )

    def _branch_of(self, pod: Pod) -> Branch | None:
        entry = self._state.ledger.entries.get(pod.uid)
        return self._shares.branch_of(entry.account) if entry else None
