"""`kubesched run`."""

import argparse
import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack, suppress

from kubesched.cli._config_flags import add_config_flags, run_settings
from kubesched.cli._logging import add_logging_flags, log_as_flagged
from kubesched.cli._options import Commands
from kubesched.cli._serving_flags import add_serving_flags, serve
from kubesched.config._errors import InputError
from kubesched.engine._engine import Engine
from kubesched.framework._handle import ApiError

logger = logging.getLogger(__name__)
_DRAIN_SECONDS = 3


def add_command(commands: Commands) -> None:
    summary = "schedule a cluster's pods"
    parser = commands.add_parser(
        "run", help=summary, description=summary.capitalize() + ".", allow_abbrev=False
    )
    add_config_flags(parser)
    add_serving_flags(parser)
    add_logging_flags(parser)
    parser.set_defaults(command=_run)


async def _run(options: argparse.Namespace) -> int:
    log_as_flagged(options)
    settings = await run_settings(options)
    if settings is None:
        return 0
    # kubernetes-asyncio is slow to import, and the other commands have no use for it.
    from kubesched.cluster._api_server import ApiServer
    from kubesched.cluster._credentials import load_credentials

    async with AsyncExitStack() as stack:
        server = ApiServer(await load_credentials(settings.kubeconfig, master=settings.master))
        stack.push_async_callback(server.close)
        engine = Engine(settings.config, server, gates=settings.gates)
        try:
            version = await server.version()
        except ApiError as error:
            raise InputError(f"cannot reach the API server at {server.host}: {error}") from None
        await stack.enter_async_context(serve(options, settings, engine, server))
        logger.info(
            "Scheduling for %s on %s, Kubernetes %s", ", ".join(engine.profiles), server.host, version
        )
        await stack.enter_async_context(engine.watching())
        await _until_signalled(engine)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await engine.drain()
    return 0


async def _until_signalled(engine: Engine) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(None) as running:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, _stop, running)
            await engine.synced()
            gc.freeze()  # What is loaded by now stays, and every full collection would walk it.
            await engine.schedule()


def _stop(running: asyncio.Timeout) -> None:
    with suppress(RuntimeError):  # A second signal.
        running.reschedule(0)
