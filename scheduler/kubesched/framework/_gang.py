"""Pods that are bound together or not at all."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kubesched.objects import Pod


class Topology(NamedTuple):
    """All of a gang's members go to nodes with one value of the label `key`."""

    key: str
    required: bool = True
    """If False, the gang spans several values when no single one has room."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Gang:
    """What a plugin's `gang(pod)` returns for a pod that belongs to a group."""

    name: str
    """For messages, such as `PodGroup default/training`."""
    members: Collection[Pod]
    """All of the group's pods, pending or bound."""
    min_members: int
    min_resources: Mapping[str, int] = field(default_factory=dict)
    """What the cluster must have free for the group, counting what its members take."""
    timeout: float = 60.0
    """How long the members hold their room while some wait in Permit."""
    backoff: float = 0.0
    """How long after a failed attempt the members are left alone, whatever changes."""
    on_rejected: Callable[[str], Awaitable[object]] | None = None
    """Told why the gang does not fit, outside the scheduling cycle."""
    priority: int | None = None
    """The group's own, which takes the place of its members'."""
    may_preempt: bool = True
    succeeded: Collection[Pod] = ()
    """Members that have finished their work. They count towards every minimum."""
    min_per_role: Mapping[str, int] = field(default_factory=dict)
    role_of: Callable[[Pod], str] | None = None
    topology: Topology | None = None
    disruption: Literal["single", "all"] | None = None
    """Whether its members may be preempted one at a time, or only all together. None if it does not say."""

    def __post_init__(self) -> None:
        numbers = (self.min_members, self.timeout, self.backoff, *self.min_resources.values())
        numbers += (self.priority or 0, *self.min_per_role.values())
        if not all(isinstance(each, int | float) for each in numbers):
            raise TypeError("a Gang's minimums, priority, timeout and backoff must be numbers")
        if self.min_per_role and not callable(self.role_of):
            raise TypeError("a Gang with min_per_role needs role_of, a function that gives a pod's role")
        if not isinstance(self.topology, Topology | None):
            raise TypeError("a Gang's topology must be a Topology")
