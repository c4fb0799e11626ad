"""Process and event-loop metrics. An embedded scheduler omits them: its host may have its own."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

_INTERVAL = 0.1


@contextmanager
def process_metrics(registry: CollectorRegistry) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    process = ProcessCollector(registry=registry)
    lag = Histogram(
        "kubesched_event_loop_lag_seconds",
        "How late a timer fires. Watches, bindings, probes and the Lease all wait this long.",
        registry=registry,
        buckets=[0.001 * 2**step for step in range(15)],
    )

    timer: asyncio.TimerHandle

    def tick(due: float) -> None:
        nonlocal timer
        now = loop.time()
        timer = loop.call_later(_INTERVAL, tick, now + _INTERVAL)
        lag.observe(max(0.0, now - due))

    timer = loop.call_later(_INTERVAL, tick, loop.time() + _INTERVAL)
    try:
        yield
    finally:
        timer.cancel()
        registry.unregister(lag)
        registry.unregister(process)
