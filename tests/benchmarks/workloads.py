"""The pods to schedule."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks import devices, sharing, volumes
from tests.benchmarks.cluster import POOLS, BenchmarkError, node_name, replica
from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, manifest, term, workload


class Workload(NamedTuple):
    unit: Callable
    """From a number: the claims and volumes of one pod, and last the pod."""
    fixtures: Callable = lambda size: ()
    """What all its pods need, and scheduling leaves as it is."""
    gates: tuple[str, ...] = ()
    """To turn on in the API server and in both schedulers."""

    def units(self, numbers):
        """The pods apart from what must be there before them."""
        units = [self.unit(number) for number in numbers]
        return [each for unit in units for each in unit[:-1]], [unit[-1] for unit in units]


def spread(app, when="DoNotSchedule", **fields):
    constraint = {**term(ZONE, app=app), "maxSkew": 5, "whenUnsatisfiable": when, **fields}
    return {"topologySpreadConstraints": [constraint]}


def near(app):
    return {"affinity": {"podAffinity": {REQUIRED: [term(ZONE, app=app)]}}}


def apart(app):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term(HOST, app=app)]}}}


def rather_apart(app):
    wish = {"weight": 10, "podAffinityTerm": term(HOST, app=app)}
    return {"affinity": {"podAntiAffinity": {PREFERRED: [wish]}}}


def _replicas(**spec):
    return lambda number: [replica(f"measured-{number}", "web", **spec)]


def _mixed(number):
    rng = random.Random(number)
    index = rng.randrange(200)
    app, pool = f"app-{index}", {"nodeSelector": {"pool": f"pool-{index // 5 % POOLS}"}}
    rule = ({}, pool, spread(app), rather_apart(app), apart(app))[index % 5]
    cpu, memory = f"{rng.randrange(10, 300)}m", f"{rng.randrange(64, 900)}Mi"
    return [replica(f"measured-{number}", app, cpu, memory, **rule)]


def _many_apps(number):
    app = f"app-{number // 3}"
    return [replica(f"measured-{number}", app, **spread(app, "ScheduleAnyway"), **rather_apart(app))]


def _a_node_each(size):
    if size.pods > size.nodes:
        raise BenchmarkError(f"each of the {size.pods} pods needs a node, and there are {size.nodes}")
    return ()


def _full_nodes(size):
    if size.running < size.nodes:
        raise BenchmarkError("preemption needs a running pod on every node")
    return _a_node_each(size)


def _some_full_nodes(size):
    """With a preemptor for every second node, kube-scheduler has been seen to leave one pending."""
    return _full_nodes(size._replace(pods=3 * math.ceil(size.pods / _ONE_PREEMPTOR_IN)))


def _some_preemptors(number):
    """One priority, so that they queue in turn and none evicts another. Plain pods leave a preemptor room."""
    app, cpu = ("web", "1m") if number % _ONE_PREEMPTOR_IN else ("urgent", "3950m")
    return [replica(f"measured-{number}", app, cpu, **_URGENT)]


def _owned(pod, kind):
    name = pod["metadata"]["labels"]["app"]
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def _served(number):
    return [_owned(replica(f"measured-{number}", "shop"), "ReplicaSet")]


def _service(size):
    spec = {"selector": {"app": "shop"}, "ports": [{"port": 80}]}
    return manifest("v1", "Service", "shop", "default", spec=spec), workload("ReplicaSet", "shop")


def _daemon(number):
    which, host = divmod(number, _DAEMON_SET_NODES)
    only = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name(host)]}]}
    troubles = "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "not-ready", "unreachable"
    pod = replica(
        f"measured-{number}",
        f"agent-{which}",
        affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [only]}}},
        tolerations=[{"key": f"node.kubernetes.io/{each}", "operator": "Exists"} for each in troubles],
    )
    return [_owned(pod, "DaemonSet")]


def _daemon_nodes(size):
    return _a_node_each(size._replace(pods=min(size.pods, _DAEMON_SET_NODES)))


def _gated(size):
    """Each would be woken by every measured pod, were it not for its gate."""
    held = {"role": "fixture", "schedulingGates": [{"name": "example.com/quota"}], **near("web")}
    return (replica(f"gated-{number}", "gated", **held) for number in range(min(10_000, 10 * size.pods)))


def _tenants(size):
    """Half of the namespaces are selected. Each has databases, which together are on every fifth node."""
    for number in range(_NAMESPACES):
        labels = {"tier": ("production", "staging")[number % 2]}
        yield manifest("v1", "Namespace", f"tenant-{number}", metadata={"labels": labels})
    for number, host in enumerate(range(0, size.nodes, 5)):
        where = {"namespace": f"tenant-{number % _NAMESPACES}", "on": node_name(host)}
        yield replica(f"database-{number}", "database", role="fixture", **where)


_ONE_PREEMPTOR_IN, _DAEMON_SET_NODES, _NAMESPACES = 10, 200, 100
_URGENT = {"priorityClassName": "system-cluster-critical", "priority": 2_000_000_000}
_PRODUCTION_DATABASES = term(HOST, app="database") | {
    "namespaceSelector": {"matchLabels": {"tier": "production"}}
}

WORKLOADS = {
    "basic": Workload(_replicas()),
    "service": Workload(_served, _service),
    "daemons": Workload(_daemon, _daemon_nodes),
    "gated": Workload(_replicas(), _gated),
    "spread": Workload(_replicas(**spread("web"))),
    "soft-spread": Workload(_replicas(**spread("web", "ScheduleAnyway"))),
    "affinity": Workload(_replicas(**near("web"))),
    "anti-affinity": Workload(_replicas(**apart("web")), _a_node_each),
    "soft-anti-affinity": Workload(_replicas(**rather_apart("web"))),
    "namespaces": Workload(
        _replicas(affinity={"podAntiAffinity": {REQUIRED: [_PRODUCTION_DATABASES]}}), _tenants
    ),
    "mixed": Workload(_mixed),
    "many-apps": Workload(_many_apps),
    "preemption": Workload(_replicas(cpu="3950m", **_URGENT), _full_nodes),
    "some-preemptors": Workload(_some_preemptors, _some_full_nodes),
    "bound-volumes": Workload(volumes.bound, volumes.fixtures),
    "volumes": Workload(volumes.assorted, volumes.fixtures),
    "devices": Workload(devices.claiming, devices.fixtures),
    "shared-gpus": Workload(sharing.sharing, sharing.shared_fixtures, ("DRAConsumableCapacity",)),
    "partitioned-gpus": Workload(
        sharing.partitioning, sharing.partitioned_fixtures, ("DRAPartitionableDevices",)
    ),
}


def gates_of(names):
    return {gate: True for name in names for gate in WORKLOADS[name].gates}
