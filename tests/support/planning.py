"""Generated clusters to plan for, and the optimum under ideal packing, from HiGHS.

The oracle reads the generator's own description of a cluster, and shares no code with the product.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

import highspy

from tests.support import devices
from tests.support.builders import HOST, REQUIRED, manifest, node, pod, term, workload

TYPE = "node.kubernetes.io/instance-type"
GPU = "nvidia.com/gpu"
# Millicores, MiB, GPUs and pods.
SIZES = {
    "small": (4000, 16384, 0, 110),
    "medium": (8000, 32768, 0, 110),
    "large": (16000, 65536, 0, 110),
    "compute": (16000, 32768, 0, 110),
    "huge": (32000, 131072, 0, 110),
    "gpu": (16000, 65536, 4, 110),
}
DAEMON = (100, 128, 0, 1)


def owned(name, app, cpu="1", *, kind="ReplicaSet", **fields):
    """A pod that its controller would make again."""
    made = pod(name, cpu, **{"labels": {"app": app}, **fields})
    version = "batch/v1" if kind == "Job" else "apps/v1"
    owner = {"apiVersion": version, "kind": kind, "name": app, "uid": f"uid-{app}", "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def with_gpus(made, count):
    resources = made["spec"]["containers"][0]["resources"]
    resources["requests"][GPU] = str(count)
    resources["limits"] = {GPU: str(count)}
    return made


def node_with_claimed_gpu(name):
    """A node with two devices, and a pod whose own claim holds one."""
    status = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}
    wanted = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    holder, claim = (
        owned(name, "train", on=name, resourceClaims=wanted, status=status),
        devices.allocated(name, name, "gpu-0", users=[name]),
    )
    holder["metadata"]["uid"] = name
    claim["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
    ]
    return [node(name), devices.resource_slice(name, devices.gpus(2)), holder, claim]


def budget(app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return manifest("policy/v1", "PodDisruptionBudget", app, "default", spec=spec)


@dataclass(frozen=True)
class App:
    name: str
    needs: tuple
    zone: str | None = None
    apart: bool = False
    bare: bool = False
    budgeted: bool = False

    def may_use(self, machine):
        return self.zone in (None, machine.zone) and bool(self.needs[2]) == (machine.type == "gpu")

    def pod(self, name, on=None):
        fields = {"requests": {"memory": f"{self.needs[1]}Mi"}, "on": on}
        if self.zone:
            fields["nodeSelector"] = {"topology.kubernetes.io/zone": self.zone}
        if self.apart:
            fields["affinity"] = {"podAntiAffinity": {REQUIRED: [term(HOST, app=self.name)]}}
        if self.needs[2]:
            fields["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        cpu = f"{self.needs[0]}m"
        made = (
            pod(name, cpu, labels={"app": self.name}, **fields)
            if self.bare
            else owned(name, self.name, cpu, **fields)
        )
        return with_gpus(made, self.needs[2]) if self.needs[2] else made


@dataclass
class Machine:
    name: str
    type: str
    zone: str
    apps: list = field(default_factory=list)

    @property
    def free(self):
        return [
            size - daemon - sum(app.needs[at] for app in self.apps)
            for at, (size, daemon) in enumerate(zip(SIZES[self.type], DAEMON, strict=True))
        ]

    def takes(self, app):
        fits = all(need <= free for need, free in zip(app.needs, self.free, strict=True))
        return fits and app.may_use(self) and not (app.apart and app in self.apps)

    def manifest(self):
        cpu, memory, gpus, _ = SIZES[self.type]
        more = (
            {"allocatable": {GPU: str(gpus)}, "taints": [{"key": GPU, "effect": "NoSchedule"}]}
            if gpus
            else {}
        )
        return node(self.name, f"{cpu}m", f"{memory}Mi", zone=self.zone, labels={TYPE: self.type}, **more)


@dataclass
class Cluster:
    machines: list
    pending: list = field(default_factory=list)

    def manifests(self):
        """With the ReplicaSets, so that the default profile spreads each one's pods."""
        placed = [(app, machine.name) for machine in self.machines for app in machine.apps]
        everyone = sorted([*placed, *((app, None) for app in self.pending)], key=lambda each: each[0].name)
        objects = [machine.manifest() for machine in self.machines]
        daemon = {"requests": {"memory": f"{DAEMON[1]}Mi"}, "tolerations": [{"operator": "Exists"}]}
        objects += [
            owned(f"agent-{each.name}", "agent", f"{DAEMON[0]}m", kind="DaemonSet", on=each.name, **daemon)
            for each in self.machines
        ]
        objects += [app.pod(f"{app.name}-{number}", on) for number, (app, on) in enumerate(everyone)]
        for app, count in Counter(app for app, _ in everyone if not app.bare).items():
            objects.append(replica_set := workload("ReplicaSet", app.name, replicas=count))
            replica_set["metadata"] |= {"uid": f"uid-{app.name}", "resourceVersion": "1"}
            replica_set["spec"]["template"]["spec"] = app.pod("template")["spec"]
            objects += [budget(app.name, maxUnavailable=1)] * app.budgeted
        return objects


