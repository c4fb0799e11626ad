"""Why a pod whose spec sets `nodeName`, and which so bypasses the scheduler, would not start."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set

from kubesched.objects import Node, Pod
from kubesched.simulation._kinds import PersistentVolumeClaim, StorageClass
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.volumes._controller import waits_for_scheduler


def refusals(nodes: Iterable[Node], pods: Iterable[Pod], unscheduled: Set[str]) -> dict[str, str]:
    """For each of the `unscheduled` pods that its kubelet would refuse, the reason, by UID."""
    if not unscheduled:
        return {}
    by_name = {node.name: node for node in nodes}
    taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
    refused = {}
    for pod in sorted(pods, key=lambda pod: pod.uid in unscheduled):
        name, wanted = pod.node_name, Counter({**pod.requests, "pods": 1}) + Counter(_host_ports(pod))
        if pod.uid in unscheduled and name not in by_name:
            refused[pod.uid] = f"its nodeName is {name}, and there is no such node"
        elif pod.uid in unscheduled and (why := _objection(pod, by_name[name], wanted, taken[name])):
            refused[pod.uid] = f"its nodeName is {name}, whose kubelet would refuse it {why}"
        elif not pod.finished:
            taken[name] += wanted
    return refused


def unbound_volume(box: Sandbox, pod: Pod, *, new: bool = False) -> str:
    """Why a pod that has a node never gets one of its volumes, or the empty string.

    Only for a `new` pod is a missing claim a reason: a dump may leave claims out.
    """
    for volume in pod.spec.volumes if pod.node_name and pod.status.phase == "Pending" else ():
        source = volume.persistent_volume_claim
        name = source.claim_name if source else f"{pod.name}-{volume.name}" * (volume.ephemeral is not None)
        claim = box.cluster.get(PersistentVolumeClaim, name, pod.namespace) if name else None
        if claim and waits_for_scheduler(claim, lambda name: box.cluster.get(StorageClass, name)):
            return (
                f"its nodeName bypasses the scheduler, so its claim {name}, which is WaitForFirstConsumer, "
                "never gets a volume; use a nodeSelector instead"
            )
        if new and name and not (claim and claim["spec"].get("volumeName")):
            return f"its claim {name} is {'not bound' if claim else 'missing'}"
    return ""


def _objection(pod: Pod, node: Node, wanted: Counter[str], taken: Counter[str]) -> str:
    room = {**node.status.allocatable, **dict.fromkeys(_host_ports(pod), 1)}
    if short := [each for each in wanted if taken[each] + wanted[each] > room.get(each, 0)]:
        return f"for lack of {' and '.join(short)}"
    required = pod.spec.affinity.node_affinity.required
    if not pod.spec.node_selector.items() <= node.labels.items() or (required and not required.matches(node)):
        return "for its node selector or affinity"
    taints = (each for each in node.spec.taints if each.effect == "NoExecute" and not pod.tolerates(each))
    return next((f"for the taint {each.key}:NoExecute" for each in taints), "")


def _host_ports(pod: Pod) -> set[str]:
    return {
        f"host port {port.host_ip}{':' * bool(port.host_ip)}{port.host_port}/{port.protocol}"
        for container in pod.spec.containers
        for port in container.ports
        if port.host_port
    }
