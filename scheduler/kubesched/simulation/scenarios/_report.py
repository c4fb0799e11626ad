"""What a simulation found. This is also the form of `simulate -o json`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

import msgspec
from msgspec import UNSET, UnsetType

from kubesched.config._errors import counted
from kubesched.objects import Node, Pod
from kubesched.simulation._problems import Allowance, Problem, Severity
from kubesched.simulation.timeline._history import History, Stay
from kubesched.simulation.timeline._statistics import Timing, timing_of
from kubesched.state.cache._node_table import zone_of


class _Record(msgspec.Struct, rename="camel"):
    pass


class PodResult(_Record):
    pod: str
    node: str | None
    message: str = ""
    workload: str | None = None
    already_pending: bool = False
    """It was already pending in the cluster, and is unrelated to the files or the drain."""
    devices: list[str] = []
    """Those of a placed pod's claims, each as `DRIVER/POOL/DEVICE`."""
    # Only in a timed run: seconds from its start, or None for what never happened.
    arrived: float | UnsetType = UNSET
    started: float | UnsetType | None = UNSET
    finished: float | UnsetType | None = UNSET


class Removal(_Record):
    pod: str
    node: str | None
    cause: str
    preemptor: str | None = None
    successor: str | None = None


class Stalled(_Record):
    """A workload that cannot create its remaining pods while one is pending."""

    workload: str
    unmade: int


class Usage(_Record):
    """In millicores for `cpu`, and otherwise in whole units."""

    name: str
    requested: dict[str, int]
    allocatable: dict[str, int]

    def share(self, resource: str) -> float:
        return self.requested.get(resource, 0) / (self.allocatable.get(resource) or float("inf"))


class NodeUsage(Usage):
    zone: str
    cordoned: bool


class ZoneUsage(Usage):
    """Totals over the zone's nodes that are not cordoned."""

    nodes: int


class Copies(_Record):
    of: str
    count: int
    message: str | None
    """Why the next does not fit; None if the count stopped at its limit."""


class Report(_Record):
    fits: bool
    pods: list[PodResult]
    victims: list[str]
    removed: list[Removal]
    stalled: list[Stalled]
    zones: list[ZoneUsage]
    nodes: list[NodeUsage]
    notes: list[str]
    copies: Copies | None = None
    verdict: str = ""
    problems: list[Problem] = []
    timing: Timing | UnsetType = UNSET

    def _add_times(self, history: History) -> None:
        self.timing = timing_of(history)
        stays = {each.key: each for each in history.stays.values()}  # The last of each name.
        for pod in self.pods:
            stay = stays.get(pod.pod) or Stay(0.0)
            pod.arrived = round(stay.arrived, 3)
            pod.started = None if stay.started is None else round(stay.started, 3)
            pod.finished = round(stay.left or 0, 3) if stay.succeeded else None
            pod.devices = [*stay.devices] if stay.succeeded else pod.devices

    def _judge(self, found: Iterable[Problem], *, strict: bool, allowed: Sequence[Allowance]) -> None:
        """Set the problems, the gravest first, and what follows from them."""
        self.problems = sorted(found, key=lambda each: get_args(Severity).index(each.severity))
        for problem in self.problems:
            problem.allowed = any(each.covers(problem) for each in allowed)
        self.notes += [each.text for each in self.problems]
        standing = Counter[str](each.severity for each in self.problems if not each.allowed)
        self.fits = not (standing if strict else standing["error"])
        doubts = " and ".join(
            f"{counted(standing[severity], noun)}{rest}"
            for severity, noun, rest in (("risk", "risk", ""), ("not-simulated", "thing", " not simulated"))
            if standing[severity]
        )
        if standing["error"]:
            self.verdict = "Does not fit."
        elif doubts:
            self.verdict = f"{'Fails --strict, for' if strict else 'Fits, but with'} {doubts}."
        else:
            self.verdict = (
                f"Fits, apart from {counted(len(self.problems), 'allowed problem')}."
                if self.problems
                else "Fits."
            )


def node_usage(nodes: Iterable[Node], pods: Iterable[Pod]) -> list[NodeUsage]:
    requested: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods:
        if pod.node_name and not pod.finished:
            requested[pod.node_name].update(pod.requests, pods=1)
    return [
        NodeUsage(
            node.name,
            _sorted(requested[node.name]),
            _sorted(node.status.allocatable),
            zone_of(node)[1],
            node.spec.unschedulable,
        )
        for node in sorted(nodes, key=lambda node: node.name)
    ]


def zone_usage(nodes: Iterable[NodeUsage]) -> list[ZoneUsage]:
    zones = defaultdict(list)
    for node in nodes:
        if not node.cordoned:
            zones[node.zone].append(node)
    return [
        ZoneUsage(
            name, _total(each.requested for each in own), _total(each.allocatable for each in own), len(own)
        )
        for name, own in sorted(zones.items())
    ]


def _total(amounts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in amounts:
        total.update(each)
    return _sorted(total)


def _sorted(amounts: dict[str, int]) -> dict[str, int]:
    return dict(sorted(amounts.items()))
