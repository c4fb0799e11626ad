"""What can be said of a pod to someone who may read its namespace, but not the whole cluster."""

import re
from collections.abc import Iterator, Sequence

from kubesched.explanation._explanation import Cause, Explanation, explain
from kubesched.objects import Pod
from kubesched.simulation._kinds import PersistentVolumeClaim
from kubesched.simulation._sandbox import Sandbox

# These depend on the pod and the node alone, so they hold whatever else is hidden.
_OF_THE_NODE = ("cordoned", "node-condition", "taint", "node-selector", "node-affinity", "node-feature")
_SUMMARY = re.compile(r"0/\d+ nodes are available: (.*?)\.(?: |$)")
_CODES = {
    "Insufficient": "insufficient-resource",
    "Too many pods": "too-many-pods",
    "free ports": "host-port",
    "were unschedulable": "cordoned",
    "untolerated taint": "taint",
    "PersistentVolume's node affinity": "volume-elsewhere",
    "volume node affinity": "volume-elsewhere",
    "volume zone": "volume-elsewhere",
    "node affinity": "node-affinity",
    "required features": "node-feature",
    "existing pods anti-affinity": "others-anti-affinity",
    "pod anti-affinity": "pod-anti-affinity",
    "pod affinity": "pod-affinity",
    "missing required label": "spread-label-missing",
    "topology spread": "spread-skew",
    "unbound immediate": "claim-unbound",
    "persistentvolumeclaim": "claim-unusable",
    "available persistent volumes": "no-volume",
    "enough free storage": "no-volume",
    "max volume count": "volume-limit",
    "no available disk": "volume-in-use",
    "ReadWriteOncePod": "volume-in-use",
    "allocate all claims": "insufficient-devices",
}
"""By words of kube-scheduler's reasons. The first that is found counts."""


async def reported(box: Sandbox, pod: Pod, hidden: Sequence[str]) -> Explanation:
    """Its scheduler's last words, and the causes that the visible objects prove. The sandbox has those."""
    judged = await explain(box.engine.decider, pod, with_fixes=False)
    answer = Explanation(pod.key, bound_to=judged.bound_to, workload=judged.workload, untried=judged.untried)
    if answer.bound_to:
        return answer
    condition = pod.condition("PodScheduled")
    answer.message = condition.message if condition else ""
    answer.nominated_node = pod.status.nominated_node_name or None
    gates = [
        Cause("", f"waits for the scheduling gate {it.name}", [], 0, "scheduling-gate")
        for it in pod.spec.scheduling_gates
    ]
    claims = [] if PersistentVolumeClaim.plural in hidden else [*_missing_claims(box, pod)]
    proven = [
        Cause(it.plugin, it.text, it.nodes, 0, it.code) for it in judged.causes if it.code in _OF_THE_NODE
    ]
    answer.causes = [*gates, *claims, *_causes_in(answer.message), *proven]
    return answer


def _missing_claims(box: Sandbox, pod: Pod) -> Iterator[Cause]:
    for claim in filter(None, (each.persistent_volume_claim for each in pod.spec.volumes)):
        if not box.cluster.get(PersistentVolumeClaim, claim.claim_name, pod.namespace):
            text = f"claim {claim.claim_name} does not exist in namespace {pod.namespace}"
            yield Cause("", text, [], 0, "claim-unusable")


def _causes_in(message: str) -> list[Cause]:
    """Those that freed room may cure come first, as the nearest misses would."""
    summary = _SUMMARY.match(message)
    causes = [
        Cause("", each, [], 0, next((code for words, code in _CODES.items() if words in each), "other"))
        for each in (re.split(r", (?=\d+ )", summary[1]) if summary else ())
    ]
    return sorted(causes, key=lambda each: each.code in _OF_THE_NODE)
