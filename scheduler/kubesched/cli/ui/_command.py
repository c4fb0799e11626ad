"""`kubesched ui`: a dry run on the user's own machine, which serves only the page."""

import argparse
import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack, aclosing, suppress

from kubesched.cli._logging import configure_logging
from kubesched.cli._options import check_of, draft_of, emulation, gates, plugins
from kubesched.cli._output import printable
from kubesched.cli.ui._browser import opened_in_browser
from kubesched.cli.ui._flags import USUAL_PORT
from kubesched.cluster._permissions import is_denial, rbac_rule
from kubesched.cluster._read_only import ReadOnly
from kubesched.cluster._seam import Cluster
from kubesched.cluster.http._connect import connect
from kubesched.cluster.kubeconfig._context import choose_context
from kubesched.config._errors import InputError
from kubesched.dry_run._shadow import DryRun
from kubesched.engine._engine import Engine
from kubesched.engine._upgrades import server_emulation
from kubesched.framework._handle import ApiError
from kubesched.objects import Node, Pod
from kubesched.service._server import listening
from kubesched.service.access._loopback import ADDRESS, LoopbackAccess
from kubesched.service.page._routes import page_routes
from kubesched.service.page._source import Source

_REQUIRED = (Node, Pod)


async def run(options: argparse.Namespace) -> int:
    configure_logging(logging.WARNING)
    logging.getLogger("kubesched.dry_run").setLevel(logging.ERROR)  # Its verdicts are on the page.
    given, own, asked = gates(options), plugins(options), emulation(options)
    check = check_of(draft_of(options, options.config, given, own), own)
    check(asked.version if asked else None)
    context = choose_context(options.kubeconfig or "", context=options.context, home_first=True)
    async with connect(context) as server, AsyncExitStack() as stack:
        version = await server.version()
        chosen = asked or server_emulation(version)
        check(chosen.version)
        cluster = ReadOnly(server)
        await _require_access(cluster, server.host)
        engine = Engine(
            check.config, cluster, plugins=own, gates=given, version=chosen.version, any_scheduler_name=True
        )
        engine.watches.require_only(_REQUIRED)
        dry_run = DryRun(engine.decider, engine.journal, engine.metrics.registry, engine.watches.apply)
        await stack.enter_async_context(engine.watching(deliver=dry_run.receive))
        print(printable(f"kubesched: reading {server.host}, and deciding as {chosen}"), file=sys.stderr)
        await engine.synced()
        judging = engine.tasks.in_background(dry_run.run(), "judge bindings")
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # On Windows.
                asyncio.get_running_loop().add_signal_handler(number, judging.cancel)

        source = Source(engine, dry_run.report, context.name or server.host)
        address = await _serve(stack, source, cluster, options.port)
        print(address, flush=True)
        print("kubesched: keep that address to yourself: it holds a secret. Ctrl-C stops.", file=sys.stderr)
        if not options.no_browser:
            stack.enter_context(opened_in_browser(address))
        await asyncio.wait([judging])
    return 0


async def _require_access(cluster: Cluster, host: str) -> None:
    """Without nodes and pods there is nothing to show, and their watches would try again for ever."""
    for kind in _REQUIRED:
        try:
            async with aclosing(cluster.watch(kind, (await cluster.list(kind)).version)) as batches:
                await anext(batches)
        except ApiError as error:
            if not is_denial(error):
                raise InputError(f"cannot read {kind.plural} at {host}: {error}") from None
            rule = rbac_rule("", [each.plural for each in _REQUIRED], ["list", "watch"])
            raise InputError(f"missing permission at {host}. Add to a ClusterRole of yours: {rule}") from None


async def _serve(stack: AsyncExitStack, source: Source, cluster: Cluster, port: int | None) -> str:
    """Returns the address to open. On the usual port, a view's address also works for a colleague."""
    access, routes = LoopbackAccess(), page_routes(source, cluster)

    async def on(port: int) -> str:
        server = listening(routes, ADDRESS, port, middlewares=[access.middleware()])
        return access.opening_address(await stack.enter_async_context(server))

    if port is None:
        with suppress(InputError):
            return await on(USUAL_PORT)
    return await on(port or 0)
