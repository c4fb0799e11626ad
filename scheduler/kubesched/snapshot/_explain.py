"""Choosing the pods to explain, and explaining them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from kubesched.config._errors import InputError, suggestion
from kubesched.explanation._explanation import Explanation, explain
from kubesched.objects import Pod
from kubesched.simulation._inputs import Inputs
from kubesched.simulation._lookup import find_pods
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._kubelet import unbound_volume


@dataclass(frozen=True)
class Question:
    pod: str | None = None
    """NAME, NAMESPACE/NAME or KIND/NAME. None for the pending pods."""
    in_full: Sequence[str] = ()
    namespace: str | None = None
    each_alone: bool = True
    """If not, one of a workload's identical pods stands for the others."""


@dataclass(frozen=True)
class Explained:
    answer: Explanation
    pods: Sequence[Pod]
    """The first is the one that was explained."""
    obstacle: str
    """Why it never starts, although it has a node."""


async def explain_pods(given: Inputs, question: Question) -> tuple[list[Explained], list[str]]:
    """The answers, and remarks on the input."""
    async with given.sandbox() as box:
        for name in question.in_full:
            if not box.engine.cache.node(name):
                raise InputError(f"there is no node {name}{suggestion(name, (it.name for it in box.nodes))}")
        if question.pod is None:
            groups = _pending(box, given, each_alone=question.each_alone)
            groups = [pods for pods in groups if question.namespace in (None, pods[0].namespace)]
        else:
            groups = [[_named(box, question.pod, question.namespace or given.namespace)]]
        found = []
        for pods in groups:
            answer = await explain(box.engine.decider, pods[0], question.in_full)
            answer.untried &= (Pod.kind, pods[0].namespace, pods[0].name) not in box.applier.made
            obstacle = unbound_volume(box, pods[0])
            answer.message = obstacle or answer.message
            found.append(Explained(answer, pods, obstacle))
    # A misspelt field has had its warning.
    return found, [*box.notes, *(each.text for each in box.problems if each.code != "unknown-field")]


def _pending(box: Sandbox, given: Inputs, *, each_alone: bool) -> list[list[Pod]]:
    """Group identical replicas. Only the first pod of each group is explained."""
    written = {source.name for source in given.sources if source.kind == Pod.kind}
    groups: dict[Hashable, list[Pod]] = {}
    for pod in box.pending:
        key: Hashable = pod.uid
        if pod.controller and given.sources and pod.name not in written:  # Made from a workload in the files.
            key = pod.namespace, pod.controller
        elif pod.controller and not each_alone:
            # Ignore volume names: each replica's token volume has a different one.
            volumes = tuple(
                [replace(each, name="") for each in pod.spec.volumes if each != type(each)(each.name)]
            )
            key = pod.namespace, pod.controller, repr((replace(pod.spec, volumes=volumes), pod.labels))
        groups.setdefault(key, []).append(pod)
    return list(groups.values())


def _named(box: Sandbox, given: str, namespace: str) -> Pod:
    _, pods = find_pods(box, given, namespace)
    return min(pods, key=lambda pod: (pod.finished, bool(pod.node_name), pod.name))