def _app(rng, name, zones, *, gpus=False):
    cpu = rng.choices((100, 250, 500, 1000, 2000), (2, 3, 4, 3, 1))[0]
    needs = cpu, cpu * rng.choice((1, 2, 4, 4, 6)), rng.choice((1, 1, 2)) if gpus else 0, 1
    zone = rng.choice(zones) if rng.random() < 0.1 and not gpus else None
    return App(name, needs, zone, apart=rng.random() < 0.15, budgeted=rng.random() < 0.2)


def running(seed, nodes=None, load=None):
    """Up to 30 nodes of mixed sizes, about half full, with selectors, taints, anti-affinity and budgets."""
    rng, zones = random.Random(seed), ["a", "b", "c"]
    types = rng.sample(["small", "medium", "large", "compute"], rng.randint(1, 3))
    types += ["gpu"] * (rng.random() < 0.3)
    count, load = nodes or rng.randint(6, 30), load or rng.uniform(0.3, 0.7)
    machines = [Machine(f"node-{number:02}", rng.choice(types), zones[number % 3]) for number in range(count)]
    for gpus, scarce in ((False, 0), (True, 2)):
        pool = [each for each in machines if (each.type == "gpu") == gpus]
        left = load * sum(SIZES[each.type][scarce] for each in pool)
        for number in range(1000):
            app = _app(rng, f"{'train' if gpus else 'app'}{number}", zones, gpus=gpus)
            for _ in range(rng.randint(1, 4 if app.apart else 12)):
                if left > 0 and (able := [each for each in pool if each.takes(app)]):
                    rng.choices(able, [each.free[0] for each in able])[0].apps.append(app)
                    left -= app.needs[scarce]
            if left <= 0:
                break
    if rng.random() < 0.3 and (machine := rng.choice(machines)).takes(bare := App("bare", DAEMON, bare=True)):
        machine.apps.append(bare)
    return Cluster(machines)


def short_of_room(seed):
    """A cluster with pending pods, and the node to copy. With the new nodes it has about 30 at most."""
    rng = random.Random(seed)
    cluster = running(seed, rng.randint(3, 12), rng.uniform(0.7, 0.9))
    like = next((each for each in cluster.machines if each.type != "gpu"), None)
    if like is None:
        return short_of_room(seed + 1_000_000)
    left = rng.uniform(2, 14) * SIZES[like.type][0]
    while left > 0:
        app = _app(rng, f"new{len(cluster.pending)}", [like.zone])
        cluster.pending += [app] * (count := rng.randint(1, 4 if app.apart else 12))
        left -= count * app.needs[0]
    return cluster, like


def fewest_to_keep(cluster):
    """Only the pods of the nodes that go may move, and each may be put on any node that it fits."""
    pinned = [each for each in cluster.machines if any(app.bare for app in each.apps)]
    return _solve(cluster.machines, pinned, [])


def fewest_to_add(cluster, like, at_most):
    new = [Machine(f"new-{number}", like.type, like.zone) for number in range(at_most)]
    return _solve([*cluster.machines, *new], cluster.machines, cluster.pending) - len(cluster.machines)


def _solve(machines, pinned, pending):
    """The solver's proven bound on the nodes used. If it runs out of time, that errs against the product."""
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("time_limit", 20.0)
    solver.setOptionValue("threads", 1)
    fixed = {each.name for each in pinned}
    kept = [solver.addIntegral(lb=int(each.name in fixed), ub=1) for each in machines]
    apps = [
        *dict.fromkeys([*pending, *(app for each in machines if each.name not in fixed for app in each.apps)])
    ]
    placed = {
        (app, at): solver.addIntegral(lb=0, ub=1 if app.apart else 110)
        for app in apps
        for at, machine in enumerate(machines)
        if machine.takes(app)
    }
    for app in apps:
        leaving = solver.qsum(
            each.apps.count(app) * (1 - keep) for each, keep in zip(machines, kept, strict=True)
        )
        arriving = solver.qsum(placed[app, at] for at in range(len(machines)) if (app, at) in placed)
        solver.addConstr(arriving - leaving == pending.count(app))
    for at, machine in enumerate(machines):
        for resource, free in enumerate(machine.free):
            used = solver.qsum(app.needs[resource] * placed[app, at] for app in apps if (app, at) in placed)
            solver.addConstr(used - free * kept[at] <= 0)
        if at and machine.name.startswith("new-") and machines[at - 1].name.startswith("new-"):
            solver.addConstr(kept[at] <= kept[at - 1])
    solver.minimize(solver.qsum(kept))
    assert solver.getModelStatus() in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kTimeLimit)
    return -int(-(solver.getInfo().mip_dual_bound - 1e-6) // 1)
