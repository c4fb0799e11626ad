"""The shapes of the running and waiting pods that ask for GPUs."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from kubesched import Handle, Pod
from kubesched_plugins._node_resources.names import is_extended

MAX_KINDS = 8
"""How many kinds of GPU are read of one pod, and packed in one cluster."""
_READ_AT_ONCE = 1000
DRIFT = 1 / 16
"""By what fraction the workload or the free GPU may change before costs are worked out anew."""


class Kind(NamedTuple):
    """A kind of GPU: an extended resource, or a DeviceClass."""

    name: str
    is_class: bool = False


class Shape(NamedTuple):
    """What a pod asks for, with the GPUs of one kind."""

    cpu: int
    memory: int
    gpus: int = 0
    capacity: tuple[tuple[str, float], ...] = ()
    """Of each device."""


class ShapeCounts:
    """How many pods have each shape, and how far that has moved since `mark`."""

    def __init__(self) -> None:
        self.pods: Counter[Shape] = Counter()
        self.size = 0
        self._gpus = self._drift = 0
        self._moved: Counter[Shape] = Counter()

    @property
    def drifted(self) -> bool:
        return self._drift > self._gpus * DRIFT

    def mark(self) -> None:
        self._drift, self._moved = 0, Counter()

    def add(self, shape: Shape, pods: int) -> None:
        self.size += pods
        self._gpus += pods * shape.gpus
        self._drift += (abs(self._moved[shape] + pods) - abs(self._moved[shape])) * shape.gpus
        for counts in (self.pods, self._moved):
            counts[shape] += pods
            if not counts[shape]:
                del counts[shape]


class Workload:
    """Changes are only noted as they come, and read in `catch_up`. By then a pod's claims exist."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.kinds: dict[Kind, ShapeCounts] = {}
        self.other_cpu = self.other_memory = 0
        """What the pods without GPUs request."""
        self._sightings: Counter[str] = Counter()
        """By UID. A pod that waits to be bound is both pending and on a node, and counts once."""
        self._unread: dict[str, Pod] = {}
        self._counted: dict[str, dict[Kind, Shape]] = {}
        handle.observe(Pod, self._changed)
        handle.observe_pending(self._changed)

    def catch_up(self) -> None:
        if not self._unread:
            return
        for uid in list(islice(self._unread, _READ_AT_ONCE)):
            self._count(uid, self.shapes_of(self._unread.pop(uid), allocated=True))
        if not self._unread:
            self._unread.clear()  # An emptied dictionary is as slow to walk as a full one.

    def shapes_of(self, pod: Pod, *, allocated: bool) -> dict[Kind, Shape]:
        """`allocated` says whether to include the claims that have their devices."""
        requests = pod.requests
        cpu, memory = requests["cpu"], requests["memory"]
        extended = (name for name, amount in requests.items() if amount > 0 and is_extended(name))
        shapes = {Kind(name): Shape(cpu, memory, requests[name]) for name in islice(extended, MAX_KINDS)}
        for request in self._handle.devices.requests(pod)[:MAX_KINDS]:
            if allocated or not request.allocated:
                # Several requests of one class count as more devices of the first one's size.
                kind = Kind(request.device_class, is_class=True)
                shape = shapes.get(kind) or Shape(cpu, memory, 0, tuple(sorted(request.capacity.items())))
                shapes[kind] = shape._replace(gpus=shape.gpus + request.count)
        return shapes

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if (
            old
            and new
            and old.uid == new.uid
            and old.requests == new.requests
            and not new.spec.resource_claims
        ):
            return
        for pod, sign in ((new, 1), (old, -1)):
            if pod and _may_use_gpus(pod):
                self._sight(pod, sign)
            elif pod:
                self.other_cpu += sign * pod.requests["cpu"]
                self.other_memory += sign * pod.requests["memory"]

    def _sight(self, pod: Pod, sign: int) -> None:
        uid = pod.uid
        self._sightings[uid] += sign
        if sign > 0:
            if pod.spec.resource_claims or not self._is_counted(pod):
                self._unread[uid] = pod
        elif not self._sightings[uid]:
            del self._sightings[uid]
            self._unread.pop(uid, None)
            self._count(uid, {})

    def _is_counted(self, pod: Pod) -> bool:
        """A resize changes only CPU and memory."""
        shape = next(iter(self._counted.get(pod.uid, {}).values()), None)
        return shape is not None and shape[:2] == (pod.requests["cpu"], pod.requests["memory"])

    def _count(self, uid: str, shapes: dict[Kind, Shape]) -> None:
        before = self._counted.pop(uid, {})
        if shapes:
            self._counted[uid] = shapes
        if shapes == before:
            return
        for kind, shape in shapes.items():
            if kind not in self.kinds:
                self.kinds[kind] = ShapeCounts()
            self.kinds[kind].add(shape, 1)
        for kind, shape in before.items():
            self.kinds[kind].add(shape, -1)
            if not self.kinds[kind].size:
                del self.kinds[kind]


def _may_use_gpus(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims) or "/" in "".join(pod.requests)
