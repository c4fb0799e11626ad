"""`kubesched run`."""

import argparse
import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache

from kubesched.cli._config_flags import RunSettings, add_config_flags, run_settings
from kubesched.cli._ignored_flags import add_ignored_flags
from kubesched.cli._logging import add_logging_flags, log_as_flagged
from kubesched.cli._options import Commands
from kubesched.cli._reload import follow_configuration
from kubesched.cli._serving_flags import add_serving_flags, serve
from kubesched.engine import _leadership
from kubesched.engine._engine import Engine
from kubesched.metrics._instruments import Metrics

logger = logging.getLogger(__name__)


def add_command(commands: Commands) -> None:
    summary = "schedule a cluster's pods"
    parser = commands.add_parser(
        "run", help=summary, description=summary.capitalize() + ".", allow_abbrev=False
    )
    add_config_flags(parser)
    add_serving_flags(parser)
    add_logging_flags(parser)
    add_ignored_flags(parser)
    parser.set_defaults(command=_run)


async def _run(options: argparse.Namespace) -> int:
    log_as_flagged(options)
    if settings := await run_settings(options):
        async with _until_signalled():
            await _schedule(options, settings)
    return 0


async def _schedule(options: argparse.Namespace, settings: RunSettings) -> None:
    # kubernetes-asyncio is slow to import, and the other commands have no use for it.
    from kubesched.cluster._api_server import ApiServer
    from kubesched.cluster._credentials import load_credentials

    metrics = Metrics()
    credentials = await load_credentials(settings.kubeconfig, master=settings.master)
    async with AsyncExitStack() as stack:
        server = ApiServer(credentials, metrics.replied)
        stack.push_async_callback(server.close)
        engine = Engine(
            settings.config, server, plugins=settings.plugins, gates=settings.gates, metrics=metrics
        )
        version = await server.reach()
        await stack.enter_async_context(serve(options, settings, engine, server))
        logger.info(
            "Scheduling for %s on %s, Kubernetes %s", ", ".join(engine.profiles), server.host, version
        )
        async with engine.watching(delayed=settings.config.delay_cache_until_active):
            engine.context.in_background(follow_configuration(options, settings, engine), "reload")
            # What is loaded once the cache is full stays, and every full collection would walk it.
            await _leadership.serve(engine, _leadership.elector_for(engine), on_synced=cache(gc.freeze))


@asynccontextmanager
async def _until_signalled() -> AsyncIterator[None]:
    def stop() -> None:
        with suppress(RuntimeError):  # A second signal.
            running.reschedule(0)

    try:
        async with asyncio.timeout(None) as running:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stop)
            # Until the reloader takes it over.
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, lambda: None)
            yield
    except TimeoutError:
        if not running.expired():
            raise
