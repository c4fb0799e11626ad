"""Tests on a real API server. They fail, and never skip, when its binaries cannot be had."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.http._credentials import load_credentials
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from tests.support.admin import Admin
from tests.support.builders import enabling
from tests.support.controlplane import ControlPlane, stop


@pytest.fixture(scope="session")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
async def admin(plane):
    async with Admin(plane) as admin:
        yield admin
        await admin.clean()


@pytest.fixture
def processes(admin):
    """Append processes to this list: they are stopped before the cluster is cleaned, and their logs shown."""
    started = []
    yield started
    for process in started:
        stop(process)
        print(f"--- {process.log.name}\n{process.log.read_text()[-4000:]}")


@pytest.fixture
async def run_engine(plane, admin):
    """`await run_engine(Plugin, ...)` starts a `default-scheduler` here, and returns its Engine."""

    async def serve(engine):
        async with engine.watching():
            await engine.schedule()

    async def finish(task):
        task.cancel()
        (result,) = await asyncio.gather(task, return_exceptions=True)
        assert isinstance(result, asyncio.CancelledError), result

    async def start(
        *plugins, profile=None, gates=None, kubeconfig=plane.kubeconfig, version=(1, 34), **fields
    ):
        fields.setdefault("profiles", [profile or enabling(*(plugin.name for plugin in plugins))])
        server = ApiServer(await load_credentials(str(kubeconfig)))
        stack.push_async_callback(server.close)
        engine = Engine(
            Configuration.model_validate(fields),
            server,
            plugins=plugins,
            gates=gates,
            version=version,
            seed=0,
        )
        stack.push_async_callback(finish, asyncio.create_task(serve(engine)))
        await engine.synced()
        return engine

    async with AsyncExitStack() as stack:
        yield start
