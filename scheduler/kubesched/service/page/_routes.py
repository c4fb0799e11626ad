"""The page's routes. All paths begin with the page's own, so one RBAC rule covers them."""

import asyncio
from functools import partial

from aiohttp import web

from kubesched.cluster._seam import Cluster
from kubesched.objects import Manifest
from kubesched.service._pacing import stream_json
from kubesched.service.page._batch import batch, has_batch_plugins
from kubesched.service.page._contact import Contact
from kubesched.service.page._document import PAGE_PATH, empty_page
from kubesched.service.page._explainer import Explainer
from kubesched.service.page._overview import overview
from kubesched.service.page._pods import PodFinder, node_details, watched
from kubesched.service.page._shared import BusyError, SharedAnswers
from kubesched.service.page._source import Source
from kubesched.service.page._turns import Turns

_MAX_PARAMETER = 512
_BATCH_SECONDS = 4.0
_ELSEWHERE = "`kubesched explain` and `kubesched ui` work on a copy of the cluster, and can take their time"


def page_routes(source: Source, cluster: Cluster) -> list[web.RouteDef]:
    """`cluster` must not be the engine's own, for which a denied request would count against readiness."""
    engine, turns = source.engine, Turns(source)
    contact, finder, explainer = (
        Contact(engine, cluster),
        PodFinder(engine, cluster),
        Explainer(source, turns),
    )
    batches = SharedAnswers[Manifest](_BATCH_SECONDS)

    async def page(request: web.Request) -> web.Response:
        return empty_page(own_machine=bool(source.context))

    async def data(request: web.Request) -> web.StreamResponse:
        up_to = _parameter(request, "upTo") if "upTo" in request.query else None
        if up_to is not None and not up_to.isdecimal():
            raise web.HTTPBadRequest(text=f"upTo must be a decision's number, not {up_to!a}\n")
        outage = await contact.outage()
        fields = await overview(source, None if up_to is None else int(up_to))
        return await stream_json(
            request, {**fields, "outage": outage, "decisions": iter(fields["decisions"])}
        )

    async def search(request: web.Request) -> web.StreamResponse:
        return await stream_json(request, await finder.search(_parameter(request, "q")))

    async def pod(request: web.Request) -> web.StreamResponse:
        return await stream_json(request, await finder.details(_parameter(request, "pod")))

    async def node(request: web.Request) -> web.StreamResponse:
        return await stream_json(request, {"present": node_details(engine, _parameter(request, "node"))})

    async def explanation(request: web.Request) -> web.StreamResponse:
        _require_cache(source)
        if (subject := watched(engine, _parameter(request, "pod"))) is None:
            raise web.HTTPNotFound(text="the pod has finished, or does not exist\n")
        try:
            return await stream_json(request, await explainer.answer(subject))
        except BusyError:
            raise web.HTTPTooManyRequests(text="other pods are being explained just now\n") from None
        except TimeoutError:
            why = f"it takes too long, and scheduling comes first. {_ELSEWHERE}" if source.schedules else None
            raise web.HTTPServiceUnavailable(text=f"{why or 'it takes too long'}\n") from None

    async def queues_gangs_and_holds(request: web.Request) -> web.StreamResponse:
        if not has_batch_plugins(engine):
            return await stream_json(request, {})
        _require_cache(source)
        try:
            async with asyncio.timeout(_BATCH_SECONDS):
                found, age = await batches.get(None, lambda: turns.run(partial(batch, engine)))
        except TimeoutError:
            raise web.HTTPServiceUnavailable(text="the scheduler is too busy to say\n") from None
        return await stream_json(request, {**found, "age": age})

    handlers = {
        "": page,
        ".json": data,
        "/search.json": search,
        "/pod.json": pod,
        "/node.json": node,
        "/explanation.json": explanation,
        "/batch.json": queues_gangs_and_holds,
    }
    return [web.get(PAGE_PATH + ending, each, allow_head=False) for ending, each in handlers.items()]


def _parameter(request: web.Request, name: str) -> str:
    value = request.query.get(name)
    if value is None or len(value) > _MAX_PARAMETER:
        raise web.HTTPBadRequest(text=f"it needs {name}, of at most {_MAX_PARAMETER} characters\n")
    return value


def _require_cache(source: Source) -> None:
    """Before that, any answer would be about a part of the cluster."""
    if not source.engine.watches.started or source.engine.watches.never_listed():
        raise web.HTTPServiceUnavailable(text="this replica has not read the whole cluster yet\n")
