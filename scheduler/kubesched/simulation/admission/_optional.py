"""PodNodeSelector and ExtendedResourceToleration. No API says whether they are on, so pods must show it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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

    def doubts(self, pods: Iterable[Pod], nodes: Collection[Node]) -> Iterator[tuple[str, str]]:
        """The plugins that are not known to be on and would matter to these pods, each with a sentence."""
        by_name = {node.name: node for node in nodes}
        distinct = {(pod.namespace, pod.node_name, pod.spec.tolerations, *pod.requests): pod for pod in pods}
        for pod in distinct.values():
            for plugin, effect in self._effects(
                pod, [by_name[pod.node_name]] if pod.node_name in by_name else nodes
            ):
                yield (
                    plugin,
                    f"If the admission plugin {plugin} is on, which no pod shows, it would {effect}.",
                )

    def _effects(self, pod: Pod, nodes: Collection[Node]) -> Iterator[tuple[str, str]]:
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
        concerned = [pod for pod in self._admitted if pod.namespace in self._selectors]
        return self._is_on(
            concerned,
            lambda pod, made: self._selectors[pod.namespace].items() <= made.spec.node_selector.items(),
        )

    @cached_property
    def _tolerates_resources(self) -> bool:
        def has(pod: Pod, made: Pod) -> bool:
            names = filter(is_extended, pod.requests)
            return all(
                Toleration(name, "Exists", "", "NoSchedule") in made.spec.tolerations for name in names
            )

        return self._is_on([pod for pod in self._admitted if any(map(is_extended, pod.requests))], has)

    def _is_on(self, pods: Sequence[Pod], has: Callable[[Pod, Pod], bool]) -> bool:
        """`has(pod, other)` says whether `other` has what the plugin would give the pod.

        A pod that has it while its template does not is proof. Where the template is unknown its author
        may have written it, so then all the pods must have it.
        """
        unknown = False
        for pod in {(each.namespace, each.controller): each for each in pods if has(each, each)}.values():
            if not (controller := controller_of(self._cluster, pod)):
                unknown = True
            elif not has(pod, Pod.from_manifest({**controller["spec"]["template"], "metadata": {}})):
                return True
        return unknown and all(has(each, each) for each in pods)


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
