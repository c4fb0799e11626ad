"""What the plans return. These are also the forms of `plan -o json`."""

from typing import Literal, TypeAlias

import msgspec

from kubesched.simulation._problems import Problem

KeepCode: TypeAlias = Literal[
    "not-selected", "control-plane", "not-ready", "do-not-evict", "pod-lost", "gang", "local-storage",
    "volume", "budget", "pod-returns", "no-profile", "headroom", "no-room", "too-tight",
]  # fmt: skip
Cause: TypeAlias = Literal["volume", "room", "rules"]


class _Record(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    pass


class Answer(_Record, frozen=True, kw_only=True):
    """What every plan has."""

    ok: bool
    """Whether the command exits 0."""
    verdict: str
    commands: tuple[str, ...] = ()
    """For a shell, in order."""
    seeds: tuple[int, ...] = ()
    """Those under which it was checked."""
    timed_out: bool = False
    """The time budget ended the search."""
    problems: tuple[Problem, ...] = ()
    """As `simulate` reports them: what was not simulated, and what is wrong with or without the plan."""
    notes: tuple[str, ...] = ()


class KeptNode(_Record, frozen=True):
    node: str
    code: KeepCode
    text: str


class ShrinkPlan(Answer, frozen=True, kw_only=True):
    remove: tuple[str, ...]
    """In the order in which to drain them."""
    keep: tuple[KeptNode, ...]
    evicted_pods: int
    lower_bound: float
    """No set of drains leaves fewer nodes or, with prices, a lower cost."""
    cost: float | None = None
    """With prices: of the nodes that stay."""
    saving: float | None = None


class NewNode(_Record, frozen=True):
    like: str
    instance_type: str | None
    zone: str | None
    price: float | None


class PendingPod(_Record, frozen=True):
    pod: str
    workload: str | None
    cause: Cause
    """A `volume` that no available node can reach, a lack of `room`, or other `rules`."""
    message: str


class GrowPlan(Answer, frozen=True, kw_only=True):
    add: tuple[NewNode, ...]
    lower_bound: float
    """No fewer nodes would do or, with prices, no cheaper ones."""
    cost: float | None = None
    unhelped: tuple[PendingPod, ...] = ()
    """The pods that no such node would help. `add` is for the others."""


class Move(_Record, frozen=True):
    pod: str
    from_node: str = msgspec.field(name="from")
    to_node: str = msgspec.field(name="to")
    """Where its successor went in the first check. The scheduler may break a tie otherwise."""


class FreeRoom(_Record, frozen=True):
    """On the schedulable nodes that have the resource. CPU is in millicores."""

    domain: str
    nodes: int
    free_nodes: int
    """Those on which only daemons request it."""
    free: int
    most_on_one_node: int


class Fragmentation(_Record, frozen=True):
    resource: str
    label: str | None
    """What `domains` are the values of."""
    total: FreeRoom
    domains: tuple[FreeRoom, ...]


class RoomPlan(Answer, frozen=True, kw_only=True):
    pod: str
    fragmentation: Fragmentation
    moves: tuple[Move, ...] = ()
    placed: dict[str, str] = {}
    """The node of the pod, and of the rest of its gang, in the first check."""
    obstacles: tuple[str, ...] = ()
    """Without a plan: what holds the pods that are in the way."""


class Survivors(_Record, frozen=True):
    workload: str
    pods: int
    survivors: int
    """Those that were outside the domain, and so run throughout."""
    recovered: int
    """Those that run once the lost ones have been made again."""


class DomainLoss(_Record, frozen=True):
    domain: str
    fits: bool | None
    """None if the time budget ended before its turn."""
    nodes: int
    pending: tuple[PendingPod, ...] = ()
    lost: tuple[str, ...] = ()
    """The pods that nothing makes again."""
    preempted: tuple[str, ...] = ()
    workloads: tuple[Survivors, ...] = ()
    narrowly: bool = False
    """It fits, but a pod stayed pending when they came back in another order."""


class OutagePlan(Answer, frozen=True, kw_only=True):
    label: str
    domains: tuple[DomainLoss, ...]
