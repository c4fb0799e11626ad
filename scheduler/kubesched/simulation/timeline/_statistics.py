"""Waits and utilisation, from the history of a timed run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from kubesched.simulation.timeline._history import DEVICES, History, Stay

_INTERVALS = 120
_MAX_RESOURCES = 4


class Waits(msgspec.Struct, rename="camel"):
    """Of the jobs that started, in seconds. Each figure is None if none did."""

    name: str
    jobs: int
    never_started: int
    mean: float | None = None
    median: float | None = None
    p95: float | None = None
    longest: float | None = None


class Utilisation(msgspec.Struct, rename="camel"):
    """The requested share of a resource, from 0 to 1: over the whole run, and in each equal interval."""

    resource: str
    mean: float
    series: list[float]


class Timing(msgspec.Struct, rename="camel"):
    seconds: float
    """Until the last pod arrived, started or left."""
    waits: Waits
    waits_by_queue: list[Waits]
    sized_by: str
    waits_by_size: list[Waits]
    utilisation: list[Utilisation]
    waiting_pods: list[float]
    """The mean number in each interval."""


class _Job(NamedTuple):
    queue: str
    size: float
    wait: float | None


def timing_of(history: History) -> Timing:
    stays = [each for each in history.stays.values() if each.key]
    end = max((max(each.arrived, each.started or 0, each.left or 0) for each in stays), default=0.0)
    resources = _resources(stays)
    jobs = list(_jobs([each for each in stays if each.scheduled], resources[0]))
    by_queue, by_size = defaultdict(list), defaultdict(list)
    for job in jobs:
        by_queue[job.queue].append(job)
        by_size[_power_above(job.size)].append(job)
    edges = np.linspace(0, end, _INTERVALS + 1)
    waiting = [(each.arrived, _end_of_wait(each, end), 1.0) for each in stays if each.scheduled]
    return Timing(
        round(end, 3),
        _waits("all", jobs),
        [_waits(name, by_queue[name]) for name in sorted(by_queue)],
        resources[0],
        [_waits(_size_name(top), by_size[top]) for top in sorted(by_size)],
        [*filter(None, (_utilisation(history, stays, each, edges) for each in resources if end))],
        (_integrals(waiting, edges) / np.diff(edges)).round(2).tolist() if end else [],
    )


def _resources(stays: Sequence[Stay]) -> list[str]:
    """Devices and extended resources come first, the one that most pods ask for before the others."""
    users = Counter(name for each in stays for name, amount in each.requests.items() if amount)
    users[DEVICES] = sum(bool(each.amount(DEVICES)) for each in stays)
    special = [name for name, number in users.most_common() if number and ("/" in name or name == DEVICES)]
    return [*special[: _MAX_RESOURCES - 2], *(each for each in ("cpu", "memory") if users[each])] or ["cpu"]


def _jobs(stays: Iterable[Stay], resource: str) -> Iterator[_Job]:
    """A job is a lone pod or a group. A group waits until its first members start."""
    groups: defaultdict[object, list[Stay]] = defaultdict(list)
    for number, stay in enumerate(stays):
        groups[stay.group or number].append(stay)
    for members in groups.values():
        started = min((each.started for each in members if each.started is not None), default=None)
        if started is None and all(each.left is not None for each in members):
            continue  # It was withdrawn, as by a rollout.
        size = sum(each.amount(resource) for each in members if started is None or each.arrived <= started)
        wait = None if started is None else started - min(each.arrived for each in members)
        yield _Job(members[0].queue, size / 1000 if resource == "cpu" else size, wait)


def _power_above(size: float) -> int:
    return 1 << (int(np.ceil(size)) - 1).bit_length() if size else 0


def _size_name(top: int) -> str:
    return f"up to {top:,}" if top else "none"


def _waits(name: str, jobs: Sequence[_Job]) -> Waits:
    waits = [each.wait for each in jobs if each.wait is not None]
    figures = (np.mean(waits), *np.percentile(waits, (50, 95, 100))) if waits else ()
    return Waits(name, len(jobs), len(jobs) - len(waits), *(round(float(each), 3) for each in figures))


def _end_of_wait(stay: Stay, end: float) -> float:
    return next(each for each in (stay.started, stay.left, end) if each is not None)


def _utilisation(
    history: History, stays: Sequence[Stay], resource: str, edges: NDArray[np.float64]
) -> Utilisation | None:
    end = float(edges[-1])
    untils = [*(second for second, _ in history.capacities[1:]), end]
    offered = _integrals(
        [
            (min(since, end), min(until, end), total[resource])
            for (since, total), until in zip(history.capacities, untils, strict=False)
        ],
        edges,
    )
    if not offered.sum():
        return None
    spans = [
        (each.started, end if each.left is None else each.left, each)
        for each in stays
        if each.started is not None
    ]
    requested = _integrals(
        list(_devices_in_use(spans))
        if resource == DEVICES
        else [(since, until, stay.amount(resource)) for since, until, stay in spans],
        edges,
    )
    shares = np.divide(requested, offered, out=np.zeros(len(offered)), where=offered > 0)
    return Utilisation(resource, round(float(requested.sum() / offered.sum()), 4), shares.round(4).tolist())


def _devices_in_use(spans: Iterable[tuple[float, float, Stay]]) -> Iterator[tuple[float, float, float]]:
    """A device that several pods share counts once."""
    covered: dict[str, float] = {}
    for since, until, stay in sorted(spans, key=lambda span: span[0]):
        for device in stay.devices:
            if until > (start := max(since, covered.get(device, 0))):
                covered[device] = until
                yield start, until, 1


def _integrals(
    spans: Sequence[tuple[float, float, float]], edges: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each interval between the edges: the sum of amount times seconds, over spans (from, to, amount)."""
    if not spans:
        return np.zeros(len(edges) - 1)
    since, until, amount = np.array(spans, float).T
    times = np.concatenate((since, until))
    order = times.argsort(kind="stable")
    levels = np.concatenate((amount, -amount))[order].cumsum()
    areas = np.concatenate(([0], (levels[:-1] * np.diff(times[order])).cumsum()))
    return np.maximum(np.diff(np.interp(edges, times[order], areas)), 0.0)
