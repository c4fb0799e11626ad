"""`kubesched run`."""

import argparse
import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack, suppress

from kubesched.cli._options import Commands, add_engine_options, gates
from kubesched.cli._output import configure_logging
from kubesched.config._errors import InputError
from kubesched.config._loading import OWN_SCHEDULER_NAME, default_configuration, load_configuration
from kubesched.engine._engine import Engine
from kubesched.engine._registry import Registry, resolve
from kubesched.framework._handle import ApiError
from kubesched.service._server import serving

logger = logging.getLogger(__name__)
_DRAIN_SECONDS = 3


def add_command(commands: Commands) -> None:
    summary = "schedule a cluster's pods"
    parser = commands.add_parser(
        "run", help=summary, description=summary.capitalize() + ".", allow_abbrev=False
    )
    add_engine_options(parser)
    parser.add_argument(
        "--kubeconfig", default="", metavar="FILE", help="default: $KUBECONFIG, in-cluster, ~/.kube/config"
    )
    parser.add_argument(
        "--scheduler-name", default=OWN_SCHEDULER_NAME, metavar="NAME",
        help="the schedulerName to serve when there is no --config (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument(
        "--secure-port", type=_port, default=10259, metavar="N",
        help="for /healthz and /metrics, on loopback; 0 serves nothing (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument(
        "-v", "--v", type=int, default=0, metavar="LEVEL", dest="verbosity", help="from 2, log every decision"
    )
    parser.set_defaults(command=_run)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


async def _run(options: argparse.Namespace) -> int:
    configure_logging(logging.DEBUG if options.verbosity >= 2 else logging.INFO)
    config = (
        load_configuration(options.config)
        if options.config
        else default_configuration(options.scheduler_name)
    )
    resolve(config, Registry())  # A mistake in the file should not wait for a connection.
    # kubernetes-asyncio is slow to import, and the other commands have no use for it.
    from kubesched.cluster._api_server import ApiServer
    from kubesched.cluster._credentials import load_credentials

    async with AsyncExitStack() as stack:
        server = ApiServer(await load_credentials(config.client_connection.kubeconfig or options.kubeconfig))
        stack.push_async_callback(server.close)
        engine = Engine(config, server, gates=gates(options))
        try:
            version = await server.version()
        except ApiError as error:
            raise InputError(f"cannot reach the API server at {server.host}: {error}") from None
        if options.secure_port:
            await stack.enter_async_context(serving(engine, options.secure_port))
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
