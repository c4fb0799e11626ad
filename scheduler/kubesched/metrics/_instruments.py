"""One scheduler's metrics."""

import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector


class CachedCounter:
    """Keeps each labelled child, because `labels()` validates and takes a lock on every call."""

    def __init__(self, counter: Counter) -> None:
        self._child = cache(lambda *labels: counter.labels(*labels) if labels else counter)
        self.muted = False

    def inc(self, *labels: str) -> None:
        if not self.muted:
            self._child(*labels).inc()


class CachedHistogram:
    def __init__(self, histogram: Histogram) -> None:
        self._child = cache(lambda *labels: histogram.labels(*labels) if labels else histogram)
        self.muted = False

    def observe(self, value: float, *labels: str) -> None:
        if not self.muted:
            self._child(*labels).observe(value)


class UnschedulablePods(Collector):
    """Read from the queue at each scrape. A series that once existed drops to zero instead of vanishing."""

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


class _RegistryCollector(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterable[Metric]:
        return self._registry.collect()

    describe = collect  # Lets the host registry detect duplicate names.


class Metrics:
    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry = registry or CollectorRegistry()

        def counter(name: str, text: str, *labels: str, prefix: str = "scheduler_") -> CachedCounter:
            return CachedCounter(Counter(prefix + name, text, labels, registry=registry))

        def gauge(name: str, text: str, *labels: str, prefix: str = "scheduler_") -> Gauge:
            return Gauge(prefix + name, text, labels, registry=registry)

        def histogram(
            name: str, text: str, first: float, count: int, *labels: str, factor: float = 2
        ) -> CachedHistogram:
            buckets = list(accumulate([first] + [factor] * (count - 1), lambda bound, by: bound * by))
            return CachedHistogram(
                Histogram(f"scheduler_{name}", text, labels, registry=registry, buckets=buckets)
            )

        self._attempts = counter("schedule_attempts", "Attempts to schedule a pod.", "profile", "result")
        self._attempt_duration = histogram(
            "scheduling_attempt_duration_seconds", "Time to decide on a pod and bind it.",
            0.001, 15, "profile", "result",
        )  # fmt: skip
        self._gang_attempts = counter(
            "podgroup_schedule_attempts", "Attempts to schedule a gang.", "profile", "result"
        )
        self._gang_duration = histogram(
            "podgroup_scheduling_algorithm_duration_seconds", "Time to decide on a gang.", 0.001, 15
        )
        self.algorithm_duration = histogram(
            "scheduling_algorithm_duration_seconds", "Time to decide on a pod.", 0.001, 15
        )
        self.pod_duration = histogram(
            "pod_scheduling_sli_duration_seconds", "Time from a pod's first attempt to its binding.",
            0.01, 20, "attempts",
        )  # fmt: skip
        self.pod_attempts = histogram("pod_scheduling_attempts", "Attempts that a bound pod needed.", 1, 5)
        self.scheduled_after_flush = counter(
            "pod_scheduled_after_flush", "Pods that were bound on a retry that no event had asked for."
        )
        self.pending_pods = gauge("pending_pods", "Pending pods in each pool of the queue.", "queue")
        self.incoming_pods = counter(
            "queue_incoming_pods", "Pods that entered a pool of the queue, by cause.", "event", "queue"
        )
        self.permit_wait = histogram(
            "permit_wait_duration_seconds", "Time that pods waited in Permit.", 0.001, 15, "result"
        )
        self.preemption_attempts = counter("preemption_attempts", "Attempts to make room for a pod.")
        self.preemption_victims = histogram("preemption_victims", "Victims of one preemption.", 1, 7)
        self.cache_size = gauge("cache_size", "Nodes, pods and assumed pods in the cache.", "type")
        self.point_duration = histogram(
            "framework_extension_point_duration_seconds", "Time in all plugins of an extension point.",
            0.0001, 12, "extension_point", "profile", "status",
        )  # fmt: skip
        self.plugin_duration = histogram(
            "plugin_execution_duration_seconds", "Time in one plugin, over all nodes, in one attempt in ten.",
            0.00001, 20, "extension_point", "plugin", "status", factor=1.5,
        )  # fmt: skip
        self.tasks = gauge("goroutines", "Running asyncio tasks, by what they do.", "operation")
        self.unschedulable_pods = UnschedulablePods()
        registry.register(self.unschedulable_pods)
        self.leader = gauge(
            "leader_election_master_status", "1 while this process holds the Lease.", "name", prefix=""
        )
        self._requests = counter(
            "rest_client_requests", "Requests to the API server.", "code", "host", "method", prefix=""
        )
        self._reloads = counter("config_reloads", "Attempts to reload the configuration.", "result")
        self._reloaded = gauge("config_last_reload_successful", "0 while the configuration file is refused.")
        self._reloaded.set(1)
        self.events_shed = counter(
            "events_shed", "Writes of Events that were dropped because too many waited.", prefix="kubesched_"
        )
        build = gauge("build_info", "Always 1. The labels say what runs.", *_build(), prefix="kubesched_")
        build.labels(**_build()).set(1)

        self.of_plugins: dict[str, object] = {}

    @contextmanager
    def shown_in(self, host: CollectorRegistry) -> Iterator[None]:
        """Expose these metrics in the host's registry. Raises ValueError if it already has their names."""
        collector = _RegistryCollector(self.registry)
        try:
            host.register(collector)
        except ValueError:
            raise ValueError("the registry already has a scheduler's metrics; give each its own") from None
        try:
            yield
        finally:
            host.unregister(collector)

    def replied(self, host: str, method: str, status: int) -> None:
        self._requests.inc(str(status) if status else "<error>", host, method)

    def config_reloaded(self, success: bool) -> None:
        self._reloads.inc("success" if success else "failure")
        self._reloaded.set(success)

    def gang_attempted(self, profile: str, result: str, seconds: float) -> None:
        self._gang_attempts.inc(profile, result)
        self._gang_duration.observe(seconds)

    def mute(self) -> None:
        """Stop counting, where nobody can scrape the counts."""
        for each in vars(self).values():
            if isinstance(each, CachedCounter | CachedHistogram):
                each.muted = True

    def attempted(self, profile: str, result: str, seconds: float) -> None:
        self._attempts.inc(profile, result)
        self._attempt_duration.observe(seconds, profile, result)


@cache
def _build() -> Mapping[str, str]:
    return {"version": version("kubesched"), "python_version": platform.python_version()}
