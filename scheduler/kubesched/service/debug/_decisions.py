"""`/debug/decisions`."""

from datetime import UTC, datetime
from itertools import islice
from typing import get_args

from aiohttp import web

from kubesched.decision._journal import AttemptRecord, Journal, Result
from kubesched.objects import Manifest
from kubesched.service._pacing import stream_json

_DEFAULT_LIMIT = 100


def decisions_route(journal: Journal) -> web.RouteDef:
    async def decisions(request: web.Request) -> web.StreamResponse:
        query = request.query
        if unknown := sorted(query.keys() - {"pod", "result", "limit"}):
            raise web.HTTPBadRequest(text=f"the parameters are pod, result and limit, not {unknown[0]!a}\n")
        pod, result, limit = query.get("pod"), query.get("result"), query.get("limit", str(_DEFAULT_LIMIT))
        if not (limit.isdecimal() and len(limit) < 10):
            raise web.HTTPBadRequest(text=f"limit must be a number of decisions, not {limit!a}\n")
        if result and result not in get_args(Result):
            raise web.HTTPBadRequest(text=f"result must be one of {', '.join(get_args(Result))}\n")
        found = [
            each
            for each in journal.newest_first()
            if (not pod or pod in (each.pod, each.pod.partition("/")[2], each.uid))
            and (not result or each.result == result)
        ]
        return await stream_json(request, {"decisions": map(as_json, islice(found, int(limit)))})

    return web.get("/debug/decisions", decisions, allow_head=False)


def as_json(record: AttemptRecord) -> Manifest:
    details = {
        "gang": record.gang,
        "node": record.node,
        "rank": record.rank,
        "message": record.message,
        "rejectedBy": sorted(record.rejected_by),
        "nominatedNode": record.nominated_node,
        "victims": record.victims,
        "victimCount": record.victim_count,
        "ranking": _ranking(record),
    }
    return {
        "number": record.number,
        "time": datetime.fromtimestamp(record.time, UTC),
        "pod": record.pod,
        "uid": record.uid,
        "profile": record.profile,
        "result": record.result,
        "nodes": {"total": record.nodes, "examined": record.examined, "feasible": record.feasible},
        **{name: value for name, value in details.items() if value},
    }


def _ranking(record: AttemptRecord) -> list[Manifest]:
    if record.ranking is None:
        return []
    names, plugins, scores = record.ranking
    return [
        {"node": name, "score": sum(own), "scores": dict(zip(plugins, own, strict=True))}
        for name, own in zip(names, scores.T.tolist(), strict=True)
    ]
