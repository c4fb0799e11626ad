"""The batch plugins on GPU nodes, and jobs for them, as Volcano's PodGroups."""

from tests.support.builders import manifest
from tests.support.gangs import GPU, gpu_node, gpu_pod
from tests.support.groups import GROUP_NAME, ROLE, VOLCANO, annotated
from tests.support.rig import scheduling

QUEUE_NAME = "scheduling.volcano.sh/queue-name"
BATCH = ("JobSort", "VolcanoGangs", "JobPreemption", "NodeHolds", "FairQueues")


def profile(*names):
    plugins = {
        "enabled": [{"name": name} for name in names],
        "disabled": [{"name": "PrioritySort"}, {"name": "DefaultPreemption"}],
    }
    arguments = [{"name": "VolcanoGangs", "args": {"replacesVolcano": True}}]
    return {"plugins": {"multiPoint": plugins}, "pluginConfig": arguments}


def batch(*objects, plugins=(), names=BATCH, **options):
    enabled = profile(*names, *(each.name for each in plugins))
    return scheduling(*objects, plugins=plugins, profile=enabled, **options)


def gpu_nodes(names, **options):
    return [gpu_node(name, **options) for name in names]


def member(group, index, gpus=8, role=None, **spec):
    made = gpu_pod(f"{group}-{index}", gpus, **spec)
    return annotated(made, {GROUP_NAME: group} | ({ROLE: role} if role else {}))


def pod_group(name, minimum, **spec):
    return manifest(VOLCANO, "PodGroup", name, "default", spec={"minMember": minimum, **spec})


def job(name, size, gpus=8, minimum=None, group=None, **spec):
    """A group and its pods. `size` is their number, or the nodes that they run on."""
    nodes = [None] * size if isinstance(size, int) else size
    pods = [member(name, index, gpus, on=node, **spec) for index, node in enumerate(nodes)]
    return [pod_group(name, minimum or len(pods), **(group or {})), *pods]


def queue(name, **spec):
    """A number for `capability`, `deserved` or `guarantee` is one of GPUs."""
    for field in ("capability", "deserved", "guarantee"):
        if isinstance(spec.get(field), int):
            spec[field] = {GPU: str(spec[field])}
    if "guarantee" in spec:
        spec["guarantee"] = {"resource": spec["guarantee"]}
    return manifest(VOLCANO, "Queue", name, spec=spec)


def work(name, count, gpus=1, first=0, **spec):
    """Lone pods in the queue of that name."""
    pods = (gpu_pod(f"{name}-{index}", gpus, **spec) for index in range(first, first + count))
    return [annotated(each, {QUEUE_NAME: name}) for each in pods]


def where(rig, name):
    """The nodes of a job's pods, or of a lone pod."""
    pods = rig.engine.cache.pods()
    return sorted(each.node_name for each in pods if name in (each.name, each.name.rpartition("-")[0]))


def evicted(rig):
    return sorted(each["regarding"]["name"] for each in rig.events("Preempted"))
