"""One scheduler, put together."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from functools import partial

from kubesched.cluster._permissions import Permissions
from kubesched.cluster._seam import Cluster
from kubesched.cluster.writes._client import Client
from kubesched.cluster.writes._dispatcher import Dispatcher
from kubesched.cluster.writes._elector import Elector
from kubesched.cluster.writes._recorder import Recorder
from kubesched.config._errors import InputError
from kubesched.config._gates import DEFAULT_GATES
from kubesched.config.v1._schema import Configuration
from kubesched.engine._context import Context
from kubesched.engine._loop import Loop
from kubesched.engine._profile_set import Lineup
from kubesched.engine.binding._throttle import BindingThrottle
from kubesched.engine.events._handlers import Intake, Snapshot
from kubesched.engine.events._queue_rules import QueueRules
from kubesched.engine.events._watches import Watches
from kubesched.engine.failure._reporter import Reporter
from kubesched.framework._plugin import Plugin
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Pod
from kubesched.runtime._out_of_tree import GivenPlugin, registry_of
from kubesched.runtime._profile import Profile
from kubesched.state.cache._cache import Cache
from kubesched.state.queue._pending import Pool
from kubesched.state.queue._queue import SchedulingQueue

_MAX_BINDINGS = 128
_BURST_SECONDS = 0.01
_HINT_SECONDS = 0.002
_NEW_WATCH_SECONDS = 30


class Engine:
    """Create it inside a running event loop. It touches nothing until it is entered:

    async with engine.watching():   # The cache follows the cluster. Enough for `explain`.
        await engine.schedule()     # Pods are bound until this is cancelled.

    `_leadership.serve` does the same under leader election, and winds down in good order.
    """

    def __init__(
        self,
        config: Configuration,
        cluster: Cluster,
        *,
        plugins: Collection[GivenPlugin] = (),
        gates: Mapping[str, bool] | None = None,
        metrics: Metrics | None = None,
        seed: int | None = None,
        any_scheduler_name: bool = False,
    ) -> None:
        self.config = config
        self.cluster = Permissions(cluster)
        self.metrics = metrics or Metrics()
        self.cache = Cache()
        self.elector: Elector | None = None
        """Once set, no write leaves unless it leads."""
        self.stalled = ""
        """Once set, why it has stopped scheduling for good."""
        self._registry, self.gates = registry_of(plugins), {**DEFAULT_GATES, **(gates or {})}
        self._instances = {each.name: each for each in plugins if isinstance(each, Plugin)}
        qps, burst = config.client_connection.qps or 50, config.client_connection.burst or 100
        self.writes = Dispatcher(self.cluster, qps, burst, self._guard)
        self._events = Dispatcher(self.cluster, qps, burst, self._guard, yields_to=self.writes)
        client, recorder = Client(self.writes), Recorder(self._events, self.metrics.events_shed.inc)
        repeatable = seed is not None  # Then nothing may depend on the machine's speed.
        self.context = context = Context(
            cache=self.cache,
            snapshot=Snapshot(self.cache),
            client=client,
            recorder=recorder,
            reporter=Reporter(client, recorder, self.metrics),
            metrics=self.metrics,
            random=random.Random(seed),
            throttle=BindingThrottle(
                _MAX_BINDINGS if qps < 0 else max(1, min(int(qps), _MAX_BINDINGS)),
                0 if repeatable else _BURST_SECONDS,
                self.writes.urgent_backlog,
            ),
        )
        self.watches = Watches(self.cluster, context)
        self.reflectors = self.watches.reflectors
        self._lineups: list[Lineup] = []  # The last is in force. Earlier ones still have pods in flight.
        self.rules = QueueRules(self._line_up(config).profiles, context, any_name=any_scheduler_name)
        self.queue = context.queue = SchedulingQueue(
            self.rules, asyncio.get_running_loop().time, math.inf if repeatable else _HINT_SECONDS
        )
        self.queue.policy.backoff = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
        self.loop = Loop(context, self.rules)
        context.intake = Intake(self.cache, self.queue, self.rules.profile_of, self.loop.abandon)
        self._workers: list[asyncio.Task[None]] = []
        self._reconfiguring = asyncio.Lock()
        self._expose_sizes()

    @property
    def profiles(self) -> Mapping[str, Profile]:
        return self.rules.profiles

    @property
    def idle(self) -> bool:
        """Whether it has nothing to do but wait: for a change, a backoff or Permit."""
        working = self.queue.has_work or self.rules.asking or self.writes.backlog or self._events.backlog
        return not working and len(self.context.tasks) == self.queue.size(Pool.IN_FLIGHT) == self.loop.parked

    @asynccontextmanager
    async def watching(self, *, delayed: bool = False) -> AsyncIterator[None]:
        """Run the background tasks. If one fails, so does the body. `delayed` starts no watch yet."""
        context = self.context
        try:
            async with asyncio.TaskGroup() as context.task_group:
                self._workers = [
                    context.in_background(self.writes.run(), "writes"),
                    context.in_background(self._events.run(), "events"),
                    context.in_background(context.recorder.run(), "event series"),
                ]
                try:
                    await self._lineups[0].start()
                    if not delayed:
                        self.watches.start()
                    yield
                    await self.loop.abort(0)
                finally:
                    self.watches.stop()
                    while self._lineups:
                        await self._lineups.pop().close()
                for task in context.background:
                    task.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def synced(self) -> None:
        """Wait until every kind has been listed."""
        await self.watches.synced()

    def not_ready(self) -> list[str]:
        """What keeps this scheduler from doing its work at present."""
        unlisted = [f"{kind.plural} have not been listed yet" for kind in self.watches.never_listed()]
        return self.cluster.problems() + unlisted

    def not_alive(self) -> list[str]:
        """What only a restart can cure: a stalled loop, or background tasks that have ended."""
        tasks = (*self._workers, *self.watches.tasks)
        ended = [f"{task.get_name()} has stopped" for task in tasks if task.done()]
        return [self.stalled, *ended] if self.stalled else ended

    async def schedule(self) -> None:
        await self.synced()
        await self.loop.run()

    async def drain(self) -> None:
        """Wait until no binding or eviction is under way, and every write is answered."""
        while self.context.tasks:
            await asyncio.wait(self.context.tasks)
        await self.writes.drain()
        await self._events.drain()

    async def abort(self, patience: float) -> None:
        """With the loop stopped: release what is in flight, and drop the writes that have not left."""
        await self.loop.abort(patience)
        self.writes.withdraw()
        self._events.withdraw()

    async def reconfigure(self, config: Configuration) -> None:
        """Replace the profiles and extenders between two cycles. On InputError, all stays as it was."""
        async with self._reconfiguring:
            old = self._lineups[-1]
            try:
                await self._prepare(new := self._line_up(config))
            except InputError:
                if self._lineups[-1] is not old:
                    await self._lineups.pop().close()
                self._stop_unused_watches()
                raise
            async with self.context.snapshot:
                self.config = config
                self.rules.replace(new.profiles)
                self.queue.policy.backoff = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
                self.queue.retry_all()
                for pod in self.reflectors[Pod].objects.values():
                    if not pod.node_name:  # It may be ours now, or no longer.
                        self.context.intake.pod_changed(pod if self.queue.get(pod.uid) else None, pod)
            self.context.in_background(self._retire(old, set(self.context.tasks)), "retire profiles")

    def _line_up(self, config: Configuration) -> Lineup:
        self._lineups.append(
            Lineup(config, self._registry, self._instances, self.gates, self.context, self.watches)
        )
        return self._lineups[-1]

    async def _prepare(self, lineup: Lineup) -> None:
        await lineup.start()
        if self.watches.started:
            self.watches.start()
            try:
                async with asyncio.timeout(_NEW_WATCH_SECONDS):
                    await self.synced()
            except TimeoutError:
                unlisted = ", ".join(kind.plural for kind in self.watches.never_listed())
                raise InputError(f"cannot list {unlisted}") from None

    async def _retire(self, lineup: Lineup, in_flight: set[asyncio.Task[None]]) -> None:
        if in_flight:
            await asyncio.wait(in_flight)
        await lineup.close()
        self._lineups = [each for each in self._lineups if each is not lineup]
        self._stop_unused_watches()

    def _stop_unused_watches(self) -> None:
        self.watches.keep_only({kind for each in self._lineups for kind in each.kinds})

    def _guard(self) -> None:
        if self.elector:
            self.elector.check()

    def _expose_sizes(self) -> None:
        metrics, cache = self.metrics, self.cache
        for pool in (Pool.ACTIVE, Pool.BACKOFF, Pool.UNSCHEDULABLE, Pool.GATED):
            metrics.pending_pods.labels(pool.value).set_function(partial(self.queue.size, pool))
        metrics.cache_size.labels("nodes").set_function(lambda: len(cache.node_table.entries))
        metrics.cache_size.labels("pods").set_function(lambda: cache.pod_count)
        metrics.cache_size.labels("assumed_pods").set_function(lambda: len(cache.assumed))
        metrics.tasks.labels("binding").set_function(lambda: self.loop.bindings)
        metrics.tasks.labels("PostFilter").set_function(
            lambda: max(0, len(self.context.tasks) - self.loop.bindings)
        )
        metrics.unschedulable_pods.read = self.queue.rejections
