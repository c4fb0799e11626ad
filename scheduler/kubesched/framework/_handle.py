"""A plugin's interface to the scheduler and the cluster."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from prometheus_client.metrics import MetricWrapperBase

from kubesched.framework._cycle_state import CycleState
from kubesched.framework._demand import Demand
from kubesched.framework._devices import Devices
from kubesched.framework._gang import Gang
from kubesched.framework._nodes import BoolArray, NodeInfo, Nodes
from kubesched.framework._plan import Victims
from kubesched.framework._status import Status
from kubesched.framework._transaction import Transaction, Unit
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Manifest, Object, Pod

Kind = TypeVar("Kind", bound=Object)
T = TypeVar("T")
Instrument = TypeVar("Instrument", bound=MetricWrapperBase)
PatchType: TypeAlias = Literal["merge", "strategic-merge"]


class ApiError(Exception):
    """A request to the API server failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Api(Protocol):
    """Requests to the API server, under the scheduler's rate limit. Each raises ApiError on failure."""

    async def get(self, kind: type[Kind], name: str, namespace: str = "") -> Kind: ...

    async def list(
        self, kind: type[Kind], namespace: str = "", *, labels: Mapping[str, str] | None = None
    ) -> Sequence[Kind]:
        """The objects that have these labels and match the kind's `field_selector`, in one namespace or all.

        Each call reads from the API server. For what every pod needs, use a `Store`.
        """

    async def create(self, kind: type[Kind], manifest: Manifest) -> Kind: ...

    async def update(self, obj: Kind, manifest: Manifest, *, subresource: str = "") -> Kind: ...

    async def patch(
        self, obj: Kind, patch: Manifest, *, subresource: str = "", type: PatchType = "merge"
    ) -> Kind: ...

    async def delete(self, obj: Object) -> None:
        """Delete this very object, never a later one of the same name."""

    async def bind(self, pod: Pod, node_name: str) -> None: ...


class Store(Protocol[Kind]):
    """The watched objects of one kind, with what plugins have assumed about them laid on top."""

    @property
    def served(self) -> bool:
        """False while the API server does not have this kind."""

    @property
    def forbidden(self) -> str:
        """While RBAC forbids reading a kind from `Handle.watch`: a message with the rule to add."""

    @property
    def version(self) -> int:
        """Changes whenever the contents do."""

    def __iter__(self) -> Iterator[Kind]: ...
    def __len__(self) -> int: ...
    def get(self, name: str, namespace: str = "") -> Kind | None: ...

    def lookup(self, index: Callable[[Kind], Iterable[Hashable]], key: Hashable) -> Collection[Kind]:
        """The objects for which `index` gives `key`. The index is kept under the function: reuse it."""

    def assume(self, obj: Kind, *, hold: bool = False) -> None:
        """Show this version instead of the watched one, until the watch delivers a newer one.

        Use `hold` for a change that is not written yet. It then outlasts newer versions: only `restore`,
        the next `assume` or the object's deletion ends it.
        """

    def restore(self, obj: Kind) -> None:
        """Drop what was assumed about the object."""

    def watched(self, name: str, namespace: str = "") -> Kind | None:
        """Like `get`, but without assumptions."""


class WaitingPod(Protocol):
    """A pod that holds a reservation while it waits in Permit."""

    @property
    def pod(self) -> Pod: ...
    @property
    def pending_plugins(self) -> Collection[str]: ...

    def allow(self, plugin: str) -> None:
        """Give that plugin's consent. The pod is bound once every plugin that made it wait has."""

    def reject(self, plugin: str, message: str) -> None: ...


class QueuedPod(Protocol):
    """A pending pod, as QueueSort sees it. Times are the event loop's."""

    @property
    def pod(self) -> Pod: ...
    @property
    def timestamp(self) -> float:
        """When it entered the queue, or last failed."""

    @property
    def attempts(self) -> int: ...


