"""Which pods a name on the command line stands for."""

from kubesched.config._errors import InputError, suggestion
from kubesched.objects import Pod
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import workload_of

_KINDS = {
    spelling: kind
    for kind, short in {
        "Pod": "po", "Deployment": "deploy", "ReplicaSet": "rs",
        "StatefulSet": "sts", "DaemonSet": "ds", "Job": "job",
    }.items()
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}  # fmt: skip


def find_pods(box: Sandbox, given: str, namespace: str) -> tuple[str, list[Pod]]:
    """The namespace and name that were meant, and that pod or the pods of that workload.

    It takes NAME, NAMESPACE/NAME and KIND/NAME.
    """
    prefix, _, name = given.rpartition("/")
    kind = _KINDS.get(prefix.lower().removesuffix(".apps").removesuffix(".batch"))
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


def _names(pod: Pod, kind: str | None) -> list[str]:
    """Its own, its workload's and its controller's, as far as they are of that kind."""
    names = [(Pod.kind, pod.name)]
    if pod.controller and (workload := workload_of(pod)):
        names += [(workload[0], workload[2]), (pod.controller.kind, pod.controller.name)]
    return [name for its_kind, name in names if kind in (None, its_kind)]
