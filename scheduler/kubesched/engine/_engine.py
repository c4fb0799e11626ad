"""One scheduler, put together."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial

from kubesched.cluster._client import Client
from kubesched.cluster._dispatcher import Dispatcher
from kubesched.cluster._elector import Elector
from kubesched.cluster._permissions import Permissions
from kubesched.cluster._recorder import Recorder
from kubesched.cluster._seam import Cluster
from kubesched.config._errors import InputError
from kubesched.config._gates import DEFAULT_GATES
from kubesched.config._v1 import Configuration
from kubesched.engine._context import Context, RunAhead
from kubesched.engine._decision import Decision, decide
from kubesched.engine._extender import Extender
from kubesched.engine._gang_trial import judge_with_gang
from kubesched.engine._handle import ProfileHandle
from kubesched.engine._hook import FanOut
from kubesched.engine._intake import Intake, Snapshot
from kubesched.engine._loop import Loop
from kubesched.engine._profile import Profile
from kubesched.engine._queue_rules import QueueRules
from kubesched.engine._registry import Registry, resolve
from kubesched.engine._reporter import Reporter
from kubesched.engine._timing import Timers
from kubesched.engine._watches import Watches
from kubesched.framework._plugin import Plugin
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Pod
from kubesched.state._cache import Cache
from kubesched.state._queue import Pool, SchedulingQueue

_MAX_RUN_AHEAD = 128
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
        plugins: Iterable[type[Plugin]] = (),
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
        self._registry, self.gates = Registry(plugins), {**DEFAULT_GATES, **(gates or {})}
        qps, burst = config.client_connection.qps or 50, config.client_connection.burst or 100
        self.writes, self._events = (Dispatcher(self.cluster, qps, burst, self._guard) for _ in range(2))
        client, recorder = Client(self.writes), Recorder(self._events)
        self.context = context = Context(
            cache=self.cache,
            snapshot=Snapshot(self.cache),
            client=client,
            recorder=recorder,
            reporter=Reporter(client, recorder, self.metrics),
            metrics=self.metrics,
            random=random.Random(seed),
            run_ahead=RunAhead(_MAX_RUN_AHEAD if qps < 0 else max(1, min(int(qps), _MAX_RUN_AHEAD))),
        )
        self.watches = Watches(self.cluster, context)
        self.reflectors = self.watches.reflectors
        self._extenders: list[Extender] = []
        self.rules = QueueRules(self._build_profiles(config), self.metrics, any_name=any_scheduler_name)
        self.queue = context.queue = SchedulingQueue(self.rules, asyncio.get_running_loop().time)
        self.queue.backoff = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
        self.loop = Loop(context, self.rules)
        context.intake = Intake(self.cache, self.queue, self.rules.profile_of, self.loop.abandon)
        self._workers: list[asyncio.Task[None]] = []
        self._reconfiguring = asyncio.Lock()
        self._expose_sizes()

    @property
    def profiles(self) -> Mapping[str, Profile]:
        return self.rules.profiles

    @asynccontextmanager
    async def watching(self, *, delayed: bool = False) -> AsyncIterator[None]:
        """Run the background tasks. If one fails, so does the body. `delayed` starts no watch yet."""
        try:
            async with asyncio.TaskGroup() as group:
                self.context.task_group = group
                self._workers = [
                    group.create_task(self.writes.run(), name="writes"),
                    group.create_task(self._events.run(), name="events"),
                    group.create_task(self.context.recorder.run(), name="event series"),
                ]
                if not delayed:
                    self.watches.start()
                yield
                await self.loop.abort()
                self.watches.stop()
                for task in self._workers:
                    task.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
        finally:
            for extender in self._extenders:
                await extender.close()

    async def synced(self) -> None:
        """Wait until every kind has been listed."""
        await self.watches.synced()

    def not_ready(self) -> list[str]:
        """What keeps this scheduler from doing its work at present."""
        unlisted = [f"{kind.plural} have not been listed yet" for kind in self.watches.never_listed()]
        return [f"missing permission: {rule}" for rule in self.cluster.missing()] + unlisted

    def not_alive(self) -> list[str]:
        """The background tasks that have ended. When one fails, the others end with it."""
        tasks = (*self._workers, *self.watches.tasks)
        return [f"{task.get_name()} has stopped" for task in tasks if task.done()]

    async def schedule(self) -> None:
        await self.synced()
        await self.loop.run()

    async def drain(self) -> None:
        """Wait until no binding or eviction is under way, and every write is answered."""
        while self.context.tasks:
            await asyncio.wait(self.context.tasks)
        await self.writes.drain()
        await self._events.drain()

    async def abort(self) -> None:
        """With the loop stopped: release what is in flight, and drop the writes that have not left."""
        await self.loop.abort()
        self.writes.withdraw()
        self._events.withdraw()

    @asynccontextmanager
    async def explain(self, pod: Pod, profile: Profile) -> AsyncIterator[Decision]:
        """Judge the pod on every node, and change nothing. The cache stands still while the body reads."""
        async with self.context.snapshot:
            decision = await decide(profile, pod, self.cache, self.context.random, exhaustive=True)
            await judge_with_gang(self.context, self.rules, decision)
            yield decision

    async def reconfigure(self, config: Configuration) -> None:
        """Replace the profiles and extenders between two cycles. On InputError, all stays as it was."""
        async with self._reconfiguring:
            watched = list(self.reflectors)
            try:
                profiles = self._build_profiles(config)
                if self.watches.started:
                    self.watches.start()
                    async with asyncio.timeout(_NEW_WATCH_SECONDS):
                        await self.synced()
            except (InputError, TimeoutError) as error:
                unlisted = ", ".join(kind.plural for kind in self.watches.never_listed())
                self.watches.keep_only(watched)
                raise (
                    error if isinstance(error, InputError) else InputError(f"cannot list {unlisted}")
                ) from None
            async with self.context.snapshot:
                self.config = config
                self.rules.replace(profiles)
                self.queue.backoff = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
                self.queue.retry_all()
                for pod in self.reflectors[Pod].objects.values():
                    if not pod.node_name:  # It may be ours now, or no longer.
                        self.context.intake.pod_changed(pod if self.queue.get(pod.uid) else None, pod)
            await self._close_retired_extenders()

    def _build_profiles(self, config: Configuration) -> dict[str, Profile]:
        specs = resolve(config, self._registry, self.gates)
        # Ignorable extenders go last, so that they see only what the required ones have passed.
        extenders = sorted(map(Extender, config.extenders), key=lambda each: each.config.ignorable)
        self._extenders += extenders
        fan_out, profiles = FanOut(config.parallelism), {}
        for spec in specs:
            for name, plugin in spec.classes.items():  # First, since setting up may ask for the stores.
                self.watches.add(name, plugin.watches)
            handle = ProfileHandle(spec.name, self.context, extenders, self.gates)
            profile = profiles[spec.name] = Profile(
                spec, handle, extenders, fan_out, Timers(self.metrics, spec.name)
            )
            for name, events in profile.wake_on.items():
                self.watches.add(name, (event.kind for event in events), stored=False)
        return profiles

    async def _close_retired_extenders(self) -> None:
        """Those that a pod in flight may still call wait for the next reload, or the end."""
        profiles: Sequence[Profile] = [*self.profiles.values(), *self.loop.profiles_in_flight()]
        used = {extender for profile in profiles for extender in profile.extenders}
        for extender in [each for each in self._extenders if each not in used]:
            self._extenders.remove(extender)
            await extender.close()

    def _guard(self) -> None:
        if self.elector:
            self.elector.check()

    def _expose_sizes(self) -> None:
        metrics, cache = self.metrics, self.cache
        for pool in (Pool.ACTIVE, Pool.BACKOFF, Pool.UNSCHEDULABLE, Pool.GATED):
            metrics.pending_pods[pool.value,].set_function(partial(self.queue.size, pool))
        metrics.cache_size["nodes",].set_function(lambda: len(cache.node_table.entries))
        metrics.cache_size["pods",].set_function(lambda: cache.pod_count)
        metrics.cache_size["assumed_pods",].set_function(lambda: len(cache.assumed))
        metrics.tasks["binding",].set_function(lambda: self.loop.bindings)
        metrics.tasks["PostFilter",].set_function(
            lambda: max(0, len(self.context.tasks) - self.loop.bindings)
        )
        metrics.unschedulable_pods.read = self.queue.rejections
