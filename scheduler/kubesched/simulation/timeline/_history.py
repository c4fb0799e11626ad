"""When each pod of a timed run arrived, started and left."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kubesched.objects import Pod
from kubesched.simulation._kinds import ResourceSlice
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._operators.gangs import group_name
from kubesched.simulation.input._timing import Timetable

DEVICES = "devices"
"""Stands beside the resources, for the devices of claims."""
_QUEUE, _DEFAULT_QUEUE = "scheduling.volcano.sh/queue-name", "default"


@dataclass(slots=True)
class Stay:
    """One pod's times, in seconds from the start of the run."""

    arrived: float
    started: float | None = None
    left: float | None = None
    succeeded: bool = False
    scheduled: bool = True
    """False if it came with a node, and so never waited."""
    key: str = ""
    group: tuple[str, str] | None = None
    queue: str = _DEFAULT_QUEUE
    requests: Mapping[str, int] = field(default_factory=dict)
    devices: Sequence[str] = ()
    claims: int = 0

    def amount(self, resource: str) -> int:
        """A claim that was never allocated counts as one device."""
        return (len(self.devices) or self.claims) if resource == DEVICES else self.requests.get(resource, 0)


class History:
    def __init__(self, box: Sandbox, timetable: Timetable) -> None:
        self._box = box
        self.stays: dict[str, Stay] = {}
        """By UID, in order of arrival."""
        self.capacities: list[tuple[float, Counter[str]]] = []
        """What the nodes that are not cordoned offer, from each of these seconds on."""
        # From the files, so that configurations with and without queues are reported alike.
        self._queues = {
            (each.namespace or box.applier.namespace, each.name): str(spec["queue"])
            for each in timetable.sources()
            if each.kind == "PodGroup" and isinstance(spec := each.manifest.get("spec"), dict)
            if spec.get("queue")
        }

    def describe(self, pod: Pod, arrived: float = 0.0) -> Stay:
        """The pod's stay, with all that the report needs to know of the pod."""
        stay = self.stays.get(pod.uid) or self.stays.setdefault(pod.uid, Stay(arrived))
        if not stay.key:
            stay.key, stay.requests, stay.claims = pod.key, pod.requests, len(pod.spec.resource_claims)
            stay.group = (pod.namespace, name) if (name := group_name(pod)) else None
            named = self._queues.get(stay.group) if stay.group else None
            stay.queue = named or self._queue_of(pod)
        return stay

    def count_capacity(self, second: float) -> None:
        total: Counter[str] = Counter()
        for node in self._box.nodes:
            total.update({} if node.spec.unschedulable else node.status.allocatable)
        slices = self._box.cluster.all(ResourceSlice)
        total[DEVICES] = sum(len(each.get("spec", {}).get("devices", ())) for each in slices)
        self.capacities.append((second, total))

    def _queue_of(self, pod: Pod) -> str:
        return self._box.engine.queue.queue_of(pod) or pod.annotations.get(_QUEUE) or _DEFAULT_QUEUE
