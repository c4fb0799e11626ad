"""The results of health checks, as Kubernetes' components serve them at `/metrics/slis`."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector


class HealthMetrics:
    """A series appears once its check has been probed."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._last = Gauge(
            "kubernetes_healthcheck", "1 if the check last passed.", ("name", "type"), registry=registry
        )
        self._counts = Counter(
            "kubernetes_healthchecks", "Results of each check.", ("name", "status", "type"), registry=registry
        )
        for family in ProcessCollector(registry=None).collect():  # There are none without /proc.
            if family.name == "process_start_time_seconds":
                Gauge(family.name, family.documentation, registry=registry).set(family.samples[0].value)

    def checked(self, endpoint: str, check: str, *, passed: bool) -> None:
        self._last.labels(check, endpoint).set(passed)
        self._counts.labels(check, "success" if passed else "error", endpoint).inc()
