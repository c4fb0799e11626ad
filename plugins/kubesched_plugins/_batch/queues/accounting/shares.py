"""Each queue's use beside its entitlement, and the order of the queues that follows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from kubesched import Handle, Node
from kubesched_plugins._batch.queues.accounting.entitlement import Division, Floats
from kubesched_plugins._batch.queues.accounting.ledger import Account, Entry, Ledger, add
from kubesched_plugins._batch.queues.accounting.tree import Branch, Tree
from kubesched_plugins._batch.queues.accounting.usage import BASIC, Usage

ROUNDING = 1e-9
_DIVISIONS_KEPT = 256


class _Columns(dict[str, Floats]):
    """By resource, the amount of each queue's own pods. A resource that none has is left out."""

    def __init__(self, size: int) -> None:
        self._size = size
        # The sums are kept as integers: in floats, one huge request would leave an error behind.
        self._exact = defaultdict[str, Counter[int]](Counter)

    def __missing__(self, resource: str) -> Floats:
        return np.zeros(self._size)

    def add(self, branch: Branch, usage: Usage, sign: int) -> None:
        for resource, amount in usage.items():
            column, exact = self[resource], self._exact[resource]
            add(exact, [(branch.number, amount)], sign)
            column[branch.number], self[resource] = exact[branch.number], column
            if not exact:
                del self[resource], self._exact[resource]


class Ranks(dict[str, list[float]]):
    """By queue. Each begins with 0 or 1."""

    def __missing__(self, queue: str) -> list[float]:
        """Critical pods, which are in no queue, go first. Those of a queue that takes no work go last."""
        return [2 if queue else -1]


class Shares:
    """For one tree, and one set of profiles. It follows the ledger through `count`."""

    def __init__(
        self, handle: Handle, ledger: Ledger, tree: Tree, queue_of: Callable[[str, str], str]
    ) -> None:
        """`queue_of` is given a scheduler's name and a queue's, and says where such pods count."""
        self.tree, self._handle, self._ledger, self._queue_of = tree, handle, ledger, queue_of
        self.branches = list(tree.branches.values())
        self.allocated, self._used, self._leaving, self._wanted = map(_Columns, [len(self.branches)] * 4)
        self._divisions: dict[str, Division] = {}
        self._entitled: dict[str, tuple[float, Floats, Floats]] = {}  # With its two inputs first.
        self._ranks: Ranks | None = None
        named = {name for each in self.branches for name in (*each.deserved, *each.guarantee)}
        self._ignored = set(BASIC) - named if not named.isdisjoint(BASIC) else set()
        self._priorities = np.array([-each.spec.priority for each in self.branches], float)
        depth = max(len(each.path) for each in self.branches)
        # From the top down. A shallow queue repeats itself.
        paths = ((*each.path[-2::-1], *[each] * depth)[: depth - 1] for each in self.branches)
        self._paths = np.array([[each.number for each in path] for path in paths], np.int64)
        for account in ledger.accounts.values():
            if branch := self.branch_of(account):
                self.allocated.add(branch, account.allocated, 1)
                self._used.add(branch, account.used, 1)
                self._leaving.add(branch, account.leaving, 1)
                self._wanted.add(branch, account.wanted, 1)

    def branch_of(self, account: Account) -> Branch | None:
        """None for pods that are another scheduler's, or whose queue is missing or invalid."""
        return self.tree.branches.get(self._queue_of(account.scheduler_name, account.queue))

    def count(self, entry: Entry, sign: int) -> None:
        self._ranks = None
        if branch := self.branch_of(entry.account):
            pod = entry.pod
            if pod.node_name:
                self.allocated.add(branch, entry.usage, sign)
                (self._leaving if pod.terminating else self._used).add(branch, entry.judged, sign)
            if not pod.terminating:
                self._wanted.add(branch, entry.judged, sign)

    def nodes_changed(self) -> None:
        self._ranks = None

    @property
    def in_use(self) -> list[str]:
        return self.deciding(self._used)

    @property
    def in_demand(self) -> list[str]:
        return self.deciding(self._wanted)

    def deciding(self, judged: Iterable[str]) -> list[str]:
        """If queues name only one of CPU and memory, the other has no say."""
        names = list(judged)
        return [each for each in names if each not in self._ignored] or names

    def division(self, resource: str) -> Division:
        if resource not in self._divisions:
            if len(self._divisions) > _DIVISIONS_KEPT:
                self._divisions.clear()
                self._entitled.clear()
            self._divisions[resource] = Division(self.tree, resource)
        return self._divisions[resource]

    def used(self, resource: str) -> Floats:
        """By each queue and those below it."""
        return self.division(resource).with_children(self._used[resource])

    def free(self, resource: str) -> float:
        nodes = self._handle.nodes
        return self._ledger.meter.free(resource, nodes, nodes.derive(_is_open, _is_open, np.bool_))

    def entitled(self, resource: str) -> Floats:
        amount, wanted = self._divided(resource), self._wanted[resource]
        known = self._entitled.get(resource)
        if known is None or known[0] != amount or not np.array_equal(known[1], wanted):
            entitled = self.division(resource).entitlements(amount, wanted)
            known = self._entitled[resource] = amount, wanted.copy(), entitled
        return known[2]

    def would_be_entitled(self, branch: Branch, more: Usage) -> bool:
        """Whether the queue would be within its entitlement, if it wanted and got this much more."""
        for resource in self.deciding(more):
            wanted = self._wanted[resource].copy()
            wanted[branch.number] += more[resource]
            entitled = self.division(resource).entitlements(self._divided(resource), wanted)[branch.number]
            if self._used[resource][branch.number] + more[resource] > entitled * (1 + ROUNDING):
                return False
        return True

    def shares(self) -> Floats:
        """The largest ratio of use to entitlement."""
        shares = np.zeros(len(self.branches))
        for resource in self.in_use:
            np.maximum(
                shares, self.used(resource) / np.maximum(self.entitled(resource), ROUNDING), out=shares
            )
        return shares.round(9)

    def ranks(self) -> Ranks:
        """At each level: queues within their entitlement first, then by priority, then by share."""
        if self._ranks is None:
            shares = self.shares()
            keys = np.column_stack((shares >= 1, self._priorities, shares))
            rows = keys[self._paths].reshape(len(shares), -1).tolist()
            self._ranks = Ranks(zip(self.tree.branches, rows, strict=True))
        return self._ranks

    def _divided(self, resource: str) -> float:
        """What the queues have, and what is free. Other schedulers' pods keep theirs."""
        return float(self._used[resource].sum() + self._leaving[resource].sum()) + self.free(resource)


def _is_open(node: Node) -> bool:
    return not node.spec.unschedulable
