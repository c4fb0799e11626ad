"""The pods to schedule."""

import random
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks import devices, sharing, volumes
from tests.benchmarks.cluster import POOLS, BenchmarkError, replica
from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, term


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


_URGENT = {"priorityClassName": "system-cluster-critical", "priority": 2_000_000_000}

WORKLOADS = {
    "basic": Workload(_replicas()),
    "spread": Workload(_replicas(**spread("web"))),
    "soft-spread": Workload(_replicas(**spread("web", "ScheduleAnyway"))),
    "affinity": Workload(_replicas(**near("web"))),
    "anti-affinity": Workload(_replicas(**apart("web")), _a_node_each),
    "soft-anti-affinity": Workload(_replicas(**rather_apart("web"))),
    "mixed": Workload(_mixed),
    "many-apps": Workload(_many_apps),
    "preemption": Workload(_replicas(cpu="3950m", **_URGENT), _full_nodes),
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
