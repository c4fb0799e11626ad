"""`kubesched run`."""

import argparse
import asyncio
import gc
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cache

from kubesched.cli._logging import log_as_flagged
from kubesched.cli._options import emulation
from kubesched.cli.run._reload import follow_configuration
from kubesched.cli.run._serving import serve
from kubesched.cli.run._settings import RunSettings
from kubesched.cli.run._signals import until_signalled
from kubesched.cli.run._startup import run_settings
from kubesched.cluster._read_only import ReadOnly
from kubesched.cluster.http._connect import connect
from kubesched.cluster.writes._elector import Elector
from kubesched.config._versions import Emulation
from kubesched.dry_run._shadow import DryRun
from kubesched.engine import _leadership
from kubesched.engine._engine import Engine
from kubesched.engine._upgrades import follow_upgrades, server_emulation
from kubesched.engine._watchdog import StalledError
from kubesched.metrics._instruments import Metrics
from kubesched.service.access._reviews import SubjectAccessReview, TokenReview

logger = logging.getLogger(__name__)
# Scheduling creates no reference cycles. At the default of 700, pods in flight would set off collections.
_YOUNG_OBJECTS = 10_000


async def run(options: argparse.Namespace) -> int:
    log_as_flagged(options)
    asked = emulation(options)
    if settings := await run_settings(options, asked.version if asked else None):
        async with until_signalled():
            await _schedule(options, settings, asked)
    return 0


async def _schedule(options: argparse.Namespace, settings: RunSettings, asked: Emulation | None) -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    metrics = Metrics()
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(
            connect(settings.kubeconfig, master=settings.master, on_reply=metrics.replied)
        )
        release = await server.reach()
        chosen = asked or server_emulation(release.acts_as)
        settings.check(chosen.version)
        cluster = ReadOnly(server, (TokenReview, SubjectAccessReview)) if options.dry_run else server
        engine = Engine(
            settings.config, cluster, plugins=settings.plugins, gates=settings.gates, metrics=metrics,
            version=chosen.version, any_scheduler_name=bool(options.dry_run), round_trip=server.round_trip,
        )  # fmt: skip
        engine.queue.policy.max_unschedulable = options.pod_max_in_unschedulable_pods_duration
        dry_run = None
        if options.dry_run:
            dry_run = DryRun(engine.decider, engine.journal, metrics.registry, engine.watches.apply)
        report = dry_run.report if dry_run else None
        await stack.enter_async_context(serve(options, settings, engine, cluster, report))
        logger.info(
            "%s for %s on %s, Kubernetes %s; deciding as %s",
            "Dry run" if dry_run else "Scheduling", ", ".join(engine.profiles),
            server.host, release.git_version, chosen,
        )  # fmt: skip
        elector = None if dry_run else await _leadership.elector_for(engine)
        delayed = settings.config.delay_cache_until_active and not dry_run
        async with engine.watching(delayed=delayed, deliver=dry_run.receive if dry_run else None):
            engine.tasks.in_background(follow_configuration(options, settings, engine), "reload")
            if not asked:
                upgrades = follow_upgrades(engine, server.version, release.acts_as)
                engine.tasks.in_background(upgrades, "upgrades")
            # Objects loaded by the first sync are long-lived. Freezing keeps collections from scanning them.
            on_synced = cache(gc.freeze)
            if dry_run:
                await engine.synced()
                on_synced()
                await dry_run.run()
            else:
                await _lead(engine, elector, on_synced)


async def _lead(engine: Engine, elector: Elector | None, on_synced: Callable[[], None]) -> None:
    try:
        await _leadership.serve(engine, elector, on_synced)
    except StalledError as error:
        logger.error("Scheduling has stopped, and /livez fails until a restart: %s", error)
        await asyncio.Event().wait()  # The endpoints stay up, so that /debug/tasks can show the cause.
