"""`/debug/queue`, `/debug/cache` and `/debug/tasks`.

None waits for the scheduling cycle, since they are wanted most when it is stuck. So the items are listed at
the start, and each one is read when it is written out.
"""

import asyncio
import inspect
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from kubesched.cluster._seam import Cluster
from kubesched.engine._engine import Engine
from kubesched.objects import Manifest
from kubesched.service._pacing import stream_json
from kubesched.service.debug._comparison import compare
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._node_entry import NodeEntry
from kubesched.state.queue._pending import PendingPod, Pool


def debug_routes(engine: Engine, cluster: Cluster) -> list[web.RouteDef]:
    comparing = asyncio.Lock()

    async def queue(request: web.Request) -> web.StreamResponse:
        pods = (_pending(engine, each) for each in [*engine.queue])
        sizes = {pool.value: engine.queue.size(pool) for pool in Pool}
        return await stream_json(request, {"sizes": sizes, "pods": pods})

    async def cache(request: web.Request) -> web.StreamResponse:
        fields: Manifest = {}
        if request.query.get("compare") != "false":
            if comparing.locked():
                raise web.HTTPConflict(text="a comparison is under way; try later, or add ?compare=false\n")
            async with comparing:
                fields["comparison"] = await compare(engine, cluster)
        cache, entries = engine.cache, [*engine.cache.node_table.entries]
        fields["sizes"] = {"nodes": len(entries), "pods": cache.pod_count, "assumedPods": len(cache.assumed)}
        return await stream_json(
            request, {**fields, "nodes": (_node(cache, cache.node(each.name) or each) for each in entries)}
        )

    async def tasks(request: web.Request) -> web.StreamResponse:
        found = sorted(asyncio.all_tasks(), key=asyncio.Task.get_name)
        shown = ({"name": each.get_name(), "stack": [*_stack(each.get_coro())]} for each in found)
        return await stream_json(request, {"tasks": shown})

    return [web.get(f"/debug/{each.__name__}", each, allow_head=False) for each in (queue, cache, tasks)]


def _pending(engine: Engine, pending: PendingPod) -> Manifest:
    pod = pending.pod
    nominee, waiting = engine.cache.nominee(pod.uid), engine.binder.waiting.get(pod.uid)
    details = {
        "rejectedBy": sorted(pending.rejected_by),
        "gatedBy": pending.gate and pending.gate.plugin,
        "waitingFor": waiting and [*waiting.pending_plugins],
        "nominatedNode": nominee and nominee.node_name,
        "message": pending.reported and pending.reported[1],
    }
    return {
        "pod": pod.key,
        "uid": pod.uid,
        "profile": pod.spec.scheduler_name,
        "priority": pod.priority,
        "pool": pending.pool.value,
        "attempts": pending.attempts,
        **{name: value for name, value in details.items() if value},
    }


def _node(cache: Cache, entry: NodeEntry) -> Manifest:
    return {
        "name": entry.name,
        "allocatable": dict(entry.allocatable),
        "requested": dict(+entry.requested),
        "pods": [pod.key for pod in entry.pods],
        "assumed": [pod.key for pod in entry.pods if pod.uid in cache.assumed],
        "nominated": [pod.key for pod in cache.nominees(entry.name)],
    }


def _stack(coroutine: Any) -> Iterator[str]:
    """Outermost first. `Task.get_stack` gives only that one frame."""
    while frame := getattr(coroutine, "cr_frame", None):
        yield f"{frame.f_code.co_qualname} ({frame.f_code.co_filename}:{frame.f_lineno})"
        coroutine = coroutine.cr_await
        if inspect.isgenerator(coroutine) and coroutine.gi_frame:  # A hook drives its plugin's coroutine.
            coroutine = coroutine.gi_frame.f_locals.get("coroutine")
