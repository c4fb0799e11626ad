"""The leader's background work: admitting groups, prompting claims, and reporting."""

import asyncio
import logging

from kubesched import Handle
from kubesched_plugins._batch.line import Line
from kubesched_plugins._batch.queues.accounting.limits import Request
from kubesched_plugins._batch.queues.accounting.tree import Branch, Tree
from kubesched_plugins._batch.queues.accounting.usage import Usage, summed
from kubesched_plugins._batch.queues.groups import key_of
from kubesched_plugins._batch.queues.prompts import Prompts
from kubesched_plugins._batch.queues.report import Metrics, StatusWriter, describe
from kubesched_plugins._batch.queues.state import QueueState
from kubesched_plugins._gangs.job_sort import JobOrder
from kubesched_plugins._gangs.members import GroupKey
from kubesched_plugins._gangs.readers.volcano_phase import Admission, PodGroup
from kubesched_plugins._shared.pacing import Pacer

logger = logging.getLogger(__name__)
_PAUSE_SECONDS = 1.0


class Upkeep:
    def __init__(self, handle: Handle, state: QueueState, metrics: Metrics) -> None:
        self._handle, self._state, self._metrics = handle, state, metrics
        self._line, self._admission = handle.shared(Line), handle.shared(Admission)
        self._writer = StatusWriter(handle, state)
        self._tree: Tree | None = None
        self._prompts = Prompts(handle, state)
        self._told: set[tuple[str, str]] = set()
        self._refused: dict[GroupKey, str] = {}

    async def run(self) -> None:
        self._state.changed.set()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._writer.run())
                while True:
                    await self._state.changed.wait()
                    await self._round()
                    await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._state.groups.forget_unwritten()
            self._metrics.show([])

    async def _round(self) -> None:
        state = self._state
        if not (len(state.store) or state.groups.waiting or self._tree):
            state.changed.clear()
            return
        async with self._handle.between_cycles():
            await self._admit_groups()
            state.changed.clear()
            if self._tree is not state.tree:
                self._prompts.clear()
                self._tell_of_problems()
            self._tree = state.tree if len(state.store) else None
            if self._tree:
                self._prompts.retry_claimants()
            queues = describe(state, self._line) if self._tree else []
        self._metrics.show([each for each in queues if each.name in state.tree.branches])
        if self._admission.replaces_volcano:
            self._writer.show(queues)

    async def _admit_groups(self) -> None:
        """In order within each queue. A group that does not fit is passed over."""
        state, groups, pace, refused = self._state, self._state.groups, Pacer(), dict[GroupKey, str]()
        for queue in sorted(groups.waiting, key=state.ranks().__getitem__):
            waiting = filter(None, map(groups.get, groups.waiting[queue]))
            verdicts: dict[object, str] = {}  # Groups that ask alike fare alike, until one is admitted.
            for group in sorted(filter(self._is_ours, waiting), key=groups.order):
                await pace()
                asks = groups.order(group).negated_priority, *group.spec.min_resources.items()
                if why := verdicts.get(asks) or self._refusal(group, state.effective(queue)):
                    verdicts[asks] = refused[key_of(group)] = why
                    if self._refused.get(key_of(group)) != why:
                        self._handle.record_event(group, "WaitingForQueue", f"PodGroup {group.key}: {why}")
                else:
                    groups.admit(key_of(group))
        self._refused = refused

    def _is_ours(self, group: PodGroup) -> bool:
        members = self._state.groups.index.members.get(key_of(group))
        return (
            any(map(self._state.serves, members.scheduler_names))
            if members
            else self._admission.replaces_volcano
        )

    def _refusal(self, group: PodGroup, queue: str) -> str:
        """Room in the cluster is not asked for: an autoscaler adds nodes only for pods that exist."""
        state, key = self._state, key_of(group)
        if isinstance(branch := state.branch(queue), str):
            return branch
        request = Request(branch, state.groups.unfilled(key), state.groups.order(group), key)
        if not (excess := state.limits.excess(request)):
            return ""
        if excess.branch is not branch and state.limits.may_claim(request):
            return ""  # Its pods will reclaim an ancestor's capability from the queues that borrow it.
        evictable = self._of_lower_priority(branch, -request.order.negated_priority)
        return str(excess) if not evictable or state.limits.excess(request, evictable) else ""

    def _of_lower_priority(self, branch: Branch, priority: int) -> Usage:
        """What a group's pods could preempt in their own queue, once they exist."""
        order, state = self._handle.shared(JobOrder), self._state
        accounts = (each for each in state.ledger.accounts.values() if state.shares.branch_of(each) is branch)
        placed = (entry for each in accounts for entry in each.placed.values())
        return summed(each.usage for each in placed if -order.key(each.pod).negated_priority < priority)

    def _tell_of_problems(self) -> None:
        told, self._told = self._told, set()
        for queue in self._state.store:
            problem = self._state.tree.problems.get(queue.name)
            notes = [("InvalidQueue", problem)] if problem else []
            for reason, note in (*notes, *(("FieldIgnored", each) for each in queue.warnings())):
                self._told.add((queue.uid, note))
                if (queue.uid, note) not in told:
                    logger.warning("Queue %s: %s", queue.name, note)
                    self._handle.record_event(queue, reason, f"Queue {queue.name}: {note}", warning=True)
