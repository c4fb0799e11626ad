"""One scheduler, put together."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from kubesched.cluster._client import Client
from kubesched.cluster._dispatcher import Dispatcher
from kubesched.cluster._recorder import Recorder
from kubesched.cluster._reflector import Reflector
from kubesched.cluster._seam import Cluster
from kubesched.config._gates import DEFAULT_GATES
from kubesched.config._v1 import Configuration
from kubesched.engine._context import Context, RunAhead
from kubesched.engine._decision import Decision, decide
from kubesched.engine._extender import Extender
from kubesched.engine._handle import ProfileHandle
from kubesched.engine._hook import FanOut
from kubesched.engine._intake import Intake, Snapshot
from kubesched.engine._loop import Loop
from kubesched.engine._profile import Profile
from kubesched.engine._queue_rules import QueueRules
from kubesched.engine._registry import Registry, resolve
from kubesched.engine._reporter import Reporter
from kubesched.framework._events import Change
from kubesched.framework._plugin import Plugin
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Node, Object, Pod
from kubesched.state._cache import Cache
from kubesched.state._queue import Event, Pool, SchedulingQueue

logger = logging.getLogger(__name__)
_MAX_RUN_AHEAD = 128


class Engine:
    """Create it inside a running event loop. It touches nothing until it is entered:

    async with engine.watching():   # The cache follows the cluster. Enough for `explain`.
        await engine.schedule()     # Pods are bound until this is cancelled.
    """

    def __init__(
        self,
        config: Configuration,
        cluster: Cluster,
        *,
        plugins: Iterable[type[Plugin]] = (),
        gates: Mapping[str, bool] | None = None,
        metrics: Metrics | None = None,
        guard: Callable[[], None] | None = None,
        seed: int | None = None,
        any_scheduler_name: bool = False,
    ) -> None:
        """`guard` is called just before each write leaves, and stops it by raising."""
        specs = resolve(config, Registry(plugins))
        self.config = config
        self.metrics = metrics or Metrics()
        self.cache = Cache()
        qps, burst = config.client_connection.qps or 50, config.client_connection.burst or 100
        self._writes, self._events = (Dispatcher(cluster, qps, burst, guard) for _ in range(2))
        client, recorder = Client(self._writes), Recorder(self._events)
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
        # Ignorable extenders go last, so that they see only what the required ones have passed.
        self._extenders = sorted(map(Extender, config.extenders), key=lambda each: each.config.ignorable)
        self.reflectors: dict[type[Object], Reflector[Any]] = {}
        self._cluster = cluster

        all_gates, fan_out = {**DEFAULT_GATES, **(gates or {})}, FanOut(config.parallelism)
        for spec in specs:  # Before the plugins are set up, which may ask for their stores.
            self._watch(kind for plugin in spec.classes.values() for kind in plugin.watches)
        self.profiles = {
            spec.name: Profile(
                spec, ProfileHandle(spec.name, context, self._extenders, all_gates), self._extenders, fan_out
            )
            for spec in specs
        }
        self.rules = QueueRules(self.profiles, self.metrics, any_name=any_scheduler_name)
        self.queue = context.queue = SchedulingQueue(
            self.rules,
            asyncio.get_running_loop().time,
            initial_backoff=config.pod_initial_backoff_seconds,
            max_backoff=config.pod_max_backoff_seconds,
        )
        self._loop = Loop(context, self.rules)
        context.intake = Intake(self.cache, self.queue, self.rules.profile_of, self._loop.abandon)
        self._watch((Node, Pod, *(kind for profile in self.profiles.values() for kind in profile.watches)))
        self._expose_sizes()

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Follow the cluster in the background. If a background task fails, so does the body."""
        try:
            async with asyncio.TaskGroup() as group:
                self.context.task_group = group
                workers = {
                    f"watch {kind.plural}": reflector.run() for kind, reflector in self.reflectors.items()
                }
                workers |= {"writes": self._writes.run(), "events": self._events.run()}
                workers["event series"] = self.context.recorder.run()
                tasks = [group.create_task(work, name=name) for name, work in workers.items()]
                yield
                for task in (*self.context.tasks, *tasks):
                    task.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
        finally:
            for extender in self._extenders:
                await extender.close()

    async def synced(self) -> None:
        """Wait until every kind has been listed."""
        for reflector in self.reflectors.values():
            await reflector.synced.wait()

    def not_ready(self) -> list[str]:
        """What keeps this scheduler from doing its work at present."""
        return [
            f"{kind.plural} have not been listed yet"
            for kind, each in self.reflectors.items()
            if not each.version and not each.synced.is_set()
        ]

    async def schedule(self) -> None:
        await self.synced()
        await self._loop.run()

    async def drain(self) -> None:
        """Wait until no binding or eviction is under way, and every write is answered."""
        while self.context.tasks:
            await asyncio.wait(self.context.tasks)
        await self._writes.drain()
        await self._events.drain()

    @asynccontextmanager
    async def explain(self, pod: Pod, profile: Profile) -> AsyncIterator[Decision]:
        """Judge the pod on every node, and change nothing. The cache stands still while the body reads."""
        async with self.context.snapshot:
            yield await decide(profile, pod, self.cache, self.context.random, exhaustive=True)

    def _watch(self, kinds: Iterable[type[Object]]) -> None:
        for kind in kinds:
            if kind not in self.reflectors:
                on_change = partial(self._changed, kind)
                self.reflectors[kind] = Reflector(self._cluster, kind, on_change, partial(self._served, kind))
                if kind not in (Node, Pod):
                    self.cache.stores[kind].on_restore = partial(self._restored, kind)

    def _changed(self, kind: type[Object], old: Any, new: Any) -> None:
        intake, apply = self.context.intake, self.context.snapshot.apply
        if kind is Pod:
            apply(intake.pod_changed, old, new)
        elif kind is Node:
            apply(intake.node_changed, old, new)
        else:
            apply(intake.object_changed, kind, old, new)

    def _restored(self, kind: type[Object], assumed: Object, watched: Object) -> None:
        if not self.cache.in_trial:
            self.queue.notify(Event(kind, Change.OTHER, assumed, watched))

    def _served(self, kind: type[Object], served: bool) -> None:
        if kind in self.cache.stores:
            self.cache.stores[kind].served = served
        logger.info(
            "The API server %s %s of %s",
            "now serves" if served else "does not serve",
            kind.plural,
            kind.api_version,
        )

    def _expose_sizes(self) -> None:
        for pool in (Pool.ACTIVE, Pool.BACKOFF, Pool.UNSCHEDULABLE, Pool.GATED):
            self.metrics.pending_pods[pool.value,].set_function(partial(self.queue.size, pool))
        sizes = self.metrics.cache_size
        sizes["nodes",].set_function(lambda: len(self.cache.node_table.entries))
        sizes["pods",].set_function(lambda: self.cache.pod_count)
        sizes["assumed_pods",].set_function(lambda: len(self.cache.assumed))
