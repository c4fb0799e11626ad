"""Generated releases and drains, each in a namespace and on nodes of its own.

The verdict must not depend on how ties are broken. So a release is one workload, and the pods that a drain
moves are all of one size.
"""

import random
from dataclasses import dataclass, field

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import HOST, REQUIRED, manifest, node, pod, term, workload

RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


@dataclass
class Case:
    name: str
    nodes: list = field(default_factory=list)
    running: list = field(default_factory=list)
    policies: list = field(default_factory=list)
    """Created once the running workloads have their pods."""
    level: str = "privileged"
    release: list = field(default_factory=list)
    drained: str = ""
    unready: int | None = None
    """Which of the running pods, in the order of their names, stops being ready."""


def generate(seed):
    rng, case = random.Random(seed), Case(f"case-{seed}")
    (_drain if seed % 2 else _release)(rng, case)
    return case


def _nodes(case, sizes):
    case.nodes = [
        node(f"{case.name}-{n}", str(cpu), labels={"case": case.name}) for n, cpu in enumerate(sizes)
    ]


def _workload(case, kind, name, replicas, *, resources=None, context=None, pod_spec=None, **spec):
    container = {"name": "main", "image": "app", "resources": resources or {"requests": {"cpu": "1"}}}
    template = {
        "containers": [container | {"securityContext": context or {}}],
        "nodeSelector": {"case": case.name},
        "terminationGracePeriodSeconds": 0,
        **(pod_spec or {}),
    }
    count = {"DaemonSet": {}, "Job": {"parallelism": replicas}}.get(kind, {"replicas": replicas})
    return merge(workload(kind, name, template, **count, **spec), {"metadata": {"namespace": case.name}})


def _apart(name):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term(HOST, app=name)]}}}


def _release(rng, case):
    _nodes(case, [rng.randint(2, 4) for _ in range(rng.randint(2, 3))])
    kind = rng.choice(["Deployment", "Deployment", "Deployment", "StatefulSet", "DaemonSet", "Job"])
    resources = rng.choice([{"requests": {"cpu": "1"}}, {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}])
    options = {
        "resources": resources,
        "context": rng.choice([{}, RESTRICTED, RESTRICTED, {"capabilities": {"add": ["NET_ADMIN"]}}]),
    }
    options["pod_spec"] = rng.choice([{}, {}, {}, _apart("app")]) if kind != "DaemonSet" else {}
    if kind == "Deployment":
        surge, unavailable = rng.choice([("25%", "25%"), (1, 0), (0, 1), ("100%", 0)])
        options["strategy"] = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    if kind in ("Deployment", "StatefulSet") and rng.random() < 0.5:
        case.running = [_workload(case, kind, "app", 2, **options)]
        options["pod_spec"] = options["pod_spec"] | {"hostname": "second-version"}
    else:
        case.running = [_workload(case, "Deployment", "other", rng.randint(1, 2))]
    case.release = [_workload(case, kind, "app", rng.randint(2, 5), **options)]
    if kind == "Deployment" and rng.random() < 0.3:
        del case.release[0]["spec"]["replicas"]
        target = {"apiVersion": "apps/v1", "kind": kind, "name": "app"}
        bounds = {"scaleTargetRef": target, "minReplicas": rng.randint(2, 8), "maxReplicas": 9}
        case.release.append(
            manifest("autoscaling/v2", "HorizontalPodAutoscaler", "app", case.name, spec=bounds)
        )
    _policies(rng, case)


def _policies(rng, case):
    if rng.random() < 0.4:
        hard = {rng.choice(["pods", "requests.cpu", "limits.cpu", "count/pods"]): str(rng.randint(2, 8))}
        scopes = rng.choice([[], [], ["NotTerminating"], ["Terminating"], ["NotBestEffort"]])
        spec = {"hard": hard, "scopes": [] if "count/pods" in hard else scopes}
        case.policies.append(manifest("v1", "ResourceQuota", "team", case.name, spec=spec))
    if rng.random() < 0.25:
        bound = rng.choice([("max", "1"), ("max", "2"), ("min", "1"), ("min", "1500m"), ("default", "500m")])
        kind = "Container" if bound[0] == "default" else rng.choice(["Container", "Pod"])
        spec = {"limits": [{"type": kind, bound[0]: {"cpu": bound[1]}}]}
        case.policies.append(manifest("v1", "LimitRange", "bounds", case.name, spec=spec))
    if rng.random() < 0.25:
        case.level = rng.choice(["baseline", "restricted"])


def _drain(rng, case):
    _nodes(case, [3, rng.randint(2, 4), rng.randint(2, 4)])
    case.drained = case.nodes[0]["metadata"]["name"]
    kind = rng.choice(["Deployment", "Deployment", "StatefulSet", "Job"])
    special = rng.choice([*[{}] * 5, _apart("app"), {"volumes": [{"name": "scratch", "emptyDir": {}}]}])
    case.running = [_workload(case, kind, "app", rng.randint(2, 3), pod_spec=special)]
    if "affinity" not in special:
        case.running.append(_workload(case, "Deployment", "other", rng.randint(1, 3)))
    if rng.random() < 0.3:
        case.running.append(_workload(case, "DaemonSet", "agent", 0, resources={"requests": {"cpu": "0"}}))
    if rng.random() < 0.1:
        bare = pod("bare", None, on=case.drained, namespace=case.name, terminationGracePeriodSeconds=0)
        case.running.append(bare)
    for number in range(rng.choice([0, 1, 1, 1, 1, 1, 2])):
        amount = {
            rng.choice(["minAvailable", "maxUnavailable"]): rng.choice([0, 1, 1, 2, "34%", "50%", "100%"])
        }
        policy = {"unhealthyPodEvictionPolicy": rng.choice(["IfHealthyBudget", "AlwaysAllow"])}
        spec = {"selector": {"matchLabels": {"app": "app"}}, **amount, **policy}
        case.policies.append(manifest("policy/v1", "PodDisruptionBudget", f"b{number}", case.name, spec=spec))
    if rng.random() < 0.3:
        case.unready = rng.randrange(2)
    if rng.random() < 0.2:
        _policies(rng, case)
