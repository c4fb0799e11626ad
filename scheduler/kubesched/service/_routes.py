"""Every endpoint of one scheduler, as routes for any aiohttp application."""

from collections.abc import Collection

from aiohttp import web

from kubesched.cluster._seam import Cluster
from kubesched.dry_run._report import DryRunReport
from kubesched.engine._engine import Engine
from kubesched.metrics._exposition import CONTENT_TYPE, render
from kubesched.metrics._slis import HealthMetrics
from kubesched.objects import Pod
from kubesched.service._health import health_routes
from kubesched.service._pacing import stream
from kubesched.service._pod_resources import render_pod_resources
from kubesched.service.debug._configz import configz_routes
from kubesched.service.debug._decisions import decisions_route
from kubesched.service.debug._dumps import debug_routes
from kubesched.service.debug._profiling import profiling_routes
from kubesched.service.page._routes import page_routes
from kubesched.service.page._source import Source


def monitoring_routes(
    engine: Engine, *, hidden_metrics: bool = False, disabled_metrics: Collection[str] = ()
) -> list[web.RouteDef]:
    """Health and metrics, which name no pod and no node."""
    health = HealthMetrics()

    async def metrics(request: web.Request) -> web.StreamResponse:
        text = render(engine.metrics.registry, hidden=hidden_metrics, disabled=disabled_metrics)
        return await stream(request, CONTENT_TYPE, text)

    async def slis(request: web.Request) -> web.StreamResponse:
        return await stream(request, CONTENT_TYPE, render(health.registry, disabled=disabled_metrics))

    return [
        *health_routes(engine, health),
        web.get("/metrics", metrics, allow_head=False),
        web.get("/metrics/slis", slis, allow_head=False),
    ]


def inspection_routes(
    engine: Engine, cluster: Cluster, dry_run: DryRunReport | None = None
) -> list[web.RouteDef]:
    """The routes that show the cluster's objects or the scheduler's state. They need authorization."""

    async def resources(request: web.Request) -> web.StreamResponse:
        pods = [*engine.reflectors[Pod].objects.values()]
        return await stream(request, CONTENT_TYPE, render_pod_resources(pods))

    return [
        web.get("/metrics/resources", resources, allow_head=False),
        *configz_routes(engine),
        *debug_routes(engine, cluster),
        decisions_route(engine.journal),
        *page_routes(Source(engine, dry_run), cluster),
        *profiling_routes(engine),
    ]
