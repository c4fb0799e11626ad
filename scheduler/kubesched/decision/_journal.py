"""A bounded record of recent decisions, as they were made."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from operator import attrgetter
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from kubesched.decision._decide import Decision, Failure
from kubesched.framework._nodes import IntArray
from kubesched.objects import Pod

KEPT = 1000
RUNNERS_UP = 3
MAX_MESSAGE = 2048
MAX_VICTIMS = 32
_TAKEN = -(1 << 63)

Result: TypeAlias = Literal[
    "binding", "bound", "unschedulable", "error", "abandoned", "feasible", "infeasible", "skipped"
]
"""The last three are a dry run's verdicts on another scheduler's choice."""


class Ranking(NamedTuple):
    """The chosen node, if it was scored, and after it the best of the others."""

    names: Sequence[str]
    plugins: Sequence[str]
    scores: IntArray
    """Weighted: a row for each plugin, and a column for each node."""

    @staticmethod
    def of(decision: Decision) -> "Ranking":
        nodes, feasible, totals = decision.nodes, decision.feasible, decision.totals.copy()
        places = (feasible == nodes.position(decision.node or "")).nonzero()[0].tolist()
        for place in places:
            totals[place] = _TAKEN
        for _ in range(min(RUNNERS_UP, len(totals) - len(places))):  # Far cheaper than sorting.
            places.append(place := totals.argmax())
            totals[place] = _TAKEN
        columns = np.array(places)
        names = [nodes[row].name for row in feasible[columns].tolist()]
        return Ranking(
            names, tuple(decision.scores), np.array([each[columns] for each in decision.scores.values()])
        )

    def totals(self) -> list[int]:
        totals: list[int] = self.scores.sum(axis=0).tolist()
        return totals


@dataclass(slots=True, eq=False)
class AttemptRecord:
    """One attempt. It keeps no object of the cluster alive."""

    pod: str
    uid: str
    profile: str
    node: str | None = None
    nodes: int = 0
    examined: int = 0
    feasible: int = 0
    ranking: Ranking | None = None
    rank: int = 0
    """In a dry run: the rank of `node` among all feasible nodes."""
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
    def of(cls, decision: Decision, gang: str = "") -> Self:
        pod, nodes, feasible = decision.pod, decision.nodes, decision.feasible
        self = cls(
            pod.key, pod.uid, decision.profile.name, decision.node,
            len(nodes), decision.examined, len(feasible), gang=gang,
        )  # fmt: skip
        if decision.scores and decision.node:
            self.ranking = Ranking.of(decision)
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
    """Placements and other results have separate buffers, so that neither can push the other out."""

    def __init__(self) -> None:
        self._placed: deque[AttemptRecord] = deque(maxlen=KEPT)
        self._others: deque[AttemptRecord] = deque(maxlen=KEPT)
        self._numbers = count(1)

    def add(self, record: AttemptRecord) -> AttemptRecord:
        record.number = next(self._numbers)
        placed = record.node and record.result in ("binding", "feasible", "skipped")
        (self._placed if placed else self._others).append(record)
        return record

    def newest_first(self, per_kind: int = KEPT) -> list[AttemptRecord]:
        latest = [each for kind in (self._placed, self._others) for each in islice(reversed(kind), per_kind)]
        return sorted(latest, key=attrgetter("number"), reverse=True)

    def interrupt(self) -> None:
        for record in self._placed:
            if record.result == "binding":
                record.end("abandoned", "the scheduler stopped, or lost its Lease")
