"""What PostFilter proposes."""

from collections.abc import Awaitable, Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from kubesched.framework._status import Status
from kubesched.objects import Pod

_SUCCESS = Status()


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """How to make room for a pod. It is only a value: the scheduler carries it out, `explain` prints it."""

    nominated_node: str | None = None
    """The node to hold for the pod. None keeps its nomination, and the empty string clears it."""
    victims: Sequence[Pod] = ()
    writes: Sequence[Callable[[], Awaitable[object]]] = ()
    """Changes to the cluster, to be made outside the scheduling cycle."""
    status: Status = _SUCCESS
    """With `Status.unschedulable`, the next PostFilter plugin is asked too."""
    obstacles: Mapping[str, int] = field(default_factory=dict)
    """If no room was found, for `explain`: how many nodes are `unresolvable`, have `noVictims` of a lower
    priority, or have `tooFewVictims`."""
    placements: Mapping[str, str] = field(default_factory=dict)
    """From `post_filter_gang`: the members' nodes, by UID, once the victims have gone."""
    spared_nominees: Set[str] = frozenset()
    """The UIDs of pods of lower priority that stay nominated, because the plan leaves them their room."""

    def __post_init__(self) -> None:
        if not isinstance(self.nominated_node, str | None) or not isinstance(self.status, Status):
            raise TypeError("a Plan's nominated_node is a node's name, and its status a Status")
        if not isinstance(self.victims, Sequence) or not all(isinstance(each, Pod) for each in self.victims):
            raise TypeError("a Plan's victims must be a list of pods")
        if not isinstance(self.spared_nominees, Set):
            raise TypeError("a Plan's spared_nominees must be a set of UIDs")
        if not isinstance(self.writes, Sequence) or not all(map(callable, self.writes)):
            raise TypeError("a Plan's writes must be a list of async functions, not yet called")


@dataclass(frozen=True, slots=True)
class Victims:
    """The pods whose removal would let a pod fit one node."""

    pods: Sequence[Pod]
    budget_violations: int = 0