class Handle(Protocol):
    @property
    def profile(self) -> str:
        """The scheduler name of the profile that the plugin belongs to."""

    @property
    def api(self) -> Api: ...
    @property
    def nodes(self) -> Nodes:
        """Every node. Outside a scheduling cycle, do not keep it across an `await`."""

    @property
    def devices(self) -> Devices:
        """Each node's free and reserved devices. Not for use in `setup`."""

    def provide_devices(self, devices: Devices) -> None:
        """From the `setup` of the plugin that allocates devices: what all plugins get as `devices`."""

    @property
    def random(self) -> random.Random:
        """The scheduler's random number generator, so that a seeded run is repeatable."""

    @property
    def waiting_pods(self) -> Mapping[str, WaitingPod]:
        """The pods that wait in Permit, by UID."""

    @property
    def kubernetes_version(self) -> tuple[int, int]:
        """The version of kube-scheduler whose decisions are made, such as `(1, 36)`.

        When the API server is upgraded, this and the gates' defaults change, and plugins are set up anew,
        except those passed as instances. What `shared` has built stays too, so it should ask each time.
        """

    def serves(self, scheduler_name: str) -> bool:
        """Whether this profile takes the pods with that `schedulerName`. Not for use in `setup`."""

    def feature_enabled(self, gate: str) -> bool: ...

    def now(self) -> datetime:
        """The time in UTC, to compare with objects' timestamps. In tests and simulations it is virtual."""

    def store(self, kind: type[Kind]) -> Store[Kind]:
        """The objects of a kind that the plugin lists in `watches`, or has passed to `watch`."""

    def watch(self, kind: type[Kind]) -> Store[Kind]:
        """From `setup`, each time: watch a kind that the scheduler can do without, and return its store.

        While the kind is forbidden, the store is empty and says so, and the scheduler stays ready.
        """

    def observe(
        self, kind: type[Kind], observer: Callable[[Kind | None, Kind | None], None], *, stored: bool = False
    ) -> None:
        """Call `observer(old, new)` for each object of a store, or pod on a node, and for every change.

        It is for indexes that `Store.lookup` cannot express. Assumptions and their undoing are changes too.
        The observer runs inside the cache, so it must be quick and may only read. It stays for as long as
        the scheduler: keep the index in a `shared` object, and register it once.

        With `stored`, the pods are those of `store(Pod)`: every scheduler's, as the API server has them.
        """

    def observe_pending(self, observer: Callable[[Pod | None, Pod | None], None]) -> None:
        """Like `observe`, for the pods that this scheduler has to place, until each is bound or gone."""

    def metric(self, kind: type[Instrument], name: str, documentation: str, **options: Any) -> Instrument:
        """A new Counter, Gauge or Histogram among the scheduler's metrics, or the one of that name."""

    def shared(self, build: Callable[[Handle], T]) -> T:
        """`build(handle)`, called once in a scheduler: for what all profiles share, across reloads."""

    def node(self, name: str) -> NodeInfo | None: ...

    def nominated_node(self, pod: Pod) -> str | None: ...

    def nominees(self) -> Sequence[Pod]:
        """The pending pods that have a nominated node, each as it would be there."""

    def placed(self, pod: Pod) -> Pod | None:
        """The pod as it is on its node, bound or assumed. None if it is on none."""

    def is_victim(self, pod: Pod) -> bool:
        """Whether the pod is on its way out because a scheduler preempted it."""

    @property
    def only_asking(self) -> bool:
        """Whether this call answers a question put to a running scheduler, and so must leave no trace."""

    def activate(self, pods: Iterable[Pod]) -> None:
        """Have these pending pods tried now, whatever they wait for."""

    def wake(self, plugin: str) -> None:
        """Retry the pods that a plugin has rejected, after a change that no hint can see."""

    def record_event(
        self, regarding: Object, reason: str, note: str, *, action: str = "Scheduling", warning: bool = False
    ) -> None: ...

    async def gang_of(self, pod: Pod) -> Gang | None:
        """What the profile's `gang` hooks say of a pod, pending or bound."""

    async def unit_of(self, pod: Pod) -> Unit | None:
        """What a pending pod is scheduled with. None while that cannot be tried, as when it lacks members."""

    def demands_of(self, pod: Pod) -> Sequence[Demand]:
        """What the profile's `node_demands` hooks say of a pod."""

    @property
    def judges_victims(self) -> bool:
        """Whether `victims_with` would ask any plugin. Not for use in `setup`."""

    async def victims_with(self, victim: Pod, preemptor: Pod) -> Sequence[Pod] | Status:
        """What `as_victim` hooks say: the placed pods that go with the victim, itself first, or a veto."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """For `with`, in a hook of the scheduling cycle."""

    def between_cycles(self) -> AbstractAsyncContextManager[None]:
        """For `async with`, in a background task. Meanwhile nothing is decided, tried out or changed."""

    async def run_filters(
        self, state: CycleState, pod: Pod, nodes: Nodes, *, among: BoolArray | None = None
    ) -> Verdicts:
        """From PostFilter: run the profile's filters on a view. Only the verdicts `among` are meaningful."""

    def extenders_review_victims(self, pod: Pod) -> bool:
        """Whether `review_victims` would ask anyone."""

    async def review_victims(self, pod: Pod, candidates: Mapping[str, Victims]) -> Mapping[str, Victims]:
        """Let the extenders drop preemption candidates, or change their victims. Keys are node names."""
