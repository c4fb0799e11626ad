"""Rendering a registry in Prometheus' text format, with kube-scheduler's spelling."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.samples import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Kubernetes 1.21's name for each metric that has been renamed since, and for its labels.
_FORMER_NAMES = {
    "scheduler_scheduling_attempt_duration_seconds": ("scheduler_e2e_scheduling_duration_seconds", {}),
    "scheduler_pod_scheduling_sli_duration_seconds": ("scheduler_pod_scheduling_duration_seconds", {}),
    "scheduler_goroutines": ("scheduler_scheduler_goroutines", {"operation": "work"}),
    "scheduler_cache_size": ("scheduler_scheduler_cache_size", {}),
}


class _SingleFamily(NamedTuple):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


def render(
    registry: CollectorRegistry, *, hidden: bool = False, disabled: Collection[str] = ()
) -> Iterator[bytes]:
    """One metric at a time, so that the caller can yield in between. `hidden` adds the former names."""
    for family in registry.collect():
        if family.name + ("_total" if family.type == "counter" else "") not in disabled:
            yield _text(family, family.name, {})
        if hidden and (former := _FORMER_NAMES.get(family.name)) and former[0] not in disabled:
            yield _text(family, *former)


def _text(family: Metric, name: str, label_names: dict[str, str]) -> bytes:
    copy = Metric(name, family.documentation, family.type)
    for sample in family.samples:
        suffix = sample.name.removeprefix(family.name)
        if suffix == "_created":
            continue
        labels = {label_names.get(label, label): value for label, value in sample.labels.items()}
        if suffix == "_bucket":  # Dashboards select le="1", which Prometheus 2 does not match to "1.0".
            labels["le"] = labels["le"].removesuffix(".0")
        copy.samples.append(Sample(name + suffix, labels, sample.value))
    return generate_latest(_SingleFamily(copy))
