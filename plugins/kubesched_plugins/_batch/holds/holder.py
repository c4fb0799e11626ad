"""Which job holds nodes. It follows from the cluster's objects, so a new leader comes to the same one."""

import copy
import heapq
from collections import deque
from collections.abc import Set
from datetime import datetime
from itertools import count

from kubesched import Handle, Pod, Unit
from kubesched_plugins._batch.holds.ceilings import Ceilings
from kubesched_plugins._batch.holds.hold import Hold
from kubesched_plugins._batch.line import Job, Line, SortedJobs
from kubesched_plugins._batch.preemption.policy import Policies
from kubesched_plugins._batch.shapes import needed_pods

LONE_POD_SECONDS = 300.0
_REVIEW_SECONDS = 300.0
"""How often holds, and the jobs that were passed over, are worked out afresh."""
_PLAIN_REVIEW_SECONDS = 3600.0
"""The same while no job is too large, and the holder has no claims and no rules about other pods."""
_JUDGED_IN_A_CYCLE = 256
_KEPT_HOLDS = 16


class Holder:
    """For `handle.shared`."""

    def __init__(self, handle: Handle) -> None:
        self.handles: dict[object, Handle] = {}
        """Of the profiles that take part, by their plugin."""
        self.line, self._handle, self._ceilings = handle.shared(Line), handle, Ceilings(handle)
        self.job: Job | None = None
        self.hold: Hold | None = None
        self.kept_out: Set[str] = frozenset()
        """The pods of this cycle, if they respect the hold. Placing them cannot move it."""
        self._moved = False  # Pods have come or gone in a way that may move the hold.
        self._candidates = SortedJobs()
        self._later: list[tuple[float, int, Job]] = []  # A heap of those that may be candidates again.
        self._due: dict[Job, float] = {}
        self._too_large: set[Job] = set()
        self._confirmed: deque[Hold] = deque(maxlen=_KEPT_HOLDS)  # Since the last review.
        self._doubted: Job | None = None
        self._is_copy = False
        self._serials, self._reviewed, self._nodes_version = count(), self._now(), 0
        self.line.listeners.append(self._job_changed)
        self.line.on_new_terms = self._terms_changed
        for jobs in self.line.jobs.by_queue.values():
            for job in jobs:
                self._job_changed(job)
        handle.observe(Pod, self._pod_changed)

    def for_this_call(self) -> "Holder":
        """Itself, or for a mere question a copy: when a hold is worked out decides when pods are retried."""
        if not self._handle.only_asking:
            return self
        self.line.catch_up()
        clone = copy.copy(self)
        clone._is_copy, clone.hold = True, copy.copy(self.hold)
        clone._confirmed = deque(map(copy.copy, self._confirmed), _KEPT_HOLDS)
        clone._candidates, clone._too_large = self._candidates.copy(), self._too_large.copy()
        clone._later, clone._due = self._later.copy(), self._due.copy()
        return clone

    def attempted(self, job: Job, unit: Unit) -> None:
        """The job is being tried, so whatever kept it from holding may have changed."""
        if job is self.job and self.hold and self.hold.held and self.hold.held.ready:
            self.job, self.hold, self._doubted = None, None, job  # If it fails even so, it is confirmed anew.
        if job in self._due and (unit.gang or self._due_first(job) <= self._now()):
            self._admit(job)

    async def ahead_of(self, job: Job | None) -> Hold | None:
        """The hold that a job has to respect. With None, whichever there is."""
        self._review()
        for _ in range(_JUDGED_IN_A_CYCLE):
            first = self.first()
            if first is None or (job and not self.line.precedes(first, job)):
                return None
            if await self._holds(first):
                return self.hold
        return None

    def first(self) -> Job | None:
        self.line.catch_up()
        return self._candidates.first(self.line.queues)

    def move(self) -> None:
        if self._moved and self.hold and not self.hold.outdated:
            self._moved = False
            self.hold.move()

    async def _holds(self, job: Job) -> bool:
        handle, pod, has_quota = self._handle, job.pod, self.line.queues.has_quota
        ours = any(each.serves(pod.spec.scheduler_name) for each in self.handles.values())
        pods = self.hold.pods if job is self.job and self.hold else [pod]
        # A nominated pod has its room held already.
        if not ours or handle.placed(pod) or handle.nominated_node(pod) or not has_quota(pods):
            return self._pass_over(job)
        was_ready = bool(job is self.job and self.hold and self.hold.held and self.hold.held.ready)
        if job is self.job and self.hold:
            if self.hold.outdated:
                await self.hold.update()
            else:
                self.move()
        else:
            if (unit := await handle.unit_of(pod)) is None:
                return self._pass_over(job)
            if not has_quota(needed_pods(unit)):
                return self._pass_over(job)
            self._set(job, await self._hold_for(job, unit))
            self._moved = False
        if not (self.hold and self.hold.held):
            self._too_large.add(job)
            return self._pass_over(job)
        if self.hold.held.ready and not (was_ready or self._is_copy):
            handle.activate([pod])  # Else an identical pod may be retried in its place.
        return True

    async def _hold_for(self, job: Job, unit: Unit) -> Hold | None:
        if job is self._doubted:
            self._doubted = None
            self._confirmed.clear()
        if hold := next((each for each in self._confirmed if each.pass_to(unit)), None):
            return hold
        if not await (hold := Hold(self._handle, self._ceilings, unit)).confirm(unit):
            return None
        if hold.is_plain:
            self._confirmed.appendleft(hold)
        return hold

    def _pass_over(self, job: Job) -> bool:
        if job is self.job:
            self._set(None, None)
        self._postpone(job, self._now() + _REVIEW_SECONDS)
        return False

    def _set(self, job: Job | None, hold: Hold | None) -> None:
        if self.job and (job is not self.job or hold is None) and not self._is_copy:
            self._handle.wake("NodeHolds")
            # A preemptor's own reason is the lack of room, even if the hold is what kept it from evicting.
            thwarted = self._handle.shared(Policies).thwarted
            self._handle.activate([thwarted.pop() for _ in range(len(thwarted))])
        self.job, self.hold = job, hold

    def _review(self) -> None:
        now = self._now()
        plain = not self._too_large and (self.hold is None or self.hold.is_plain)
        if now > self._reviewed + (_PLAIN_REVIEW_SECONDS if plain else _REVIEW_SECONDS):
            self._reviewed, self.hold = now, None
            self._confirmed.clear()
            if not self._is_copy:
                self._ceilings.reset()
        elif self._nodes_version != self._ceilings.version:
            for job in list(self._too_large):
                self._admit(job)
        self._nodes_version = self._ceilings.version
        self.line.catch_up()
        while self._later and self._later[0][0] <= now:
            due, _, job = heapq.heappop(self._later)
            if self._due.get(job) == due:
                self._admit(job)

    def _admit(self, job: Job) -> None:
        self._due.pop(job, None)
        self._too_large.discard(job)
        self._candidates.add(job)

    def _postpone(self, job: Job, until: float) -> None:
        self._candidates.discard(job)
        if self._due.get(job) != until:
            self._due[job] = until
            heapq.heappush(self._later, (until, next(self._serials), job))

    def _job_changed(self, job: Job) -> None:
        if job is self.job:
            self._set(job if job.pods else None, None)
        if not job.pods:
            self._candidates.discard(job)
            self._due.pop(job, None)
            self._too_large.discard(job)
        elif (due := self._due_first(job)) > self._now():
            self._postpone(job, due)
        else:
            self._admit(job)

    def _terms_changed(self, group: str | None) -> None:
        if group is None:
            self._confirmed.clear()
        if self.job and self.hold and group in (None, self.job.key.name):
            self._set(self.job, None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None and new and new.uid in self.kept_out:
            return
        self._moved |= not (old and new and old.requests == new.requests)

    def _due_first(self, job: Job) -> float:
        if job.key.marking or not job.key.created:
            return 0
        return datetime.fromisoformat(job.key.created).timestamp() + LONE_POD_SECONDS

    def _now(self) -> float:
        return self._handle.now().timestamp()
