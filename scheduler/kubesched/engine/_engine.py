"""One scheduler, put together."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from functools import partial

from kubesched.cluster._clock import Clock, system_clock
from kubesched.cluster._permissions import Permissions
from kubesched.cluster._seam import Cluster
from kubesched.cluster.writes._client import Client
from kubesched.cluster.writes._dispatcher import Dispatcher
from kubesched.cluster.writes._elector import Elector
from kubesched.cluster.writes._recorder import Recorder
from kubesched.config._errors import InputError
from kubesched.config._gates import OLDEST_VERSION, Version, default_gates
from kubesched.config.v1._schema import Configuration
from kubesched.decision._decider import Decider
from kubesched.decision._journal import Journal
from kubesched.engine._handle import Features, PluginServices
from kubesched.engine._loop import Loop
from kubesched.engine._profile_set import ProfileSet
from kubesched.engine._tasks import Tasks
from kubesched.engine._throttle import BindingThrottle
from kubesched.engine.binding._binder import Binder
from kubesched.engine.events._handlers import EventHandlers, resize_rules
from kubesched.engine.events._queue_rules import QueueRules
from kubesched.engine.events._watches import Deliver, Watches
from kubesched.engine.failure._eviction import Evictor
from kubesched.engine.failure._handler import FailureHandler
from kubesched.engine.failure._pending_reason import pending_reason
from kubesched.engine.failure._reporter import Reporter
from kubesched.framework._plugin import Plugin
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Pod
from kubesched.runtime._out_of_tree import GivenPlugin, registry_of
from kubesched.runtime._profile import Profile
from kubesched.runtime._router import Router
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._lock import CycleLock
from kubesched.state.queue._pending import PendingPod, Pool
from kubesched.state.queue._queue import SchedulingQueue

_QUEUED_BINDINGS = 32
_EVENT_SLOTS, _EVENT_RATE = 8, 400  # Events are in no hurry, and each connection costs a TLS handshake.
_BURST_SECONDS = 0.01
_HINT_SECONDS = 0.002
_NEW_WATCH_SECONDS = 30


class Engine:
    """Create it inside a running event loop. It touches nothing until it is entered:

    async with engine.watching():   # The cache follows the cluster. Enough for `explain`.
        await engine.schedule()     # Pods are bound until this is cancelled.

    `_leadership.serve` does the same under leader election, and shuts down in good order.
    """

    def __init__(
        self,
        config: Configuration,
        cluster: Cluster,
        *,
        plugins: Collection[GivenPlugin] = (),
        gates: Mapping[str, bool] | None = None,
        version: Version = OLDEST_VERSION,
        metrics: Metrics | None = None,
        seed: int | None = None,
        clock: Clock = system_clock,
        any_scheduler_name: bool = False,
        round_trip: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self.config, self._given_gates = config, dict(gates or {})
        self.cluster, self.metrics = Permissions(cluster), metrics or Metrics()
        self.tasks, self.journal = Tasks(), Journal()
        self.elector: Elector | None = None
        """Once set, no write leaves unless it leads."""
        self.stalled = ""
        """Once set, why it has stopped scheduling for good."""
        repeatable = seed is not None  # Then nothing may depend on the machine's speed.

        # Writing to the API server.
        qps, burst = config.client_connection.qps or 50, config.client_connection.burst or 100
        dispatcher = partial(Dispatcher, self.cluster, qps, burst, self._guard, round_trip=round_trip)
        self.writes = dispatcher()
        self._events = dispatcher(yields_to=self.writes, slots=_EVENT_SLOTS, max_rate=_EVENT_RATE)
        self.client, self.recorder = Client(self.writes), Recorder(self._events, self.metrics.events_shed.inc)
        self.reporter = Reporter(self.client, self.recorder, self.metrics)

        # The cache and the queue, and the watches that fill them.
        self.cache, self.router = Cache(), Router(any_name=any_scheduler_name)
        self._lock = CycleLock(self.cache)
        self._rules = QueueRules(
            self.router, self.tasks, self.metrics, lambda uid: self.queue.ask_gate_again(uid)
        )
        self.queue: SchedulingQueue = SchedulingQueue(
            self._rules, asyncio.get_running_loop().time, math.inf if repeatable else _HINT_SECONDS
        )
        resizes = resize_rules(version, gates or {})
        self._handlers = handlers = EventHandlers(self.cache, self.queue, self.router, resizes)
        self.watches = Watches(self.cluster, self.cache, self._lock, handlers, self.tasks)
        self.reflectors = self.watches.reflectors

        # Deciding, and acting on decisions.
        self.decider = Decider(self.cache, self._lock, self.router, self.queue, random.Random(seed))
        throttle = BindingThrottle(
            partial(self._binding_limit, qps), 0 if repeatable else _BURST_SECONDS, self.writes.urgent_backlog
        )
        failures = FailureHandler(self.cache, self.queue, self._lock, handlers, self.reporter)
        self.binder = Binder(
            self.decider, self.client, self.tasks, throttle, handlers, failures, self.reporter
        )
        handlers.on_left.append(self.binder.abandon)
        evictor = Evictor(
            self.client,
            self.tasks,
            throttle,
            failures,
            self.reporter,
            self.binder.send_back,
            self.cache,
        )
        self.loop = Loop(
            self.decider, self.binder, evictor, failures, handlers, throttle,
            self.tasks, self.journal, self.metrics, self.reporter,
        )  # fmt: skip

        # The plugins.
        self._registry = registry_of(plugins)
        self._instances = {each.name: each for each in plugins if isinstance(each, Plugin)}
        self._services = PluginServices(
            self.decider, self.client, self.recorder, self.metrics,
            clock, self._features(version), self.binder.waiting,
        )  # fmt: skip
        self._profile_sets: list[ProfileSet] = []  # The last is in force. Earlier ones have pods in flight.
        self._in_force: ProfileSet | None = None
        self._leading = False
        self._switch_to(config, self._new_profile_set(config, version))
        self._workers: list[asyncio.Task[None]] = []
        self._reconfiguring = asyncio.Lock()
        self._expose_sizes()

    @property
    def profiles(self) -> Mapping[str, Profile]:
        return self.router.profiles

    @property
    def version(self) -> Version:
        return self._services.features.version

    @property
    def gates(self) -> Mapping[str, bool]:
        return self._services.features.gates

    @property
    def idle(self) -> bool:
        """Whether it has nothing to do but wait: for a change, a backoff or Permit."""
        if self.queue.has_work or self._rules.asking or self.writes.backlog or self._events.backlog:
            return False
        waiting = sum(cycle.only_waits for cycle in self.binder.cycles.values())
        return len(self.tasks.in_flight) == self.queue.size(Pool.IN_FLIGHT) == waiting

    @asynccontextmanager
    async def watching(self, *, delayed: bool = False, deliver: Deliver | None = None) -> AsyncIterator[None]:
        """Run the background tasks. If one fails, so does the body.

        `delayed` starts no watch yet. `deliver` gets the watches' changes, to pass to `watches.apply` later.
        """
        async with self.tasks.running():
            self._workers = [
                self.tasks.in_background(self.writes.run(), "writes"),
                self.tasks.in_background(self._events.run(), "events"),
                self.tasks.in_background(self.recorder.run(), "event series"),
            ]
            try:
                await self._profile_sets[0].start()
                if not delayed:
                    self.watches.start(deliver)
                yield
                await self.loop.abort(0)
            finally:
                self.watches.stop()
                while self._profile_sets:
                    await self._profile_sets.pop().close()

    async def synced(self) -> None:
        """Wait until every kind has been listed."""
        await self.watches.synced()

    def not_ready(self) -> list[str]:
        """What keeps this scheduler from doing its work at present."""
        unlisted = [f"{kind.plural} have not been listed yet" for kind in self.watches.never_listed()]
        return self.cluster.problems() + unlisted

    def not_alive(self) -> list[str]:
        """Failures that need a restart: a stalled loop, or background tasks that have ended."""
        tasks = (*self._workers, *self.watches.tasks)
        ended = [f"{task.get_name()} has stopped" for task in tasks if task.done()]
        return [self.stalled, *ended] if self.stalled else ended

    def pending_reason(self, pending: PendingPod, *, if_reserved: str) -> str:
        return pending_reason(pending, self.binder.waiting, self.cache.assumed, if_reserved)

    async def schedule(self) -> None:
        await self.synced()
        await self.queue.sort_again()  # A sort key may depend on objects that were listed after the pod.
        self._set_leading(True)
        try:
            await self.loop.run()
        finally:
            self._set_leading(False)

    async def drain(self) -> None:
        """Wait until no binding or eviction is under way, and every write is answered."""
        while self.tasks.in_flight:
            await asyncio.wait(self.tasks.in_flight)
        await self.writes.drain()
        await self._events.drain()

    async def abort(self, grace: float) -> None:
        """With the loop stopped: release what is in flight, and drop the writes that have not left."""
        await self.loop.abort(grace)
        self.writes.withdraw()
        self._events.withdraw()

    async def reconfigure(self, config: Configuration | None = None, version: Version | None = None) -> None:
        """Replace the configuration or the version between two cycles. On InputError, all stays as it was."""
        async with self._reconfiguring:
            old, config = self._profile_sets[-1], config or self.config
            try:
                await self._prepare(new := self._new_profile_set(config, version or self.version, old))
            except InputError:
                if self._profile_sets[-1] is not old:
                    await self._profile_sets.pop().close()
                self._stop_unused_watches()
                raise
            async with self._lock:
                self._switch_to(config, new, old)
                await self._handlers.recount(resize_rules(self.version, self.gates))
                for pod in self.reflectors[Pod].objects.values():
                    if not pod.node_name:  # It may be ours now, or no longer.
                        self._handlers.pod_changed(pod if self.queue.get(pod.uid) else None, pod)
            self.tasks.in_background(self._retire(old, set(self.tasks.in_flight)), "retire profiles")

    def _features(self, version: Version) -> Features:
        return Features(version, {**default_gates(version), **self._given_gates})

    def _new_profile_set(
        self, config: Configuration, version: Version, old: ProfileSet | None = None
    ) -> ProfileSet:
        features = self._features(version)
        self._profile_sets.append(
            ProfileSet(config, self._registry, self._instances, self._services, self.watches, features, old)
        )
        return self._profile_sets[-1]

    def _switch_to(self, config: Configuration, profiles: ProfileSet, old: ProfileSet | None = None) -> None:
        self._services.features = profiles.features
        profiles.take_over(old)
        self.config, self.router.profiles = config, profiles.profiles
        self._rules.profiles_changed()
        self.queue.policy.backoff = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
        self.queue.choose_with(self._rules.queue_choice())
        self.queue.retry_all()
        if self._in_force:
            self._in_force.set_leading(False)
        self._in_force = profiles
        self._set_leading(self._leading)

    def _set_leading(self, leading: bool) -> None:
        self._leading = leading
        if self._in_force:
            self._in_force.set_leading(leading)

    async def _prepare(self, profiles: ProfileSet) -> None:
        await profiles.start()
        if self.watches.started:
            self.watches.start()
            try:
                async with asyncio.timeout(_NEW_WATCH_SECONDS):
                    await self.synced()
            except TimeoutError:
                unlisted = ", ".join(kind.plural for kind in self.watches.never_listed())
                raise InputError(f"cannot list {unlisted}") from None

    async def _retire(self, profiles: ProfileSet, in_flight: set[asyncio.Task[None]]) -> None:
        if in_flight:
            await asyncio.wait(in_flight)
        await profiles.close()
        self._profile_sets = [each for each in self._profile_sets if each is not profiles]
        self._stop_unused_watches()

    def _stop_unused_watches(self) -> None:
        self.watches.keep_only({kind for each in self._profile_sets for kind in each.kinds})

    def _binding_limit(self, qps: float) -> int:
        """The loop rests until half are done, and that half must keep the dispatcher's slots busy."""
        limit = 2 * (self.writes.concurrency + _QUEUED_BINDINGS)
        return limit if qps < 0 else max(1, min(int(qps), limit))

    def _guard(self) -> None:
        if self.elector:
            self.elector.check()

    def _expose_sizes(self) -> None:
        metrics, cache, bindings = self.metrics, self.cache, self.binder.cycles
        for pool in (Pool.ACTIVE, Pool.BACKOFF, Pool.UNSCHEDULABLE, Pool.GATED):
            metrics.pending_pods.labels(pool.value).set_function(partial(self.queue.size, pool))
        metrics.cache_size.labels("nodes").set_function(lambda: len(cache.node_table.entries))
        metrics.cache_size.labels("pods").set_function(lambda: cache.pod_count)
        metrics.cache_size.labels("assumed_pods").set_function(lambda: len(cache.assumed))
        metrics.tasks.labels("binding").set_function(lambda: len(bindings))
        metrics.tasks.labels("PostFilter").set_function(
            lambda: max(0, len(self.tasks.in_flight) - len(bindings))
        )
        metrics.unschedulable_pods.read = self.queue.rejections
