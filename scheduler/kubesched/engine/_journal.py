"""A bounded record of recent decisions, as they were made."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from operator import attrgetter
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from kubesched.engine._decision import Decision, Failure
from kubesched.framework._nodes import IntArray
from kubesched.objects import Pod
from kubesched.state._cache import Cache
from kubesched.state._node_entry import NO_ROW

KEPT = 1000
RUNNERS_UP = 3
MAX_MESSAGE = 2048
MAX_VICTIMS = 32
MAX_BYTES = 8 << 20
_CUTS_AT_ONCE, _CUTS_A_SECOND = 100, 20

Result: TypeAlias = Literal[
    "binding", "bound", "unschedulable", "error", "abandoned", "feasible", "infeasible", "skipped"
]
"""The last three are a dry run's verdicts on another scheduler's choice."""


class Scores(NamedTuple):
    """A decision's own arrays, with the names that their rows had at the time."""

    chosen: int
    names: Sequence[str]
    rows: IntArray
    by_plugin: Mapping[str, IntArray]
    """Weighted, in the order of `rows`."""

    def totals(self) -> IntArray:
        return sum(self.by_plugin.values(), np.zeros(len(self.rows), np.int64))

    def rank(self) -> int:
        """One more than the number of nodes that scored higher than the chosen one."""
        totals = self.totals()
        return 1 + int((totals > totals[self.rows == self.chosen].max(initial=0)).sum())

    def best(self) -> "Scores":
        """Only the chosen node, if it was scored, and after it the best of the others in their order."""
        totals = self.totals()
        scored = np.flatnonzero(self.rows == self.chosen).tolist()
        places = [*scored]
        for _ in range(min(RUNNERS_UP, len(totals) - len(places))):  # Far cheaper than sorting.
            totals[places] = np.iinfo(np.int64).min
            places.append(int(totals.argmax()))
        names = [self.names[row] for row in self.rows[places].tolist()]
        by_plugin = {plugin: scores[places] for plugin, scores in self.by_plugin.items()}
        return Scores(0 if scored else NO_ROW, names, np.arange(len(places)), by_plugin)


@dataclass(slots=True, eq=False)
class Record:
    """One attempt. It keeps no object of the cluster alive."""

    pod: str
    uid: str
    profile: str
    node: str | None = None
    nodes: int = 0
    examined: int = 0
    feasible: int = 0
    scores: Scores | None = None
    rank: int = 0
    """In a dry run: that of `node`, among all feasible nodes."""
    gang: str = ""
    result: Result = "binding"
    message: str = ""
    rejected_by: frozenset[str] = frozenset()
    nominated_node: str | None = None
    victims: Sequence[str] = ()
    victim_count: int = 0
    time: float = field(default_factory=time.time)
    number: int = 0

    @classmethod
    def of(cls, decision: Decision, cache: Cache) -> Self:
        pod, nodes, feasible = decision.pod, decision.nodes, decision.feasible
        self = cls(
            pod.key, pod.uid, decision.profile.name, decision.node,
            len(nodes), decision.examined, len(feasible),
        )  # fmt: skip
        if decision.scores and decision.node and (chosen := cache.node(decision.node)):
            self.scores = Scores(chosen.row, cache.node_table.names, feasible, decision.scores)
        elif decision.node and not len(feasible):  # Its nominated node was tried first, and fitted.
            self.examined = self.feasible = 1
        return self

    def failed(self, failure: Failure) -> None:
        self.end("unschedulable" if failure.rejected_by else "error", failure.message)
        self.rejected_by = failure.rejected_by
        self.nominated_node = failure.nominated_node or self.nominated_node

    def end(self, result: Result, message: str) -> None:
        self.result = result
        self.message = message if len(message) <= MAX_MESSAGE else message[: MAX_MESSAGE - 3] + "..."

    def preempts(self, victims: Sequence[Pod]) -> None:
        self.victims, self.victim_count = [each.key for each in victims[:MAX_VICTIMS]], len(victims)


class Journal:
    """Placements and the rest are kept apart, so that a flood of either leaves the other to be read.

    Finding a decision's best nodes costs several times as much as recording it. So the latest records keep
    the scores of all nodes, up to `MAX_BYTES`, and are cut down only as they are displaced. In a long burst
    there is no time even for that, and most of the displaced records lose their scores.
    """

    def __init__(self) -> None:
        self._placed: deque[Record] = deque(maxlen=KEPT)
        self._others: deque[Record] = deque(maxlen=KEPT)
        self._numbers = count(1)
        self._uncut: deque[tuple[Record, int]] = deque()
        self._bytes = 0
        self._names: Sequence[str] = ()
        self._cuts_paid_until = 0.0

    def add(self, record: Record) -> Record:
        record.number = next(self._numbers)
        placed = record.node and record.result in ("binding", "feasible", "skipped")
        (self._placed if placed else self._others).append(record)
        if record.scores:
            self._count_in(record, record.scores)
        return record

    def newest_first(self, of_each_sort: int = KEPT) -> list[Record]:
        latest = [
            each for sort in (self._placed, self._others) for each in islice(reversed(sort), of_each_sort)
        ]
        return sorted(latest, key=attrgetter("number"), reverse=True)

    def interrupt(self) -> None:
        for record in self._placed:
            if record.result == "binding":
                record.end("abandoned", "the scheduler stopped, or lost its Lease")

    def _count_in(self, record: Record, scores: Scores) -> None:
        size = scores.rows.nbytes * (len(scores.by_plugin) + 1)
        if scores.names is not self._names:  # Records share this list until a node is deleted.
            size, self._names = size + 8 * len(scores.names), scores.names
        self._uncut.append((record, size))
        self._bytes += size
        while self._bytes > MAX_BYTES or len(self._uncut) > KEPT:
            oldest, size = self._uncut.popleft()
            self._bytes -= size
            if oldest.scores and self._cuts_paid_until - record.time < _CUTS_AT_ONCE / _CUTS_A_SECOND:
                oldest.scores = oldest.scores.best()
                self._cuts_paid_until = max(self._cuts_paid_until, record.time) + 1 / _CUTS_A_SECOND
            else:
                oldest.scores = None
