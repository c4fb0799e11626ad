"""The queue's entries, and the events that it is told of."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from kubesched.framework._events import Change
from kubesched.framework._status import Status
from kubesched.objects import Object, Pod

ANY_PLUGIN = "*"
"""Stands for the rejecting plugin when there is none, as in a cluster without nodes."""


class Pool(Enum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in flight"

    __hash__ = object.__hash__  # Enum's own is written in Python.


class Wake(IntEnum):
    """How soon a pod is tried again."""

    NONE = 0
    RATE_LIMITED = 1
    """After its backoff, and it gives way to new pods: such a retry usually fails."""
    AFTER_BACKOFF = 2
    NOW = 3


class ClusterEvent(NamedTuple):
    kind: type[Object]
    change: Change
    old: Any
    new: Any


class PartialKey(NamedTuple):
    """An equivalence key for all plugins but one, whose hints are still asked about each pod."""

    plugin: str
    key: Hashable


@dataclass(slots=True, eq=False)
class PendingPod:
    pod: Pod
    timestamp: float
    pool: Pool = Pool.GATED
    attempts: int = 0
    first_attempt: float | None = None
    rejections: int = 0
    errors: int = 0
    """Consecutive errors. Their backoff is counted separately from that of rejections."""
    rejected_by: Collection[str] = ()
    pending_on: Collection[str] = ()
    own_hints: str = ""
    """The plugin whose hints are asked about it even while another pod represents it."""
    gate: Status | None = None
    priority: int | None = None
    """As of its last attempt. Its group's may take the place of its own."""
    awaited_key: Any = None
    """What an async QueueSort plugin last answered."""
    reported: tuple[str, str, str] | None = None
    """The reason, message and nominated node last written to the pod's status."""
    reported_generation: int = 0
    unconfirmed_nominations: list[str] = field(default_factory=list)
    """Nominations that we wrote and the watch has yet to show."""
    wake: Wake = Wake.NONE
    """How it was last woken. While it is in flight: how it will be, should the attempt fail."""
    flushed: bool = False
    """Whether it is being retried only because it had been unschedulable for too long."""

    def with_priority(self, pod: Pod) -> Pod:
        """A version of the pod, with the priority that it was last tried with."""
        return pod if self.priority in (None, pod.priority) else pod.with_spec(priority=self.priority)
