"""The PodGroup that an operator makes, in whichever API the configured plugins watch."""

from collections.abc import Iterable
from dataclasses import dataclass

from kubesched.objects import Manifest, Object, Pod

_VOLCANO, _COSCHEDULING, _KUBERNETES = "scheduling.volcano.sh", "scheduling.x-k8s.io", "scheduling.k8s.io"
_VOLCANO_ANNOTATION, _COSCHEDULING_LABEL = "scheduling.k8s.io/group-name", "scheduling.x-k8s.io/pod-group"


@dataclass(frozen=True)
class GroupApi:
    kind: type[Object]

    @staticmethod
    def among(watched: Iterable[type[Object]]) -> "GroupApi | None":
        by_group = {_group(each): each for each in watched if each.kind == "PodGroup"}
        return next(
            (GroupApi(by_group[each]) for each in (_VOLCANO, _COSCHEDULING, _KUBERNETES) if each in by_group),
            None,
        )

    @property
    def has_queues(self) -> bool:
        return _group(self.kind) == _VOLCANO

    def group(self, name: str, namespace: str, least: int, queue: str | None) -> Manifest:
        spec: Manifest = {"minMember": least, **({"queue": queue} if queue and self.has_queues else {})}
        if _group(self.kind) == _KUBERNETES:
            spec = {"schedulingPolicy": {"gang": {"minCount": least}}}
        metadata = {"name": name, "namespace": namespace}
        return {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.kind,
            "metadata": metadata,
            "spec": spec,
        }

    def join(self, pod: Manifest, name: str) -> None:
        if _group(self.kind) == _VOLCANO:
            pod["metadata"]["annotations"][_VOLCANO_ANNOTATION] = name
        elif _group(self.kind) == _COSCHEDULING:
            pod["metadata"]["labels"][_COSCHEDULING_LABEL] = name
        else:
            pod["spec"]["schedulingGroup"] = {"podGroupName": name}


def group_name(pod: Pod) -> str:
    """In any of the APIs, whether or not a plugin reads it."""
    own = pod.spec.scheduling_group
    return (
        pod.annotations.get(_VOLCANO_ANNOTATION)
        or pod.labels.get(_COSCHEDULING_LABEL)
        or (own and own.pod_group_name)
        or ""
    )


def names_a_group(template: Manifest) -> bool:
    metadata = template.get("metadata", {})
    return (
        _VOLCANO_ANNOTATION in metadata.get("annotations", ())
        or _COSCHEDULING_LABEL in metadata.get("labels", ())
        or "schedulingGroup" in template["spec"]
    )


def _group(kind: type[Object]) -> str:
    return kind.api_version.partition("/")[0]
