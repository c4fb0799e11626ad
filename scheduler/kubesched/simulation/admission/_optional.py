"""PodNodeSelector and ExtendedResourceToleration. No API says whether they are on, so pods must show it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.objects import Manifest, Namespace, Node, Pod, Toleration
from kubesched.simulation._kinds import controller_of
from kubesched.simulation._problems import RefusedError
from kubesched.simulation.admission._validation import containers_of, is_extended

_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"


class OptionalPlugins:
    def __init__(self, cluster: MemoryCluster, admitted: Sequence[Pod]) -> None:
        """`admitted` are the pods that have been through a real API server."""
        self._cluster, self._admitted = cluster, admitted
        self._selectors = {
            each["metadata"]["name"]: selector
            for each in cluster.all(Namespace)
            if (selector := _parse(each["metadata"].get("annotations", {}).get(_NODE_SELECTOR, "")))
        }

    def mutate(self, pod: Manifest) -> bool:
        """Apply the plugins that are on. Returns whether any applied. Raises RefusedError."""
        spec, selector = pod["spec"], self._selectors.get(pod["metadata"]["namespace"])
        confined = bool(selector and self._selects_nodes)
        if selector and confined:
            if conflict := _conflict(spec.get("nodeSelector", {}), selector):
                raise RefusedError("node-selector", f"PodNodeSelector: {conflict}")
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | selector
        requested = {
            name for _, each in containers_of(spec) for name in each.get("resources", {}).get("requests", ())
        }
        added = [
            {"key": name, "operator": "Exists", "effect": "NoSchedule"}
            for name in sorted(filter(is_extended, requested))
        ]
        if added and self._tolerates_resources:
            own = spec.get("tolerations", [])
            spec["tolerations"] = own + [each for each in added if each not in own]
            return True
        return confined

    def doubts(self, pod: Pod, nodes: Collection[Node]) -> Iterator[tuple[str, str]]:
        """The plugins that are not known to be on and would matter, each with what it would do.

        `nodes` are those that the pod may go to: its own if it has one.
        """
        selector = self._selectors.get(pod.namespace)
        if (
            selector
            and not self._selects_nodes
            and any(not selector.items() <= each.labels.items() for each in nodes)
        ):
            wanted = ",".join(f"{key}={value}" for key, value in selector.items())
            yield "PodNodeSelector", f"confine namespace {pod.namespace} to {wanted}, its {_NODE_SELECTOR}"
        names = [*filter(is_extended, pod.requests)]
        if names and not self._tolerates_resources:
            taints = {taint for node in nodes for taint in node.spec.taints if taint.key in names}
            for key in sorted(
                {each.key for each in taints if each.effect == "NoSchedule" and not pod.tolerates(each)}
            ):
                yield "ExtendedResourceToleration", f"let pods that request {key} tolerate its taint"

    @cached_property
    def _selects_nodes(self) -> bool:
        def has_selector(pod: Pod) -> bool:
            selector = self._selectors.get(pod.namespace)
            return bool(selector and selector.items() <= pod.spec.node_selector.items())

        return self._was_added(has_selector, lambda pod, made: not has_selector(made))

    @cached_property
    def _tolerates_resources(self) -> bool:
        def own(pod: Pod) -> set[Toleration]:
            return {
                Toleration(name, "Exists", "", "NoSchedule") for name in pod.requests if is_extended(name)
            }

        return self._was_added(
            lambda pod: bool(wanted := own(pod)) and wanted.issubset(pod.spec.tolerations),
            lambda pod, made: not own(pod).issubset(made.spec.tolerations),
        )

    def _was_added(self, has: Callable[[Pod], bool], lacked: Callable[[Pod, Pod], bool]) -> bool:
        """Whether some pod has something that its template, if that is known, lacks."""
        for pod in {(each.namespace, each.controller): each for each in filter(has, self._admitted)}.values():
            template = (controller_of(self._cluster, pod) or {}).get("spec", {}).get("template")
            metadata = {"namespace": pod.namespace}
            if not template or lacked(
                pod, Pod.from_manifest({"metadata": metadata, "spec": template["spec"]})
            ):
                return True
        return False


def _parse(selector: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in selector.split(",") if each.strip())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _conflict(own: Mapping[str, str], required: Mapping[str, str]) -> str:
    for key, value in required.items():
        if own.get(key, value) != value:
            return (
                f"the pod selects {key}={own[key]}, and its namespace's {_NODE_SELECTOR} says {key}={value}"
            )
    return ""
