"""The scheduler as an async context manager."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from aiohttp import web
from prometheus_client import CollectorRegistry

from kubesched.cluster._seam import Cluster
from kubesched.cluster.http._connect import connect
from kubesched.config._errors import InputError
from kubesched.config._versions import Emulation, requested
from kubesched.decision._asking import only_asking
from kubesched.embedding._settings import ConfigSource, configure, listed
from kubesched.embedding._stream import OutcomeStream
from kubesched.engine._engine import Engine
from kubesched.engine._leadership import elector_for, serve
from kubesched.engine._upgrades import follow_upgrades, server_emulation
from kubesched.engine.failure._outcome import Outcome
from kubesched.explanation._explanation import Explanation, explain
from kubesched.framework._handle import ApiError
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Pod
from kubesched.runtime._out_of_tree import GivenPlugin
from kubesched.service._routes import inspection_routes, monitoring_routes

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

    from kubesched.cluster.http._api_server import ApiServer

logger = logging.getLogger(__name__)


class SchedulerError(Exception):
    """The scheduler could not start, or has stopped by itself."""


class Scheduler:
    """Schedules for as long as its `async with` block lasts, in the running event loop.

    Entering returns once the cache is full. Leaving finishes or releases what is in flight, and gives up the
    Lease. A failure does not interrupt the block: `wait` and `decisions` raise it, or else leaving does.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        plugins: Iterable[GivenPlugin] = (),
        scheduler_name: str | None = None,
        leader_elect: bool | None = None,
        feature_gates: Mapping[str, bool] | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        api_client: "ApiClient | None" = None,
        registry: CollectorRegistry | None = None,
        app: web.Application | None = None,
        prefix: str = "/kubesched",
        debug_routes: bool = False,
        emulated_version: str | None = None,
        preset: str | None = None,
    ) -> None:
        """Raises InputError for a bad configuration or plugin. docs/reference/api.md has the arguments."""
        if prefix and not prefix.startswith("/"):
            raise InputError(f"the prefix must be empty or begin with a slash, not {prefix!r}")
        self._plugins, self._gates = listed(plugins), dict(feature_gates or {})
        self._asked = requested(emulated_version, "emulated_version")
        self._check = configure(config, self._plugins, self._gates, scheduler_name, preset)
        self._check(self._asked.version if self._asked else None)
        self._config = self._check.config
        if leader_elect is not None:
            election = self._config.leader_election.model_copy(update={"leader_elect": leader_elect})
            self._config = self._config.model_copy(update={"leader_election": election})
        self._kubeconfig = os.fspath(kubeconfig) if kubeconfig else self._config.client_connection.kubeconfig
        self._api_client, self._registry = api_client, registry
        self._app, self._prefix, self._debug_routes = app, prefix.rstrip("/"), debug_routes
        self._streams: WeakSet[OutcomeStream] = WeakSet()
        self._task: asyncio.Task[None] | None = None
        self._engine: Engine | None = None
        self._server: ApiServer
        self._started = asyncio.Event()
        self._failure: Exception | None = None
        self._failure_seen = False

    async def __aenter__(self) -> Self:
        if self._task:
            raise RuntimeError("a Scheduler runs once; make another")
        self._task = asyncio.create_task(self._run(), name="kubesched")
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            await self._stop(self._task)
            raise
        if self._failure:
            raise self._failure
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        assert self._task
        await self._stop(self._task)
        if self._failure and not self._failure_seen and kind is None:
            raise self._failure

    @property
    def leading(self) -> bool:
        """Whether this scheduler is running and, if leader election is on, holds the Lease."""
        engine = self._engine
        return engine is not None and (engine.elector.leading if engine.elector else not self._elects)

    async def wait(self) -> None:
        """Return when the scheduler is stopped, and raise SchedulerError when it fails."""
        if self._task is None:
            raise RuntimeError("the scheduler has not been entered with `async with`")
        await asyncio.wait([self._task])
        if self._failure:
            self._failure_seen = True
            raise self._failure

    def decisions(self) -> AsyncIterator[Outcome]:
        """The outcome of every attempt from this call on. Call it before entering to miss none."""
        stream = OutcomeStream()
        self._streams.add(stream)
        if self._task and self._task.done():
            stream.close()
        return self._follow(stream)

    async def explain(self, name: str | Pod | Mapping[str, Any], namespace: str = "default") -> Explanation:
        """Judge a pod on every node, and change nothing. A bound pod is judged as if it were pending.

        In place of a name, give a Pod or the manifest of one, which need not exist.
        """
        engine = self._engine
        if engine is None or not engine.watches.started:
            raise RuntimeError("the scheduler is not following the cluster")
        if not isinstance(name, str):
            from kubesched.embedding._manifests import explain_manifest  # Few programs need it.

            return await explain_manifest(engine, self._server, name, namespace)
        pod = engine.reflectors[Pod].objects.get((namespace, name))
        try:
            with only_asking():
                return await explain(engine.decider, pod or await engine.client.get(Pod, name, namespace))
        except ApiError as error:
            if error.status == 404:
                raise LookupError(f"there is no pod {namespace}/{name}") from None
            raise

    @property
    def _elects(self) -> bool:
        return self._config.leader_election.leader_elect

    async def _follow(self, stream: OutcomeStream) -> AsyncIterator[Outcome]:
        async for outcome in stream:
            yield outcome
        await self.wait()

    async def _run(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                metrics = Metrics()
                server = await stack.enter_async_context(
                    connect(self._kubeconfig, api_client=self._api_client, on_reply=metrics.replied)
                )
                version = await server.version()
                engine = self._assemble(stack, server, self._asked or server_emulation(version), metrics)
                elector = await elector_for(engine)
                async with engine.watching(delayed=self._config.delay_cache_until_active):
                    if not self._asked:
                        upgrades = follow_upgrades(engine, server.version, version)
                        engine.tasks.in_background(upgrades, "upgrades")
                    await _wait_for_cache(engine)
                    self._engine, self._server = engine, server
                    self._started.set()
                    await serve(engine, elector)
        except InputError as error:
            self._failure = error
        except Exception as error:
            if self._engine:
                logger.exception("The scheduler has failed")
            self._failure = SchedulerError(
                str(error) if self._engine is None else f"it has failed: {error!r}"
            )
            self._failure.__cause__ = error
        finally:
            self._engine = None
            self._started.set()
            for stream in self._streams:
                stream.close()

    def _assemble(
        self, stack: AsyncExitStack, server: "ApiServer", chosen: Emulation, metrics: Metrics
    ) -> Engine:
        self._check(chosen.version)
        engine = Engine(
            self._config,
            server,
            plugins=self._plugins,
            gates=self._gates,
            version=chosen.version,
            metrics=metrics,
            round_trip=server.round_trip,
        )
        logger.info("Deciding as %s", chosen)
        engine.reporter.listeners.append(self._publish)
        if self._registry is not None:
            stack.enter_context(metrics.shown_in(self._registry))
        if self._app is not None:
            self._add_routes(self._app, engine, server)
        return engine

    def _add_routes(self, app: web.Application, engine: Engine, server: Cluster) -> None:
        if app.router.frozen:
            raise InputError("the application has already started; enter the scheduler in its cleanup_ctx")
        routes = [
            *monitoring_routes(engine),
            *(inspection_routes(engine, server) if self._debug_routes else ()),
        ]
        app.add_routes(
            [web.route(each.method, self._prefix + each.path, each.handler, **each.kwargs) for each in routes]
        )

    def _publish(self, outcome: Outcome) -> None:
        for stream in self._streams:
            stream.put(outcome)

    @staticmethod
    async def _stop(task: asyncio.Task[None]) -> None:
        """Cancel the task and wait. If the caller is cancelled, cancel the task again and keep waiting."""
        task.cancel()
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            await Scheduler._stop(task)
            raise


async def _wait_for_cache(engine: Engine) -> None:
    """Wait for the cache, unless a missing permission means that it will never fill."""
    while engine.watches.never_listed():
        if engine.cluster.missing(verbs=("list", "watch")):
            raise SchedulerError(
                f"missing permission; add to its role: {', '.join(engine.cluster.missing())}"
            )
        with suppress(TimeoutError):
            async with asyncio.timeout(0.2):
                await engine.synced()
