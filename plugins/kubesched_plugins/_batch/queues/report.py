"""The queues as people and programs are told of them: descriptions, metrics and the objects' status."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress

from prometheus_client import Gauge

from kubesched import ApiError, Handle, Pod, QueueInfo
from kubesched.objects import Manifest, Resources
from kubesched_plugins._batch.line import Line
from kubesched_plugins._batch.queues.accounting.tree import Queue
from kubesched_plugins._batch.queues.accounting.usage import judged_part
from kubesched_plugins._batch.queues.state import QueueState
from kubesched_plugins._objections.wording import quantity, some

logger = logging.getLogger(__name__)
_PHASES = ("Pending", "Inqueue", "Running", "Unknown", "Completed")
_MAX_RESOURCES = 64


def describe(state: QueueState, line: Line) -> list[QueueInfo]:
    """Each queue after its parent, and then those that are invalid or missing."""
    shares, tree = state.shares, state.tree
    # Only what some node has, so that made-up resources get no series.
    in_demand = sorted(shares.in_demand, key=lambda each: each not in shares.allocated)[:_MAX_RESOURCES]
    demanded = [each for each in in_demand if each in shares.allocated or shares.free(each)]
    entitled = {each: shares.entitled(each).tolist() for each in demanded}
    allocated = {
        resource: shares.division(resource).with_children(own).tolist()
        for resource, own in [*shares.allocated.items()][:_MAX_RESOURCES]
    }
    waiting = dict.fromkeys(tree.branches, 0)
    for name, jobs in line.jobs.by_queue.items():
        for each in (it.name for it in tree.branches[name].path) if name in tree.branches else [name]:
            waiting[each] = waiting.get(each, 0) + len(jobs)
    valid = [
        QueueInfo(
            name=branch.name,
            parent=branch.path[1].name if branch.path[1:] else "",
            weight=branch.spec.weight,
            priority=branch.spec.priority,
            share=share,
            allocated={
                name: int(each[branch.number]) for name, each in allocated.items() if each[branch.number]
            },
            entitled={
                name: round(each[branch.number], 3) for name, each in entitled.items() if each[branch.number]
            },
            capability=branch.capability,
            deserved=branch.deserved,
            guarantee=branch.guarantee,
            waiting=waiting[branch.name],
            problem="it is closed" if branch.closed else tree.problems.get(branch.name, ""),
        )
        for branch, share in zip(shares.branches, shares.shares().tolist(), strict=True)
    ]
    others = sorted((tree.problems.keys() | waiting.keys()) - tree.branches.keys() - {""})
    absent = state.store.forbidden or "it does not exist"
    return valid + [
        QueueInfo(name=name, waiting=waiting.get(name, 0), problem=tree.problems.get(name, absent))
        for name in others
    ]


def standing(state: QueueState, line: Line, pod: Pod) -> Iterator[str]:
    """For `explain`: the pod's queue, and its job's place in line."""
    job = line.job_of(pod)
    if (branch := state.tree.branches.get(job.queue)) is None:
        return
    shares, number = state.shares, branch.number
    resources = shares.deciding(judged_part(state.ledger.needed_by([pod])[0]))
    used = ", ".join(f"{_amount(each, shares.used(each)[number])} {each}" for each in resources)
    entitled = ", ".join(_amount(each, shares.entitled(each)[number]) for each in resources)
    share = f"Its queue, {branch.name}, has a share of {shares.shares()[number]:.2f}"
    yield f"{share}: it uses {used}, and is entitled to {entitled}."
    ahead, waiting = list(line.ahead_of(job)), len(line.jobs.by_queue.get(job.queue, ()))
    behind = f", behind {some([each.name for each in ahead])}" if ahead else ""
    yield f"It is number {len(ahead) + 1:,} of {max(waiting, len(ahead) + 1):,} in that queue{behind}."
    ranks = state.ranks()
    others = (each for each in line.jobs.by_queue if each in state.tree.branches)
    if first := sorted((each for each in others if ranks[each] < ranks[job.queue]), key=ranks.__getitem__):
        yield f"Queues that are served before it: {some(first)}."
    branches = [each.name for each in branch.path]
    yield from (
        f"Queue {each.name}: {note}."
        for each in state.store
        if each.name in branches
        for note in each.warnings()
    )


def _amount(resource: str, amount: float) -> str:
    return f"{amount:.1f}".removesuffix(".0") if "/" in resource else quantity(resource, round(amount))


class Metrics:
    def __init__(self, handle: Handle) -> None:
        def gauge(name: str, documentation: str, *labels: str) -> Gauge:
            return handle.metric(
                Gauge, f"kubesched_queue_{name}", documentation, labelnames=("queue", *labels)
            )

        self._share = gauge("share", "A queue's largest ratio of use to entitlement.")
        self._waiting = gauge("waiting_jobs", "Groups and lone pods that wait in a queue.")
        self._allocated = gauge("allocated", "What a queue's pods take. CPU is in cores.", "resource")
        self._entitled = gauge(
            "entitled", "What a queue is entitled to at present. CPU is in cores.", "resource"
        )
        self._shown: dict[tuple[Gauge, tuple[str, ...]], float] = {}

    def show(self, queues: list[QueueInfo]) -> None:
        values = {(gauge, labels): value for each in queues for gauge, labels, value in self._series(each)}
        for gauge, labels in self._shown.keys() - values.keys():
            gauge.remove(*labels)
        for (gauge, labels), value in values.items() - self._shown.items():
            gauge.labels(*labels).set(value)
        self._shown = values

    def _series(self, queue: QueueInfo) -> Iterator[tuple[Gauge, tuple[str, ...], float]]:
        yield self._share, (queue.name,), queue.share
        yield self._waiting, (queue.name,), queue.waiting
        for gauge, amounts in ((self._allocated, queue.allocated), (self._entitled, queue.entitled)):
            for resource, amount in amounts.items():
                yield gauge, (queue.name, resource), amount / 1000 if resource == "cpu" else amount


class StatusWriter:
    """One write at a time, and a pause after each round, which leaves the rate limit to the bindings."""

    _PAUSE_SECONDS, _COMPLAINT_SECONDS = 2.0, 60.0

    def __init__(self, handle: Handle, state: QueueState) -> None:
        self._handle, self._state = handle, state
        self._latest: Mapping[str, QueueInfo] = {}
        self._due, self._next_complaint = asyncio.Event(), 0.0

    def show(self, queues: list[QueueInfo]) -> None:
        self._latest = {each.name: each for each in queues}
        self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            for name in list(self._latest):
                queue, info = self._state.store.get(name), self._latest.get(name)
                if queue and info and (status := self._changes(queue, info)):
                    await self._write(queue, status)
            await asyncio.sleep(self._PAUSE_SECONDS)

    def _changes(self, queue: Queue, info: QueueInfo) -> Manifest:
        before, phases = queue.status, self._state.groups.phases
        counts = {phase.lower(): phases[queue.name, phase] for phase in _PHASES}
        status: Manifest = {name: count for name, count in counts.items() if getattr(before, name) != count}
        if not before.state:
            status["state"] = "Open"
        with suppress(ValueError):  # What cannot be read is replaced.
            if {
                name: each for name, each in Resources.parse(before.allocated).items() if each
            } == info.allocated:
                return status
        allocated = {
            name: f"{each}m" if name == "cpu" else str(each) for name, each in info.allocated.items()
        }
        return status | {"allocated": dict.fromkeys(before.allocated) | allocated}

    async def _write(self, queue: Queue, status: Manifest) -> None:
        try:
            self._state.store.assume(
                await self._handle.api.patch(queue, {"status": status}, subresource="status")
            )
        except ApiError as error:
            if error.status in (404, 412):  # It is gone, or the Lease is.
                return
            self._due.set()
            if (now := self._handle.now().timestamp()) >= self._next_complaint:
                self._next_complaint = now + self._COMPLAINT_SECONDS
                logger.warning("Cannot write the status of Queue %s: %s", queue.name, error)
