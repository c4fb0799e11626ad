"""The replicas that autoscalers hold their targets to."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubesched.simulation._kinds import HorizontalPodAutoscaler
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Owner
from kubesched.simulation.input._source import Source

_KEDA = "keda.sh/v1alpha1", "ScaledObject"
_KEDA_MAXIMUM = 100


@dataclass(frozen=True)
class Autoscaler:
    label: str
    target: Owner
    least: int
    most: int
    in_files: bool
    """It is a manifest, and not part of a cluster or a dump."""
    starts_from_zero: bool = False

    def replicas(self, now: int, *, maximum: bool) -> int:
        if not now and not self.starts_from_zero:
            return 0  # A target that was scaled to zero by hand is left alone.
        return self.most if maximum else min(max(now, self.least), self.most)


def autoscalers(box: Sandbox) -> dict[Owner, Autoscaler]:
    """By target. HorizontalPodAutoscalers, and the KEDA ScaledObjects in the files, which make one each."""
    return {each.target: each for each in sorted(_all(box), key=lambda each: each.in_files)}


def is_autoscaler(source: Source) -> bool:
    return (source.api_version, source.kind) == _KEDA


def _all(box: Sandbox) -> Iterator[Autoscaler]:
    kind = HorizontalPodAutoscaler
    given = {
        (each.namespace, each.name) for each in box.applied if each.kind == kind.kind and not each.dumped
    }
    for found in map(kind.from_manifest, box.cluster.all(kind)):
        spec, name = found.spec, label(kind.kind, found.namespace, found.name)
        target = spec.scale_target_ref.kind, found.namespace, spec.scale_target_ref.name
        in_files = (found.namespace, found.name) in given
        yield Autoscaler(name, target, spec.min_replicas, spec.max_replicas, in_files, not spec.min_replicas)
    for source in box.applier.unread:
        if is_autoscaler(source) and not source.dumped:
            with source.naming_errors():
                fields, reference = source.manifest["spec"], source.manifest["spec"]["scaleTargetRef"]
                target = str(reference.get("kind", "Deployment")), source.namespace, str(reference["name"])
                # With no minimum it idles at zero, and the first event needs one pod.
                least = max(int(fields.get("minReplicaCount", 0)), 1)
                most = int(fields.get("maxReplicaCount", _KEDA_MAXIMUM))
            yield Autoscaler(source.label, target, least, most, True, True)
