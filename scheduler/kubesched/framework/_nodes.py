"""The cluster's nodes as a plugin sees them: one at a time, or all at once as columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kubesched.objects import (
    Affinities,
    AffinityTerm,
    Node,
    NodeSelector,
    Pod,
    PodSelector,
    Resources,
    Selector,
)

IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
T = TypeVar("T")
Scalar = TypeVar("Scalar", bound=np.generic)


class NodeInfo(Protocol):
    """One node with the pods on it, assumed pods included.

    For preemption and for nominated pods, Filter is asked about a node as it would be with some pods
    `added` or `removed`. `pods` and `requested` already take those into account.
    """

    @property
    def node(self) -> Node: ...
    @property
    def name(self) -> str: ...
    @property
    def labels(self) -> Mapping[str, str]: ...
    @property
    def annotations(self) -> Mapping[str, str]: ...
    @property
    def allocatable(self) -> Resources: ...
    @property
    def requested(self) -> Mapping[str, int]:
        """The sum of the pods' requests, 0 for any other resource; `pods` is their number."""

    @property
    def pods(self) -> Collection[Pod]: ...
    @property
    def added(self) -> Sequence[Pod]: ...
    @property
    def removed(self) -> Sequence[Pod]: ...

    def memo(self, compute: Callable[[NodeInfo], T]) -> T:
        """`compute(self)`, remembered under that function until the node or its pods change."""


class Nodes(Protocol):
    """A read-only view of nodes, valid for one scheduling cycle. Every array has one entry per node."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[NodeInfo]: ...
    def __getitem__(self, position: int) -> NodeInfo: ...

    @property
    def cluster(self) -> Nodes:
        """Every node of the cluster, as it really is."""

    @property
    def generations(self) -> IntArray:
        """For each node, a number that is its own, and changes with it or its pods. -1 for a what-if."""

    def get(self, name: str) -> NodeInfo | None: ...

    def allocatable(self, resource: str) -> IntArray: ...

    def requested(self, resource: str, *, scoring: bool = False) -> IntArray:
        """The sum of `pod.requests`, or of `pod.scoring_requests`. For `pods`, their number."""

    def domains(self, label: str, *, default: str | None = None) -> IntArray:
        """The label's value as a small positive integer, and 0 where it is missing and has no default."""

    def matches(self, selector: Selector | NodeSelector) -> BoolArray: ...

    def named(self, names: Collection[str]) -> BoolArray: ...

    def derive(self, key: Hashable, compute: Callable[[Node], Any], dtype: type[Scalar]) -> NDArray[Scalar]:
        """A value from each Node, cached under `key` and computed again only for nodes that changed.

        The key must cover everything that `compute` depends on besides the node.
        """

    def count(self, selector: PodSelector) -> IntArray:
        """How many matching pods each node has."""

    def terms_about(self, pod: Pod, namespace_labels: Mapping[str, str]) -> Sequence[AffinityTerm]:
        """The distinct affinity terms, of pods placed anywhere in the cluster, that match this pod."""

    def carriers(self, term: AffinityTerm) -> IntArray:
        """How many times each node's pods carry the term."""

    def affinity_to(self, pod: Pod, namespace_labels: Mapping[str, str]) -> Affinities[IntArray]:
        """`Pod.affinity_to(pod)`, summed over each node's real pods. Keys that no node has are left out.

        Unlike a loop over `terms_about`, it stays cheap when a placed pod has thousands of terms.
        """

    def take(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """This view's entries of an array that covers the whole cluster."""

    @property
    def hypothetical(self) -> bool:
        """Whether any node here has pods added or removed."""

    def delta(self, weigh: Callable[[Pod], int]) -> IntArray:
        """For each node, `weigh` summed over its added pods, minus over its removed pods.

        Results are remembered under the function: pass the same one throughout a cycle.
        """

    def select(self, positions: IntArray) -> Nodes:
        """A view of the nodes at these distinct positions."""

    def lowest_priority(self) -> IntArray:
        """The lowest priority among each node's real pods; above any priority if it has none."""

    def residents(self, *, below_priority: int) -> Residents:
        """The real pods on these nodes with a lower priority than the given one."""


class Residents(Protocol):
    """Pods ordered by node, then most important first: higher priority, then earlier start."""

    @property
    def position(self) -> IntArray:
        """Each pod's node, as a position in the view."""

    @property
    def priority(self) -> IntArray: ...
    @property
    def start_time(self) -> IntArray:
        """In seconds since 1970. A pod that has not started counts as the newest."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Pod]: ...
    def __getitem__(self, index: int) -> Pod: ...

    def matches(self, selector: PodSelector) -> BoolArray: ...

    def without(self, gone: BoolArray) -> Nodes:
        """The view as it would be with the marked pods removed."""
