"""The kubelet's admission check, for pods whose template sets `nodeName` and so bypasses the scheduler."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set

from kubesched.objects import Node, Pod


def refusals(nodes: Iterable[Node], pods: Iterable[Pod], unscheduled: Set[str]) -> dict[str, str]:
    """For each of the `unscheduled` pods that its kubelet would refuse, the reason, by UID."""
    if not unscheduled:
        return {}
    allocatable = {node.name: node.status.allocatable for node in nodes}
    taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
    refused = {}
    for pod in sorted(pods, key=lambda pod: pod.uid in unscheduled):
        name, wanted = pod.node_name, Counter({**pod.requests, "pods": 1})
        if pod.uid in unscheduled and name not in allocatable:
            refused[pod.uid] = f"its nodeName is {name}, and there is no such node"
        elif pod.uid in unscheduled and (
            short := [each for each in +wanted if taken[name][each] + wanted[each] > allocatable[name][each]]
        ):
            lack = " and ".join(short)
            refused[pod.uid] = f"its nodeName is {name}, whose kubelet would refuse it for lack of {lack}"
        elif not pod.finished:
            taken[name] += wanted
    return refused
