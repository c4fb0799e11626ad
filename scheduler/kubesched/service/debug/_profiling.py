"""`/debug/pprof/profile` and `/debug/pprof/heap`. Neither costs anything until it is asked for."""

import asyncio
import signal
import threading
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import PurePath
from types import CodeType, FrameType

from aiohttp import web

from kubesched.engine._engine import Engine
from kubesched.service._pacing import paced
from kubesched.service.debug._pprof import Frame, PprofProfile

_MAX_SECONDS = 600
_SAMPLE_SECONDS = 0.01
_HEAP_DEPTH = 8
# Reading the traces cannot be done in slices, so there must never be many.
_MAX_TRACE_BYTES = 4 << 20


def profiling_routes(engine: Engine) -> list[web.RouteDef]:
    async def answer(
        take: Callable[[int], Awaitable[PprofProfile]], default_seconds: int, request: web.Request
    ) -> web.Response:
        if not engine.config.enable_profiling:
            raise web.HTTPNotFound(text="enableProfiling is off\n")
        seconds = request.query.get("seconds", str(default_seconds))
        if not (seconds.isdecimal() and len(seconds) < 10 and 1 <= int(seconds) <= _MAX_SECONDS):
            raise web.HTTPBadRequest(text=f"seconds must be a whole number from 1 to {_MAX_SECONDS}\n")
        profile = await take(int(seconds))
        return web.Response(body=profile.encode(), content_type="application/octet-stream")

    return [
        web.get("/debug/pprof/profile", partial(answer, _cpu, 30), allow_head=False),
        web.get("/debug/pprof/heap", partial(answer, _heap, 10), allow_head=False),
    ]


async def _cpu(seconds: int) -> PprofProfile:
    """Sample on a timer signal. A sampling thread would see only the places that release the GIL."""
    if not hasattr(signal, "SIGPROF") or threading.current_thread() is not threading.main_thread():
        raise web.HTTPNotImplemented(text="a CPU profile needs SIGPROF, and the loop on the main thread\n")
    if (before := signal.getsignal(signal.SIGPROF)) not in (signal.SIG_DFL, signal.SIG_IGN):
        raise web.HTTPConflict(text="a CPU profile is already being taken\n")
    profile = PprofProfile(("samples", "count"), ("cpu", "nanoseconds"), period=int(_SAMPLE_SECONDS * 1e9))
    totals: defaultdict[tuple[tuple[CodeType, int], ...], list[int]] = defaultdict(lambda: [0, 0])
    used = time.thread_time_ns()

    def sample(number: int, frame: FrameType | None) -> None:
        nonlocal used
        # Measure the CPU time, because signals that arrive during one long native call count as one.
        earlier, used = used, time.thread_time_ns()
        spent, stack = max(0, used - earlier), []
        while frame:
            stack.append((frame.f_code, frame.f_lineno or 0))
            frame = frame.f_back
        total = totals[tuple(stack)]
        total[0] += 1
        total[1] += spent

    signal.signal(signal.SIGPROF, sample)
    try:
        signal.setitimer(signal.ITIMER_PROF, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
        await asyncio.sleep(seconds)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, signal.SIG_IGN)  # Discards a pending signal, which would be fatal.
        signal.signal(signal.SIGPROF, before)
    async for stack, total in paced(totals.items()):
        profile.add(tuple(Frame(code.co_qualname, code.co_filename, line) for code, line in stack), total)
    return profile


async def _heap(seconds: int) -> PprofProfile:
    """What is allocated during these seconds and still held at their end: a leak, if it keeps showing."""
    if tracemalloc.is_tracing():
        raise web.HTTPConflict(text="allocations are already being traced\n")
    profile = PprofProfile(("inuse_objects", "count"), ("inuse_space", "bytes"))
    now = asyncio.get_running_loop().time
    deadline = now() + seconds
    tracemalloc.start(_HEAP_DEPTH)
    try:
        while now() < deadline:
            await asyncio.sleep(0.02)
            if tracemalloc.get_tracemalloc_memory() > _MAX_TRACE_BYTES:
                profile.comment("Ended early, because so many objects were allocated.")
                break
        traces = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
    totals: defaultdict[tracemalloc.Traceback, list[int]] = defaultdict(lambda: [0, 0])
    async for trace in paced(traces):
        total = totals[trace.traceback]
        total[0] += 1
        total[1] += trace.size
    async for traceback, total in paced(totals.items()):
        profile.add(tuple(map(_by_line, reversed(traceback))), total)
    return profile


def _by_line(frame: tracemalloc.Frame) -> Frame:
    """tracemalloc does not know functions."""
    file, line = frame.filename, frame.lineno
    return Frame(f"{'/'.join(PurePath(file).parts[-2:])}:{line}", file, line)
