"""Which nodes a pod fits, and why not the others."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray, NodeInfo
from kubesched.framework._status import Code, Status


class Rejection(NamedTuple):
    """Nodes that a column filter turns down for one reason.

    A node keeps the first status that it gets, unless a later one from the same plugin is `cumulative`.

    For nodes that are too costly to judge all at once, `status` may be an `async def check(node)` that gives
    a Status or None. Like `filter`, it is asked about a node only if the search gets that far.
    """

    mask: BoolArray
    status: Status | Callable[[NodeInfo], Awaitable[Status | None]]
    cumulative: bool = False


Rejections: TypeAlias = Iterable[Rejection]


class Verdicts:
    """A status for each node of a view. Nodes share statuses, so no text is built per node."""

    __slots__ = ("_index", "_numbers", "_statuses")

    def __init__(self, size: int) -> None:
        self._index: IntArray = np.zeros(size, np.int64)
        self._statuses = [Status.success()]
        self._numbers: dict[Status, int] = {}

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, position: int) -> Status:
        return self._statuses[int(self._index[position])]

    @property
    def feasible(self) -> BoolArray:
        feasible: BoolArray = self._index == 0
        return feasible

    @property
    def resolvable(self) -> BoolArray:
        """The nodes that were rejected for something that removing pods might cure."""
        return np.array([status.code is Code.UNSCHEDULABLE for status in self._statuses])[self._index]

    def reject(self, where: BoolArray, status: Status) -> None:
        """Give the status to those of the marked nodes that have none yet."""
        if self._rejects_any:
            where = where & self.feasible
        np.putmask(self._index, where, self._number(status))

    def adopt(self, positions: IntArray, other: Verdicts) -> None:
        """Copy in `other`, the verdicts on the nodes at these positions."""
        numbers = np.array([0, *map(self._number, other._statuses[1:])])
        self._index[positions] = numbers[other._index]

    def counts(self) -> dict[Status, int]:
        """How many nodes were rejected with each status."""
        tally = np.bincount(self._index, minlength=len(self._statuses)).tolist()
        return {status: count for status, count in zip(self._statuses[1:], tally[1:], strict=True) if count}

    def message(self) -> str:
        """The summary in kube-scheduler's words, for when no node fits."""
        reasons: dict[str, int] = {}
        for status, count in self.counts().items():
            for reason in status.reasons:
                reasons[reason] = reasons.get(reason, 0) + count
        return unavailable(len(self), ", ".join(sorted(f"{n} {reason}" for reason, n in reasons.items())))

    @property
    def _rejects_any(self) -> bool:
        return len(self._statuses) > 1

    def _number(self, status: Status) -> int:
        number = self._numbers.get(status)
        if number is None:
            number = self._numbers[status] = len(self._statuses)
            self._statuses.append(status)
        return number

    def _rejected_by(self, plugin: str) -> BoolArray:
        return np.array([status.plugin == plugin for status in self._statuses])[self._index]

    def _set(self, position: int, status: Status) -> None:
        self._index[position] = self._number(status)

    def _set_each(self, positions: IntArray, statuses: Sequence[Status | None], which: IntArray) -> IntArray:
        """Give each position `statuses[which]`, except where that is None. Returns those positions."""
        numbers = np.array([self._number(each) if each else 0 for each in statuses], np.int64)[which]
        rejected = numbers > 0
        self._index[positions[rejected]] = numbers[rejected]
        passed: IntArray = positions[~rejected]
        return passed

    def _accumulate(self, where: BoolArray, status: Status) -> None:
        """Like `reject`, but nodes that the same plugin already rejected gain the reasons."""
        for number, earlier in enumerate(self._statuses[:]):
            if earlier.plugin != status.plugin or earlier.reasons[-1:] == status.reasons[-1:]:
                continue
            both = where & (self._index == number)
            if both.any():
                code = status.code if earlier.code is Code.UNSCHEDULABLE else earlier.code
                self._index[both] = self._number(
                    Status(code, earlier.reasons + status.reasons, status.plugin)
                )
        self.reject(where, status)


def unavailable(nodes: int, why: str) -> str:
    return f"0/{nodes} nodes are available:" + (f" {why}." if why else "")
