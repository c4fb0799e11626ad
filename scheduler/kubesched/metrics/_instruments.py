"""One scheduler's metrics."""

from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

Instrument = TypeVar("Instrument", Counter, Gauge, Histogram)


class Children(dict[tuple[str, ...], Instrument], Generic[Instrument]):
    """An instrument's children by label values. `labels()` takes a lock and is ten times slower."""

    def __init__(self, parent: Instrument) -> None:
        self._parent: Instrument = parent

    def __missing__(self, values: tuple[str, ...]) -> Instrument:
        child = self[values] = self._parent.labels(*values)
        return child


class Metrics:
    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry = registry or CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"scheduler_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"scheduler_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, first: float, count: int, *labels: str) -> Histogram:
            buckets = [first * 2**step for step in range(count)]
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

    def attempted(self, profile: str, result: str, seconds: float) -> None:
        self.attempts[profile, result].inc()
        self.attempt_duration[profile, result].observe(seconds)
