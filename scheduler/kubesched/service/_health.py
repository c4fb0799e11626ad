"""`/healthz`, `/livez` and `/readyz`, in the form of Kubernetes' own components."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from aiohttp import web

from kubesched.engine._engine import Engine
from kubesched.metrics._slis import HealthMetrics

_Check: TypeAlias = Callable[[], Sequence[str]]
"""Returns what is wrong."""


def health_routes(engine: Engine, results: HealthMetrics) -> list[web.RouteDef]:
    alive: dict[str, _Check] = {"ping": tuple, "tasks": engine.not_alive}
    endpoints = {"healthz": alive, "livez": alive, "readyz": {**alive, "cluster": engine.not_ready}}
    return [
        web.get(f"/{name}", partial(_answer, name, checks, results)) for name, checks in endpoints.items()
    ]


async def _answer(
    endpoint: str, checks: Mapping[str, _Check], results: HealthMetrics, request: web.Request
) -> web.Response:
    for _ in range(3):  # A task's failure takes a few turns of the event loop to stop the workers.
        await asyncio.sleep(0)
    excluded = request.query.getall("exclude", ())
    lines, failed = [], False
    for name, check in checks.items():
        if name in excluded:
            lines.append(f"[+]{name} excluded: ok")
            continue
        problems = check()
        results.checked(endpoint, name, passed=not problems)
        lines.append(f"[-]{name} failed: {'; '.join(problems)}" if problems else f"[+]{name} ok")
        failed |= bool(problems)
    if not failed and "verbose" not in request.query:
        return web.Response(text="ok")
    lines.append(f"{endpoint} check {'failed' if failed else 'passed'}\n")
    return web.Response(text="\n".join(lines), status=500 if failed else 200)
