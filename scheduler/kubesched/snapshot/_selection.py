"""Which pods and workloads a question to `explain` is about."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from kubesched.config._errors import InputError, some
from kubesched.explanation._pods import Owner, workload_of
from kubesched.objects import Pod, Selector
from kubesched.simulation._lookup import find_pods, namespaces_with, parse_selector, split_name
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.input._overlay import LAST_APPLIED


@dataclass(frozen=True)
class Question:
    name: str | None = None
    """NAME, NAMESPACE/NAME or KIND/NAME. None for all that is pending."""
    namespace: str | None = None
    all_namespaces: bool = False
    """It overrides `namespace`, and a name is looked for in each."""
    selector: str | None = None
    in_full: Sequence[str] = ()
    """Nodes to give details of."""
    workloads: int | None = None
    """If set, one pod stands for each workload, and only so many of the largest are explained."""


class Selection:
    def __init__(self, question: Question, usual_namespace: str) -> None:
        self._question, self._labels = question, Selector(())
        if question.selector:
            if question.name is not None:
                raise InputError("give a name or a label selector, not both")
            if (parsed := parse_selector(question.selector)) is None:
                raise InputError(f"{question.selector!r} is not a label selector such as app=web")
            self._labels = parsed
        self.kind, spelt, name = split_name(question.name or "")
        self.name = None if question.name is None else name
        self._usual = question.namespace or usual_namespace
        self.home = spelt or self._usual
        """The namespace to look in if only one can be read."""
        self._only = spelt or (
            None if question.all_namespaces else self.home if self.name else question.namespace
        )

    def covers(self, owner: Owner, labels: Mapping[str, str]) -> bool:
        kind, namespace, name = owner
        named = self.name in (None, name) and self.kind in (None, kind)
        return named and self._only in (None, namespace) and self._labels.matches(labels)

    def named_pods(self, box: Sandbox) -> list[Pod]:
        """The pod, or the workload's pods with a pending one first. Raises InputError if there is none."""
        assert self._question.name is not None
        namespace = self._usual
        if self._only is None:
            if not (found := namespaces_with(box, self._question.name)):
                raise InputError(
                    f"no namespace has a pod, or a workload with pods, named {self._question.name}"
                )
            if len(found) > 1:
                raise InputError(
                    f"{self._question.name} is in the namespaces {some(found)}; choose one with -n"
                )
            (namespace,) = found
        _, pods = find_pods(box, self._question.name, namespace)
        return sorted(
            pods, key=lambda pod: (pod.finished, bool(pod.node_name), not exists(box, pod), pod.name)
        )

    def pending_pods(self, box: Sandbox) -> list[Pod]:
        matching = [pod for pod in box.pending if self._labels.matches(pod.labels)]
        return [pod for pod in matching if self._only in (None, pod.namespace)]


def exists(box: Sandbox, pod: Pod) -> bool:
    """Whether it is from a cluster or its dump, and not from a manifest or a template."""
    return not box.applier.is_new(Pod, pod.name, pod.namespace)


def replicas_apart(box: Sandbox, pods: Iterable[Pod]) -> list[list[Pod]]:
    """Each pod alone, except those that were made here from one template."""
    written, groups = {each.key for each in box.applied}, dict[Hashable, list[Pod]]()
    for pod in pods:
        key = Pod.kind, pod.namespace, pod.name
        made = pod.controller and key in box.applier.made and key not in written
        groups.setdefault((pod.namespace, pod.controller) if made else pod.uid, []).append(pod)
    return list(groups.values())


def by_workload(pods: Iterable[Pod]) -> list[list[Pod]]:
    """Each is led by a pod of its commonest shape. Identical bare pods count as a workload."""
    workloads: dict[Hashable, dict[Hashable, list[Pod]]] = {}
    for pod in pods:
        shape = _shape(pod)
        workloads.setdefault(workload_of(pod) or shape, {}).setdefault(shape, []).append(pod)
    groups = (
        [pod for alike in sorted(shapes.values(), key=len, reverse=True) for pod in alike]
        for shapes in workloads.values()
    )
    return list(groups)


def are_alike(pods: Iterable[Pod]) -> bool:
    return len({_shape(pod) for pod in pods}) == 1


def _shape(pod: Pod) -> Hashable:
    # Ignore volume names: each replica's token volume has a different one.
    volumes = tuple([replace(each, name="") for each in pod.spec.volumes if each != type(each)(each.name)])
    annotations = {} if pod.controller else {**pod.annotations, LAST_APPLIED: ""}  # They may name a gang.
    return pod.namespace, repr((replace(pod.spec, volumes=volumes), pod.labels, annotations))
