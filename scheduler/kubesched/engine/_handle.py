"""The Handle that one profile's plugins get."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from kubesched.cluster._clock import Clock
from kubesched.cluster.writes._client import Client
from kubesched.cluster.writes._recorder import Recorder
from kubesched.config._gates import Version
from kubesched.decision._asking import ONLY_ASKING
from kubesched.decision._decider import Decider
from kubesched.decision._filtering import Filters
from kubesched.decision._plugin_transaction import PluginTransaction
from kubesched.decision._transaction import transaction
from kubesched.decision.gangs._bounds import shapes_of
from kubesched.decision.gangs._group import Member
from kubesched.decision.gangs._unit import unit_of
from kubesched.framework._advice import advise
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._demand import Demand
from kubesched.framework._devices import Devices, NoDevices
from kubesched.framework._gang import Gang
from kubesched.framework._handle import Api, Handle, Instrument, Kind, Store, T, WaitingPod
from kubesched.framework._nodes import BoolArray, NodeInfo, Nodes
from kubesched.framework._plan import Victims
from kubesched.framework._plugin import PLUGIN_FAULTS
from kubesched.framework._status import Status
from kubesched.framework._transaction import Transaction, Unit
from kubesched.framework._verdicts import Verdicts
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Object, Pod
from kubesched.runtime._extender import Extender
from kubesched.runtime._plugin_checks import is_kind
from kubesched.runtime._profile import Profile
from kubesched.state.cache._committed_view import view_of
from kubesched.state.cache._view import View
from kubesched.state.queue._pending import Pool

logger = logging.getLogger(__name__)


class Features(NamedTuple):
    """The version in force, and every gate's value under it."""

    version: Version
    gates: Mapping[str, bool]


@dataclass
class PluginServices:
    """What the plugins of all profiles share, across reloads."""

    decider: Decider
    client: Client
    recorder: Recorder
    metrics: Metrics
    clock: Clock
    features: Features
    waiting: Mapping[str, WaitingPod]
    shared: dict[object, Any] = field(default_factory=dict)
    devices: Devices = field(default_factory=NoDevices)


