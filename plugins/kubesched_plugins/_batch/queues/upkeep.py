"""The leader's background work: admitting groups, prompting claims, and reporting."""

import asyncio
import logging
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from kubesched import Handle
from kubesched_plugins._batch.line import Job, Line
from kubesched_plugins._batch.queues.accounting.limits import Request
from kubesched_plugins._batch.queues.accounting.tree import Branch, Tree
from kubesched_plugins._batch.queues.accounting.usage import Usage, summed
from kubesched_plugins._batch.queues.groups import key_of
from kubesched_plugins._batch.queues.reclaim import Balance
from kubesched_plugins._batch.queues.report import Metrics, StatusWriter, describe
from kubesched_plugins._batch.queues.state import QueueState
from kubesched_plugins._gangs.job_sort import JobOrder
from kubesched_plugins._gangs.members import GroupKey
from kubesched_plugins._gangs.readers.volcano_phase import Admission, PodGroup
from kubesched_plugins._shared.pacing import Pacer

logger = logging.getLogger(__name__)
_PAUSE_SECONDS, _PROMPT_SECONDS = 1.0, 8.0
_PROMPTED_AMONG = 20
"""How many of a queue's first jobs are looked at for one that may claim."""


class _Prompt(NamedTuple):
    """The last time that a queue's job was retried, in case it could reclaim."""

    job: Job
    time: float
    excess: Mapping[str, bytes]
    """By resource, how far each queue was above its entitlement."""


class Upkeep:
    def __init__(self, handle: Handle, state: QueueState, metrics: Metrics) -> None:
        self._handle, self._state, self._metrics = handle, state, metrics
        self._line, self._admission = handle.shared(Line), handle.shared(Admission)
        self._writer = StatusWriter(handle, state)
        self._tree: Tree | None = None
        self._prompts: dict[str, _Prompt] = {}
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
            self._prompt_claims()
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

    def _prompt_claims(self) -> None:
        """A job may become entitled through a change that frees no room, and so wakes no pod."""
        state, now, prompts = self._state, asyncio.get_running_loop().time(), dict[str, _Prompt]()
        balance, resources = Balance(self._handle, state), state.shares.in_use if self._tree else ()
        above = {each: balance.above(each).clip(0) for each in resources}
        excess = {resource: each.tobytes() for resource, each in above.items() if each.any()}
        for queue, jobs in self._line.jobs.by_queue.items() if excess else ():
            branch, last = state.tree.branches.get(queue), self._prompts.get(queue)
            if not (branch and (job := self._claimant(branch, jobs, balance))):
                continue
            if last and last.job is job and (last.excess == excess or now < last.time + _PROMPT_SECONDS):
                prompts[queue] = last
                if last.excess != excess:
                    state.changed.set()  # So that a later round does it.
            else:
                prompts[queue] = _Prompt(job, now, excess)
                self._handle.activate([job.pod])
        self._prompts = prompts

    def _claimant(self, branch: Branch, jobs: list[Job], balance: Balance) -> Job | None:
        handle, groups, seen = self._handle, self._state.groups, set[object]()
        for job in islice(jobs, _PROMPTED_AMONG):
            entry = self._state.ledger.entries.get(job.pod.uid)
            if entry is None:
                continue
            group = groups.get(entry.group) if entry.group else None
            needed = max(group.spec.min_member if group else 1, 1)
            size = needed, *entry.judged.items()
            if size in seen or handle.nominated_node(job.pod) or handle.placed(job.pod):
                continue
            seen.add(size)
            if balance.within(branch, islice(job.pods.values(), needed)):
                return job
        return None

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
