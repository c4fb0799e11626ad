"""The transaction that a plugin gets from its Handle."""

from collections.abc import Mapping

from kubesched.decision._decide import Within
from kubesched.decision._transaction import Transaction
from kubesched.decision.gangs._search import GangSearch
from kubesched.decision.gangs._unit import SchedulingUnit
from kubesched.framework._nodes import BoolArray, Nodes
from kubesched.framework._status import Status
from kubesched.framework._transaction import Unit
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod
from kubesched.runtime._hook import AttemptError
from kubesched.state.queue._pending import ANY_PLUGIN

_NOT_TRIED = Status.unresolvable("node(s) were not tried")._from(ANY_PLUGIN)


class PluginTransaction:
    """Implements the public `Transaction`."""

    def __init__(self, transaction: Transaction) -> None:
        self._opened = transaction

    @property
    def nodes(self) -> Nodes:
        return self._transaction.nodes

    async def place(
        self, unit: Unit, within: BoolArray | None = None, *, thorough: bool = True
    ) -> Mapping[str, str] | None:
        if not isinstance(unit, SchedulingUnit):
            raise TypeError("place takes a Unit, from handle.unit_of or post_filter_gang")
        transaction, before = self._transaction, self.checkpoint()
        search = GangSearch(transaction, unit, None if within is None else Within(within, _NOT_TRIED))
        arrangement = await search.run(thorough=thorough, explained=False)
        if search.enough(arrangement):
            return {uid: each.node for uid, each in arrangement.placed.items() if each.node}
        transaction.rollback(before)
        return None

    async def place_on(self, pod: Pod, node_name: str) -> bool:
        transaction = self._transaction
        profile = transaction.decider.router.named_or_first(pod.spec.scheduler_name)
        only = Within(transaction.nodes.named([node_name]), _NOT_TRIED)
        decision = await transaction.place(profile, pod, first_choice=node_name, within=only)
        if decision.failure and not decision.failure.rejected_by:
            raise AttemptError(decision.failure.message)
        return decision.node is not None

    async def verdicts(self, pod: Pod) -> Verdicts:
        profile = self._transaction.decider.router.named_or_first(pod.spec.scheduler_name)
        decision = await self._transaction.decide(profile, pod, exhaustive=True)
        if decision.failure and not decision.failure.rejected_by:
            raise AttemptError(decision.failure.message)
        return decision.verdicts

    def evict(self, pod: Pod) -> None:
        self._transaction.evict(pod)

    def checkpoint(self) -> int:
        return self._transaction.checkpoint()

    def rollback(self, checkpoint: int) -> None:
        self._transaction.rollback(max(checkpoint, self._opened.began))

    @property
    def _transaction(self) -> Transaction:
        if self._opened.ended or not self._opened.decider.cache.undo.recording:
            raise RuntimeError("the transaction has ended")
        return self._opened
