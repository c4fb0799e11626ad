"""The groups of the APIs that the built-in plugins read, and their members."""

from tests.support.admin import eventually
from tests.support.builders import enabling, manifest, pod

VOLCANO = "scheduling.volcano.sh/v1beta1"
GROUP_NAME, ROLE = "scheduling.k8s.io/group-name", "volcano.sh/task-spec"
REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"
BOTH_GATES = {"GenericWorkload": True, "GangScheduling": True}


def annotated(made, annotations):
    made["metadata"].setdefault("annotations", {}).update(annotations)
    return made


def in_phase(made, phase):
    return {**made, "status": {"phase": phase}}


class Api:
    def members(self, group, count, cpu="1", **spec):
        return [self.member(group, index, cpu, **spec) for index in range(count)]

    def gang(self, name, size, cpu="1", **spec):
        return [self.group(name, size), *self.members(name, size, cpu, **spec)]


class Volcano(Api):
    def group(self, name, minimum, **spec):
        return manifest(VOLCANO, "PodGroup", name, "default", spec={"minMember": minimum, **spec})

    def member(self, group, index, cpu="1", role=None, **spec):
        return annotated(
            pod(f"{group}-{index}", cpu, **spec), {GROUP_NAME: group} | ({ROLE: role} if role else {})
        )

    def options(self, *others, **args):
        return {"profile": enabling("VolcanoGangs", *others, VolcanoGangs=args)}


class Coscheduling(Api):
    def group(self, name, minimum):
        return manifest(
            "scheduling.x-k8s.io/v1alpha1", "PodGroup", name, "default", spec={"minMember": minimum}
        )

    def member(self, group, index, cpu="1", **spec):
        return pod(f"{group}-{index}", cpu, labels={"scheduling.x-k8s.io/pod-group": group}, **spec)

    def options(self, *others):
        profile = enabling("Coscheduling", *others)
        profile["plugins"]["queueSort"] = {"disabled": [{"name": "Coscheduling"}]}
        return {"profile": profile}


class Kubernetes(Api):
    def __init__(self, api="v1beta1", version=(1, 37)):
        self.api, self.version = f"scheduling.k8s.io/{api}", version

    def group(self, name, minimum, **spec):
        policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
        return manifest(self.api, "PodGroup", name, "default", spec={"schedulingPolicy": policy, **spec})

    def member(self, group, index, cpu="1", **spec):
        return pod(f"{group}-{index}", cpu, schedulingGroup={"podGroupName": group}, **spec)

    def options(self, *others):
        return {"profile": enabling(*others), "gates": BOTH_GATES, "version": self.version}


class Workload(Kubernetes):
    def __init__(self, version=(1, 35)):
        super().__init__("v1alpha1", version)

    def group(self, name, minimum):
        groups = [{"name": "workers", "policy": {"gang": {"minCount": minimum}}}]
        return manifest(self.api, "Workload", name, "default", spec={"podGroups": groups})

    def member(self, group, index, cpu="1", ref=(), **spec):
        return pod(
            f"{group}-{index}", cpu, workloadRef={"name": group, "podGroup": "workers", **dict(ref)}, **spec
        )


def nodes_of(rig, group):
    """Where each unfinished member is, in order of name. None for a pending one."""
    pods = sorted(rig.box.pods, key=lambda each: each.name)
    return [
        each.node_name or None for each in pods if each.name.startswith(f"{group}-") and not each.finished
    ]


def stored(rig, group):
    versions = lambda kind: (kind.api_version, *kind.fallback_versions)  # noqa: E731
    kind = next(
        k for k in rig.engine.reflectors if k.kind == group["kind"] and group["apiVersion"] in versions(k)
    )
    return rig.cluster.get(kind, group["metadata"]["name"], "default")


def conditions(group):
    found = group.get("status", {}).get("conditions", ())
    return [(each["type"], each["status"], each.get("reason")) for each in found]


def group_events(rig, reason):
    return [each["note"] for each in rig.events(reason) if each["regarding"]["kind"] != "Pod"]


async def status_of(admin, group, **fields):
    """Wait until the group on the real API server has these fields in its status, and return it."""

    async def reached():
        now = await admin.get(group)
        return fields.items() <= now.get("status", {}).items() and now

    return await eventually(reached)
