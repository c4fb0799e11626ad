"""Finding the pods or nodes that a command-line argument names."""

import re

from kubesched.config._errors import InputError, suggestion
from kubesched.objects import Node, Pod, Requirement, Selector
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import workload_of

_KINDS = {
    spelling: kind
    for kind, short in {
        "Pod": "po", "Deployment": "deploy", "ReplicaSet": "rs",
        "StatefulSet": "sts", "DaemonSet": "ds", "Job": "job", "CronJob": "cj",
        "ReplicationController": "rc",
    }.items()
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}  # fmt: skip
_REQUIREMENT = re.compile(
    r"\s*(?P<absent>!)?\s*(?P<key>[\w./-]+)\s*"
    r"(?:(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,|$)"
)


def split_name(given: str) -> tuple[str | None, str | None, str]:
    """The kind, namespace and name of NAME, NAMESPACE/NAME or KIND/NAME."""
    prefix, _, name = given.rpartition("/")
    kind = _KINDS.get(prefix.lower().removesuffix(".apps").removesuffix(".batch"))
    return kind, None if kind else prefix or None, name


def namespaces_with(box: Sandbox, given: str) -> list[str]:
    kind, _, name = split_name(given)
    return sorted({pod.namespace for pod in box.pods if name in _names(pod, kind)})


def find_pods(box: Sandbox, given: str, namespace: str) -> tuple[str, list[Pod]]:
    """Resolve NAME, NAMESPACE/NAME or KIND/NAME to `namespace/name` and the pod, or the workload's pods."""
    prefix, (kind, _, name) = given.rpartition("/")[0], split_name(given)
    if prefix and kind is None:
        kind = _operators_kind(box, prefix)
    if prefix and (kind is None or box.pod(name, prefix)):
        kind, namespace = None, prefix
    if kind in (None, Pod.kind) and (found := box.pod(name, namespace)):
        return found.key, [found]
    named = [(pod, _names(pod, kind)) for pod in box.pods]
    here = [(pod, names) for pod, names in named if pod.namespace == namespace]
    if owned := [pod for pod, names in here if name in names]:
        kinds = sorted({owner[0] for pod in owned if (owner := workload_of(pod))})
        if kind is None and len(kinds) > 1:
            choices = " or ".join(f"{each.lower()}/{name}" for each in kinds)
            raise InputError(f"namespace {namespace} has several workloads named {name}; say {choices}")
        return f"{namespace}/{name}", owned
    what = f"pod {name}" if kind in (None, Pod.kind) else f"pod of {kind} {name}"
    if elsewhere := next((pod.namespace for pod, names in named if name in names), None):
        hint = f"; did you mean -n {elsewhere}?"
    else:
        hint = suggestion(name, {each for _, names in here for each in names})
    raise InputError(f"namespace {namespace} has no pending or running {what}{hint}")


def find_nodes(box: Sandbox, wanted: str) -> list[Node]:
    """By name, or by a label selector as kubectl takes it."""
    nodes = [node for node in box.nodes if node.name == wanted.removeprefix("node/")]
    if not nodes and (selector := parse_selector(wanted)):
        nodes = [node for node in box.nodes if selector.matches(node.labels)]
    if not nodes:
        hint = suggestion(wanted, (node.name for node in box.nodes))
        raise InputError(f"no node has the name or the labels {wanted!r}{hint}")
    return nodes


def _operators_kind(box: Sandbox, word: str) -> str | None:
    """The kind that `rayjob` or `RayJob` stands for. A namespace of that name goes first."""
    if any(pod.namespace == word for pod in box.pods):
        return None
    kinds = {owner[0].lower(): owner[0] for pod in box.pods if (owner := workload_of(pod))}
    return kinds.get(word.lower()) or (None if word == word.lower() else word)


def _names(pod: Pod, kind: str | None) -> list[str]:
    """The names of the pod, its workload and its controller; with `kind`, only those of that kind."""
    names = [(Pod.kind, pod.name)]
    if pod.controller and (workload := workload_of(pod)):
        names += [(workload[0], workload[2]), (pod.controller.kind, pod.controller.name)]
    return [name for its_kind, name in names if kind in (None, its_kind)]


def parse_selector(text: str) -> Selector | None:
    """As kubectl takes it. None if it is not one."""
    requirements, end = [], 0
    while end < len(text) and (match := _REQUIREMENT.match(text, end)):
        key, end = match["key"], match.end()
        if match["sign"] or match["word"]:
            values = [match["value"]] if match["sign"] else match["values"].split(",")
            negated = match["sign"] == "!=" or match["word"] == "notin"
            if match["absent"]:
                return None
            requirements.append(Requirement(key, "NotIn" if negated else "In", tuple(map(str.strip, values))))
        else:
            requirements.append(Requirement(key, "DoesNotExist" if match["absent"] else "Exists"))
    return Selector(tuple(requirements)) if requirements and end == len(text) else None
