"""Pods that are bound together or not at all."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from kubesched.objects import Pod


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

    def __post_init__(self) -> None:
        numbers = (self.min_members, self.timeout, self.backoff, *self.min_resources.values())
        if not all(isinstance(each, int | float) for each in numbers):
            raise TypeError("a Gang's min_members, min_resources, timeout and backoff must be numbers")
