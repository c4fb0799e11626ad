"""Trying out placements and evictions from within a plugin."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from kubesched.framework._demand import Demand
from kubesched.framework._gang import Gang
from kubesched.framework._nodes import BoolArray, Nodes
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod


class Unit(Protocol):
    """What is scheduled as one: a pod, or a gang's pending members. It is valid for one scheduling cycle."""

    @property
    def pods(self) -> Sequence[Pod]:
        """With their group's priority, if it has one."""

    @property
    def gang(self) -> Gang | None:
        """Also for a member that is scheduled alone, because its gang's minimum is bound."""

    @property
    def needed(self) -> int:
        """How many of the pods must find a node."""

    def demands(self, pod: Pod) -> Sequence[Demand]: ...

    def domains(self, nodes: Nodes) -> Sequence[BoolArray]:
        """The sets of nodes in one of which it must stay: those of a required topology, or just all nodes."""

    def may_fit(self, nodes: Nodes) -> bool:
        """A cheap bound, from the pods' demands. If it is False, the unit cannot be placed on this view."""


class Transaction(Protocol):
    """Tentative changes, which every plugin's hooks see until it ends. Then all of them are undone."""

    @property
    def nodes(self) -> Nodes:
        """Every node, with the changes so far. Ask again after a change."""

    async def place(
        self, unit: Unit, within: BoolArray | None = None, *, thorough: bool = True
    ) -> Mapping[str, str] | None:
        """Place enough of the unit's pods, without preemption, and give their nodes by UID.

        None, with nothing changed, if they do not fit. Unless `thorough`, it does not backtrack.
        """

    async def place_on(self, pod: Pod, node_name: str) -> bool:
        """Place one pending pod on this node. False, with nothing changed, if it does not fit there."""

    async def verdicts(self, pod: Pod) -> Verdicts:
        """Each node's verdict on a pending pod."""

    def evict(self, pod: Pod) -> None: ...

    def checkpoint(self) -> int:
        """They count up, so a long rollback can be made in steps, through any numbers in between."""

    def rollback(self, checkpoint: int) -> None:
        """Undo the changes that were made since."""
