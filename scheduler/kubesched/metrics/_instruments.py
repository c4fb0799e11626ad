"""One scheduler's metrics."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

Instrument = TypeVar("Instrument", Counter, Gauge, Histogram)


class Children(dict[tuple[str, ...], Instrument], Generic[Instrument]):
    """An instrument's children by label values. `labels()` takes a lock and is ten times slower."""

    def __init__(self, parent: Instrument) -> None:
        self._parent: Instrument = parent

    def __missing__(self, values: tuple[str, ...]) -> Instrument:
        child = self[values] = self._parent.labels(*values)
        return child


class LeanHistogram(Collector):
    """For what is observed ten times a pod. The library's takes two locks and walks its buckets each time."""

    def __init__(self, name: str, text: str, labels: tuple[str, ...], bounds: list[float]) -> None:
        self._name, self._text, self._labels, self._bounds = name, text, labels, bounds
        self._series: dict[tuple[str, ...], list[float]] = {}  # A count for each bucket, then the sum.

    def observe(self, labels: tuple[str, ...], value: float) -> None:
        series = self._series.get(labels) or self._series.setdefault(labels, [0] * (len(self._bounds) + 2))
        series[bisect_left(self._bounds, value)] += 1
        series[-1] += value

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for labels, (*counts, total) in list(self._series.items()):
            family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        yield family


class UnschedulablePods(Collector):
    """Read off the queue when scraped. A series that has been seen falls to zero instead of vanishing."""

    def __init__(self) -> None:
        self.read: Callable[[], Mapping[tuple[str, str], int]] = dict
        self._counts: dict[tuple[str, str], int] = {}

    def collect(self) -> Iterator[Metric]:
        text = "Pending pods that each plugin has rejected."
        family = GaugeMetricFamily("scheduler_unschedulable_pods", text, labels=("plugin", "profile"))
        self._counts = {**dict.fromkeys(self._counts, 0), **self.read()}
        for (profile, plugin), count in self._counts.items():
            family.add_metric((plugin, profile), count)
        yield family


class _Mirror(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterable[Metric]:
        return self._registry.collect()

    describe = collect  # So that a registry notices a clash of names.


class Metrics:
    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry = registry or CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"scheduler_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"scheduler_{name}", text, labels, registry=registry)

        def histogram(
            name: str, text: str, first: float, count: int, *labels: str, factor: float = 2
        ) -> Histogram:
            buckets = list(accumulate([first] + [factor] * (count - 1), lambda bound, by: bound * by))
            return Histogram(f"scheduler_{name}", text, labels, registry=registry, buckets=buckets)

        self.attempts = Children(
            counter("schedule_attempts", "Attempts to schedule a pod.", "profile", "result")
        )
        self.attempt_duration = Children(
            histogram(
                "scheduling_attempt_duration_seconds",
                "Time to decide on a pod and bind it.",
                0.001,
                15,
                "profile",
                "result",
            )
        )
        self.algorithm_duration = histogram(
            "scheduling_algorithm_duration_seconds", "Time to decide on a pod.", 0.001, 15
        )
        self.pod_duration = Children(
            histogram(
                "pod_scheduling_sli_duration_seconds",
                "Time from a pod's first attempt to its binding.",
                0.01,
                20,
                "attempts",
            )
        )
        self.pod_attempts = histogram("pod_scheduling_attempts", "Attempts that a bound pod needed.", 1, 5)
        self.pending_pods = Children(
            gauge("pending_pods", "Pending pods in each pool of the queue.", "queue")
        )
        self.incoming_pods = Children(
            counter(
                "queue_incoming_pods", "Pods that entered a pool of the queue, by cause.", "event", "queue"
            )
        )
        self.permit_wait = Children(
            histogram("permit_wait_duration_seconds", "Time that pods waited in Permit.", 0.001, 15, "result")
        )
        self.preemption_attempts = counter("preemption_attempts", "Attempts to make room for a pod.")
        self.preemption_victims = histogram("preemption_victims", "Victims of one preemption.", 1, 7)
        self.cache_size = Children(gauge("cache_size", "Nodes, pods and assumed pods in the cache.", "type"))

        self.point_duration = LeanHistogram(
            "scheduler_framework_extension_point_duration_seconds",
            "Time in all plugins of an extension point.",
            ("extension_point", "profile", "status"),
            [0.0001 * 2**step for step in range(12)],
        )
        registry.register(self.point_duration)
        self.plugin_duration = Children(
            histogram(
                "plugin_execution_duration_seconds",
                "Time in one plugin, over all nodes, in one attempt in ten.",
                0.00001,
                20,
                "extension_point",
                "plugin",
                "status",
                factor=1.5,
            )
        )
        self.tasks = Children(gauge("goroutines", "Running asyncio tasks, by what they do.", "operation"))
        self.unschedulable_pods = UnschedulablePods()
        registry.register(self.unschedulable_pods)
        self.leader = Children(
            Gauge(
                "leader_election_master_status",
                "1 while this process holds the Lease.",
                ("name",),
                registry=registry,
            )
        )
        self._requests = Children(
            Counter(
                "rest_client_requests",
                "Requests to the API server.",
                ("code", "host", "method"),
                registry=registry,
            )
        )
        self._reloads = Children(counter("config_reloads", "Attempts to reload the configuration.", "result"))
        self._reloaded = gauge("config_last_reload_successful", "0 while the configuration file is refused.")
        self._reloaded.set(1)

        self.of_plugins: dict[str, object] = {}

    @contextmanager
    def shown_in(self, host: CollectorRegistry) -> Iterator[None]:
        """Raises ValueError if the host has metrics of these names, as from another scheduler."""
        mirror = _Mirror(self.registry)
        try:
            host.register(mirror)
        except ValueError:
            raise ValueError("the registry already has a scheduler's metrics; give each its own") from None
        try:
            yield
        finally:
            host.unregister(mirror)

    def replied(self, host: str, method: str, status: int) -> None:
        self._requests[str(status) if status else "<error>", host, method].inc()

    def config_reloaded(self, success: bool) -> None:
        self._reloads["success" if success else "failure",].inc()
        self._reloaded.set(success)

    def attempted(self, profile: str, result: str, seconds: float) -> None:
        self.attempts[profile, result].inc()
        self.attempt_duration[profile, result].observe(seconds)
