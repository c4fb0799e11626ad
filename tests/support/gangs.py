"""A gang plugin that is told everything in pods' annotations, and ways to write its pods."""

import json

from kubesched import Gang, Plugin, Pod, Topology
from tests.support.builders import node, pod

GPU, RACK = "example.com/gpu", "rack"


class Gangs(Plugin):
    watches = (Pod,)

    @staticmethod
    def _key(pod):
        return [pod.labels["gang"]] if "gang" in pod.labels else []

    def gang(self, pod):
        if not self._key(pod):
            return None
        fields = json.loads(pod.annotations["gang"])
        fields["topology"] = Topology(*fields["topology"]) if "topology" in fields else None
        members = self.handle.store(Pod).lookup(self._key, pod.labels["gang"])
        return Gang(
            name=pod.labels["gang"], members=members, role_of=lambda it: it.labels.get("role", ""), **fields
        )

    def wake_on(self):
        return []


def gpu_node(name, gpus=8, rack=None, cpu="64", **options):
    labels = {RACK: rack} if rack else {}
    return node(name, cpu, labels=labels | options.pop("labels", {}), allocatable={GPU: str(gpus)}, **options)


def gpu_pod(name, gpus, cpu="1", **spec):
    return pod(name, cpu, requests={GPU: str(gpus)} if gpus else {}, **spec)


def join(name, pods, minimum=None, **fields):
    """Make these pods a gang. `fields` are those of `Gang`."""
    for each in pods:
        each["metadata"].setdefault("labels", {})["gang"] = name
        each["metadata"]["annotations"] = {
            "gang": json.dumps({"min_members": minimum or len(pods), **fields})
        }
    return pods


def members(name, sizes, **spec):
    return [gpu_pod(f"{name}-{index}", gpus, **spec) for index, gpus in enumerate(sizes)]
