"""NodeLabel: require or prefer nodes that have, or lack, certain labels, whatever their values."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import model_validator

from kubesched import (
    MAX_SCORE,
    Change,
    CycleState,
    IntArray,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    WakeOn,
)
from kubesched.objects import Requirement, Selector

_MISLABELLED = Status.unresolvable("node(s) didn't have the requested labels")


class NodeLabel(Plugin):
    class Args(Settings):
        present_labels: list[str] = []
        absent_labels: list[str] = []
        present_labels_preference: list[str] = []
        absent_labels_preference: list[str] = []

        @model_validator(mode="after")
        def _consistent(self) -> Self:
            for present, absent, suffix in (
                (self.present_labels, self.absent_labels, ""),
                (self.present_labels_preference, self.absent_labels_preference, "Preference"),
            ):
                if both := sorted(set(present) & set(absent)):
                    raise ValueError(f"{both[0]} is in both presentLabels{suffix} and absentLabels{suffix}")
            return self

    args: Args

    def setup(self) -> None:
        args = self.args
        self._required = Selector(_requirements(args.present_labels, args.absent_labels))
        preferred = _requirements(args.present_labels_preference, args.absent_labels_preference)
        self._preferred = [Selector((each,)) for each in preferred]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        return [Rejection(~nodes.matches(self._required), _MISLABELLED)]

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        met = np.zeros(len(nodes), np.int64)
        for preference in self._preferred:
            met += nodes.matches(preference)
        return MAX_SCORE * met // max(len(self._preferred), 1)

    def wake_on(self) -> Iterable[WakeOn]:
        return [
            WakeOn(Node, Change.ADD | Change.LABELS, lambda _, old, new: self._required.matches(new.labels))
        ]


def _requirements(present: list[str], absent: list[str]) -> tuple[Requirement, ...]:
    return (
        *(Requirement(key, "Exists") for key in present),
        *(Requirement(key, "DoesNotExist") for key in absent),
    )