class ProfileHandle:
    def __init__(self, profile: str, services: PluginServices, extenders: Sequence[Extender]) -> None:
        self.on_watch: Callable[[type[Object]], None] | None = None
        """Set while the plugins are being set up."""
        self.upcoming: Features | None = None
        """Set until the profile is in force, so that its plugins are set up for the version to come."""
        self.profile = profile
        self.api: Api = services.client
        self.random = services.decider.rng
        self._services = services
        self._reviewers = [extender for extender in extenders if extender.config.preempt_verb]

    @property
    def nodes(self) -> Nodes:
        return view_of(self._services.decider.cache)

    @property
    def devices(self) -> Devices:
        return self._services.devices

    def provide_devices(self, devices: Devices) -> None:
        self._services.devices = devices

    @property
    def waiting_pods(self) -> Mapping[str, WaitingPod]:
        # A copy, since allowing a pod removes it.
        return MappingProxyType(dict(self._services.waiting))

    @property
    def kubernetes_version(self) -> Version:
        return (self.upcoming or self._services.features).version

    def serves(self, scheduler_name: str) -> bool:
        profile = self._services.decider.router.profile_for(scheduler_name)
        return profile is not None and profile.name == self.profile

    def feature_enabled(self, gate: str) -> bool:
        return (self.upcoming or self._services.features).gates.get(gate, False)

    def now(self) -> datetime:
        return self._services.clock()

    def store(self, kind: type[Kind]) -> Store[Kind]:
        store: Store[Kind] | None = self._services.decider.cache.stores.get(kind)
        if store is None:
            raise LookupError(f"{kind.__name__} is not watched: add it to the plugin's `watches`")
        return store

    def watch(self, kind: type[Kind]) -> Store[Kind]:
        if self.on_watch is None:
            raise RuntimeError("handle.watch can only be called from setup(); use handle.store afterwards")
        if not is_kind(kind):
            raise TypeError("handle.watch takes an Object subclass that sets api_version, kind and plural")
        self.on_watch(kind)
        return self.store(kind)

    def observe(
        self, kind: type[Kind], observer: Callable[[Any, Any], None], *, stored: bool = False
    ) -> None:
        cache = self._services.decider.cache
        on_nodes = kind is Pod and not stored
        present: Iterable[Object] = cache.pods() if on_nodes else self.store(kind)
        observers = cache.pod_observers if on_nodes else cache.stores[kind].observers
        observers.append(_caught_up(kind, observer, present))

    def observe_pending(self, observer: Callable[[Pod | None, Pod | None], None]) -> None:
        queue = self._services.decider.queue
        queue.observers.append(_caught_up(Pod, observer, (each.pod for each in queue)))

    def metric(self, kind: type[Instrument], name: str, documentation: str, **options: Any) -> Instrument:
        metrics = self._services.metrics
        if name not in metrics.of_plugins:
            metrics.of_plugins[name] = kind(name, documentation, registry=metrics.registry, **options)
        instrument = metrics.of_plugins[name]
        if not isinstance(instrument, kind):
            raise TypeError(f"the metric {name} is already a {type(instrument).__name__}")
        return instrument

    def shared(self, build: Callable[[Handle], T]) -> T:
        if build not in self._services.shared:
            self._services.shared[build] = build(self)
        instance: T = self._services.shared[build]
        return instance

    def node(self, name: str) -> NodeInfo | None:
        return self._services.decider.cache.node(name)

    def nominated_node(self, pod: Pod) -> str | None:
        nominee = self._services.decider.cache.nominee(pod.uid)
        return nominee.node_name if nominee else None

    def nominees(self) -> Sequence[Pod]:
        cache = self._services.decider.cache
        return [cache.pod_table.pods[slot] for slot in cache.nominated_slots.tolist()]

    def placed(self, pod: Pod) -> Pod | None:
        return self._services.decider.cache.pod(pod.uid)

    def is_victim(self, pod: Pod) -> bool:
        return self._services.decider.cache.is_victim(pod)

    @property
    def only_asking(self) -> bool:
        return ONLY_ASKING.get()

    def activate(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._services.decider.queue.activate(pod.uid)

    def wake(self, plugin: str) -> None:
        decider = self._services.decider
        decider.lock.apply(decider.queue.wake_rejected_by, plugin)

    def record_event(
        self, regarding: Object, reason: str, note: str, *, action: str = "Scheduling", warning: bool = False
    ) -> None:
        self._services.recorder.record(self.profile, regarding, reason, note, action=action, warning=warning)

    async def gang_of(self, pod: Pod) -> Gang | None:
        for hook in self._profile_of(pod).gang:
            if isinstance(result := await hook(pod), Gang):
                return result
        return None

    async def unit_of(self, pod: Pod) -> Unit | None:
        if (pending := self._services.decider.queue.get(pod.uid)) and pending.pool is Pool.GATED:
            return None
        unit = await unit_of(self._services.decider, self._profile_of(pod), pod)
        return None if unit.obstacle else unit

    def demands_of(self, pod: Pod) -> Sequence[Demand]:
        return shapes_of([Member(pod, self._profile_of(pod))])[pod.uid].demands

    @property
    def judges_victims(self) -> bool:
        return bool(self._services.decider.router.named_or_first(self.profile).as_victim)

    async def victims_with(self, victim: Pod, preemptor: Pod) -> Sequence[Pod] | Status:
        found, seen = [victim], {victim.uid}
        for pod in found:  # It grows: those that go with a victim are victims too.
            for hook in self._profile_of(preemptor).as_victim:
                result = await hook(pod, preemptor)
                if isinstance(result, Collection) and all(isinstance(each, Pod) for each in result):
                    found += filter(None, (self.placed(each) for each in result if each.uid not in seen))
                    seen.update(each.uid for each in result)
                elif status := hook.status(result):
                    return status
        return found

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        if not self._services.decider.lock.held_by_caller:
            raise RuntimeError("a transaction can be opened only in a hook of the scheduling cycle")
        with transaction(self._services.decider) as opened:
            yield PluginTransaction(opened)

    def between_cycles(self) -> AbstractAsyncContextManager[None]:
        if (lock := self._services.decider.lock).held_by_caller:
            raise RuntimeError("between_cycles cannot be used in a hook of the scheduling cycle")
        return lock

    async def run_filters(
        self, state: CycleState, pod: Pod, nodes: Nodes, *, among: BoolArray | None = None
    ) -> Verdicts:
        assert isinstance(nodes, View)
        filters = state.read(Filters)
        order = np.arange(len(nodes)) if among is None else np.flatnonzero(among)
        verdicts, _ = await filters.run(state, nodes, order, len(order))
        # A plugin that rejected the pod in PreFilter and has no Filter cannot be asked about a hypothesis.
        if filters.rejection and all(hook.plugin != filters.rejection.plugin for hook in filters.hooks):
            verdicts.reject(verdicts.feasible, filters.rejection)
        filters.post_filter_rejecters.update(status.plugin for status in verdicts.counts())
        return verdicts

    def extenders_review_victims(self, pod: Pod) -> bool:
        return any(extender.concerns(pod) for extender in self._reviewers)

    async def review_victims(self, pod: Pod, candidates: Mapping[str, Victims]) -> Mapping[str, Victims]:
        for extender in self._reviewers:
            if candidates and extender.concerns(pod):
                candidates = await extender.preempt(pod, candidates, self.nodes)
        return candidates

    def _profile_of(self, pod: Pod) -> Profile:
        router = self._services.decider.router
        return router.profile_of(pod) or router.named_or_first(self.profile)


def _caught_up(
    kind: type[Object], observer: Callable[[Any, Any], None], present: Iterable[Object]
) -> Callable[[Any, Any], None]:
    """The observer, made safe to call from the cache, once it has been told of the present objects."""

    def guarded(old: Object | None, new: Object | None) -> None:
        try:
            observer(old, new)
        except PLUGIN_FAULTS as error:
            advise(error)
            logger.exception("A plugin's observer of %s raised an exception", kind.plural)

    for obj in list(present):
        guarded(None, obj)
    return guarded
