"""The jobs that wait, in the order in which they are served."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Protocol

from kubesched import Handle, Pod
from kubesched_plugins._gangs.job_sort import JobKey, JobOrder

_KEY = attrgetter("key")


@dataclass(eq=False)
class Job:
    key: JobKey
    queue: str
    pods: dict[str, Pod] = field(default_factory=dict)
    """The pending ones, by UID."""

    @property
    def pod(self) -> Pod:
        return next(iter(self.pods.values()))

    @property
    def name(self) -> str:
        return f"{'PodGroup' if self.key.marking else 'pod'} {self.key.name}"


class Queues(Protocol):
    """What a plugin that divides jobs among queues says of them."""

    def queue_of(self, pod: Pod) -> str: ...

    def ranks(self) -> Mapping[str, Any]:
        """For any name. The queue with the lowest is served first. After a change it is a new object."""

    def has_quota(self, pods: Sequence[Pod]) -> bool:
        """Whether a job with these pods waits for nodes alone."""


class _OneQueue:
    def queue_of(self, pod: Pod) -> str:
        return ""

    def ranks(self) -> Mapping[str, Any]:
        return {"": 0}

    def has_quota(self, pods: Sequence[Pod]) -> bool:
        return True


class SortedJobs:
    def __init__(self) -> None:
        self.by_queue: dict[str, list[Job]] = {}
        self._members: set[Job] = set()
        self._first: tuple[object, Job] | None = None  # By these ranks.

    def copy(self) -> "SortedJobs":
        clone = SortedJobs()
        clone.by_queue = {queue: jobs.copy() for queue, jobs in self.by_queue.items()}
        clone._members = self._members.copy()
        return clone

    def add(self, job: Job) -> None:
        if job not in self._members:
            self._members.add(job)
            self._first = None
            insort(self.by_queue.setdefault(job.queue, []), job, key=_KEY)

    def discard(self, job: Job) -> None:
        if job in self._members:
            self._members.remove(job)
            self._first = None
            jobs = self.by_queue[job.queue]
            del jobs[jobs.index(job, bisect_left(jobs, job.key, key=_KEY))]
            if not jobs:
                del self.by_queue[job.queue]

    def first(self, queues: Queues) -> Job | None:
        if len(self.by_queue) < 2:
            return next((jobs[0] for jobs in self.by_queue.values()), None)
        ranks = queues.ranks()
        if self._first is None or self._first[0] is not ranks:
            tied = lowest(self.by_queue, ranks)
            self._first = ranks, min([self.by_queue[each][0] for each in tied], key=_KEY)
        return self._first[1]


def lowest(queues: Collection[str], ranks: Mapping[str, Any]) -> list[str]:
    theirs = list(map(ranks.__getitem__, queues))
    best = min(theirs)
    return [queue for queue, rank in zip(queues, theirs, strict=True) if rank == best]


class Line:
    """For `handle.shared`."""

    def __init__(self, handle: Handle) -> None:
        self.queues: Queues = _OneQueue()
        self.listeners: list[Callable[[Job], None]] = []
        """Told of a job that has gained or lost a pod. With no pods, it has left."""
        self.on_new_terms: Callable[[str | None], None] = lambda group: None
        """Call it with a group's key when its spec changes or it is deleted, and with None for a queue."""
        self._order = handle.shared(JobOrder)
        self._sorted = SortedJobs()
        self._jobs: dict[tuple[JobKey, str], Job] = {}
        self._of_pod: dict[str, Job] = {}
        self._unsorted: dict[str, Pod] = {}  # Their groups may not have been listed yet.
        handle.observe_pending(self._changed)

    def use(self, queues: Queues | None) -> None:
        self.queues = queues or _OneQueue()
        self._unsorted |= {uid: job.pods[uid] for uid, job in self._of_pod.items()}

    @property
    def jobs(self) -> SortedJobs:
        self.catch_up()
        return self._sorted

    def job_of(self, pod: Pod) -> Job:
        """It is filed anew if its group has changed. A pod that does not wait gets a job outside the line."""
        self.catch_up()
        if (job := self._of_pod.get(pod.uid)) is None:
            return Job(*self._place(pod), {pod.uid: pod})
        if (job.key, job.queue) != self._place(job.pods[pod.uid]):
            for each in list(job.pods.values()):
                self._file(each)
        return self._of_pod[pod.uid]

    def precedes(self, one: Job, other: Job) -> bool:
        if one.queue == other.queue:
            return one.key < other.key
        ranks = self.queues.ranks()
        return (ranks[one.queue], one.key) < (ranks[other.queue], other.key)

    def ahead_of(self, job: Job) -> Iterator[Job]:
        """Those of its own queue."""
        jobs = self.jobs.by_queue.get(job.queue, [])
        return iter(jobs[: bisect_left(jobs, job.key, key=_KEY)])

    def catch_up(self) -> None:
        while self._unsorted:
            self._file(self._unsorted.popitem()[1])

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and not (old and _same_but_for_status(old, new)):
            self._unsorted[new.uid] = new
        elif old and not new:
            self._unsorted.pop(old.uid, None)
            self._remove(old.uid)

    def _place(self, pod: Pod) -> tuple[JobKey, str]:
        return self._order.key(pod), self.queues.queue_of(pod)

    def _file(self, pod: Pod) -> None:
        self._remove(pod.uid)
        place = self._place(pod)
        if (job := self._jobs.get(place)) is None:
            job = self._jobs[place] = Job(*place)
            self._sorted.add(job)
        job.pods[pod.uid], self._of_pod[pod.uid] = pod, job
        self._tell(job)

    def _remove(self, uid: str) -> None:
        if job := self._of_pod.pop(uid, None):
            del job.pods[uid]
            if not job.pods:
                del self._jobs[job.key, job.queue]
                self._sorted.discard(job)
            self._tell(job)

    def _tell(self, job: Job) -> None:
        for listener in self.listeners:
            listener(job)


def _same_but_for_status(old: Pod, new: Pod) -> bool:
    return (old.spec, old.labels, old.annotations) == (new.spec, new.labels, new.annotations)
