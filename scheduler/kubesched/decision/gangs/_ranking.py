"""Letting one member's scores stand for the next few, in a gang too large to score each."""

from collections.abc import Mapping

import numpy as np

from kubesched.decision._decide import Decision
from kubesched.decision.gangs._bounds import Shape
from kubesched.framework._nodes import IntArray

LARGE, MAX_SHAPES = 256, 16
_REUSES = 15


class Ranking:
    """It only suggests a node. Every filter still judges each member there."""

    def __init__(self, slots: Mapping[Shape, IntArray]) -> None:
        """`slots` is how many members of each shape each node has room for at the start."""
        self._slots = slots
        self._shape: Shape | None = None
        self._next: list[str] = []
        self._taken: dict[str, int] = {}
        self._last = ""
        self._packs: bool | None = None  # Whether the scores favour the node that has just got a member.

    def suggestion(self, shape: Shape) -> str | None:
        return self._next.pop() if self._next and shape is self._shape else None

    def note(self, decision: Decision, shape: Shape) -> None:
        """Of a member that has been placed."""
        assert decision.node
        self._taken[decision.node] = self._taken.get(decision.node, 0) + 1
        if len(decision.totals):
            self._learn(decision)
            self._shape, self._next = shape, self._following(decision, self._slots[shape])[::-1]
        self._last = decision.node

    def _learn(self, decision: Decision) -> None:
        last = decision.totals[decision.feasible == decision.nodes.position(self._last)]
        if len(last):
            self._packs = bool(last[0] == decision.totals.max())

    def _following(self, decision: Decision, slots: IntArray) -> list[str]:
        """The nodes for the next members: each filled in turn if the scores pack, or else one on each."""
        nodes, following = decision.nodes, list[str]()
        best = decision.feasible[np.argsort(-decision.totals, kind="stable")[: _REUSES + 1]]
        for position in dict.fromkeys([nodes.position(decision.node or "") or 0, *best.tolist()]):
            name = nodes[position].name
            left = min(slots.item(position) - self._taken.get(name, 0), _REUSES)
            if left > 0 and self._packs is None and name == decision.node:
                return []  # The next member's scores will tell.
            following += [name] * (left if self._packs else min(left, name != decision.node))
        return following[:_REUSES]
