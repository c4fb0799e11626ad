"""Retrying jobs that may reclaim. A job can become entitled through a change that wakes no pod."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from kubesched import Handle, Pod
from kubesched_plugins._batch.line import Job, Line
from kubesched_plugins._batch.queues.accounting.tree import Branch
from kubesched_plugins._batch.queues.reclaim import Balance
from kubesched_plugins._batch.queues.state import QueueState
from kubesched_plugins._gangs.members import GroupKey

_PAUSE_SECONDS = 8.0
"""Between two retries of one job."""
_PROMPTED_AMONG = 20
"""How many of a queue's first jobs are looked at."""


class _Prompt(NamedTuple):
    """A job's last retry."""

    time: float
    balance: object
    """How far each queue was above its entitlement, and how many levels up the job could claim."""


class Prompts:
    def __init__(self, handle: Handle, state: QueueState) -> None:
        self._handle, self._state, self._line = handle, state, handle.shared(Line)
        self._last: dict[Job, _Prompt] = {}

    def clear(self) -> None:
        self._last.clear()

    def retry_claimants(self) -> None:
        """In each queue, the first that has not been tried with the present balance. The others follow."""
        state, now, prompts = self._state, asyncio.get_running_loop().time(), dict[Job, _Prompt]()
        balance = Balance(self._handle, state)
        above = {each: balance.above(each).clip(0) for each in state.shares.in_use}
        excess = {resource: each.tobytes() for resource, each in above.items() if each.any()}
        for queue, jobs in self._line.jobs.by_queue.items() if excess else ():
            branch, prompted = state.tree.branches.get(queue), False
            for job, levels in self._claimants(branch, jobs, balance) if branch else ():
                if last := self._last.get(job):
                    prompts[job] = last
                    if last.balance == (excess, levels):
                        continue
                if prompted or (last and now < last.time + _PAUSE_SECONDS):
                    state.changed.set()  # So that a later round does it.
                else:
                    prompts[job], prompted = _Prompt(now, (excess, levels)), True
                    self._handle.activate([job.pod])
        self._last = prompts

    def _claimants(self, branch: Branch, jobs: list[Job], balance: Balance) -> Iterator[tuple[Job, int]]:
        """Those that stay within the entitlement, and up to how many levels. Of alike jobs, the first."""
        handle, levels, seen = self._handle, dict[object, int](), list[object]()
        for job in islice(jobs, _PROMPTED_AMONG):
            if (entry := self._state.ledger.entries.get(job.pod.uid)) is None:
                continue
            needed = min(self._needed(entry.group), len(job.pods))
            if (size := (needed, *entry.judged.items())) not in levels:
                levels[size] = len(balance.within(branch, islice(job.pods.values(), needed)))
            if not levels[size] or handle.nominated_node(job.pod) or handle.placed(job.pod):
                continue
            group = self._state.groups.get(entry.group) if entry.group else None
            if (shape := (size, group and group.spec, _shape(job.pod))) not in seen:
                seen.append(shape)
                yield job, levels[size]

    def _needed(self, key: GroupKey | None) -> int:
        """Once a gang has its minimum, further members are tried one by one."""
        if not (key and (group := self._state.groups.get(key))):
            return 1
        members = self._state.groups.index.members.get(key)
        return max(group.spec.min_member - (members.placed.total() if members else 0), 1)


def _shape(pod: Pod) -> object:
    """Without the names of volumes, since each pod's token volume has its own."""
    return replace(pod.spec, volumes=tuple(replace(each, name="") for each in pod.spec.volumes))
