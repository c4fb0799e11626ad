import asyncio
import logging
import signal
from pathlib import Path

import aiohttp
import pytest
import uvloop
from aiohttp import web
from kubernetes_asyncio import config
from prometheus_client import CollectorRegistry

from kubesched import InputError, Plugin, Scheduler, SchedulerError, Status
from tests.support.admin import Admin, eventually
from tests.support.builders import manifest, node, pod
from tests.support.controlplane import free_port


def sockets():
    return sum(each.is_socket() for each in Path("/dev/fd").iterdir())


def process_state():
    loggers = [logging.getLogger(name) for name in (None, "kubesched", "urllib3", "client")]
    signals = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
    return [(each.level, [*each.handlers]) for each in loggers], signals, asyncio.all_tasks(), sockets()


class Background(Plugin):
    async def start(self):
        self.task = asyncio.create_task(asyncio.Event().wait())

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])

    def permit(self, state, pod, node_name):
        return Status.wait(600) if pod.name == "held" else None


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize("ending", ["exit", "error", "cancelled", "cancelled twice", "cancelled entering"])
def test_it_leaves_nothing_behind(plane, new_loop, ending):
    async def host(ready):
        async with Scheduler(plugins=[plugin], kubeconfig=plane.kubeconfig) as scheduler:
            await eventually(lambda: scheduler.leading and plugin.handle.waiting_pods)
            ready.set()
            if ending == "error":
                raise KeyError
            await (asyncio.sleep(0) if ending == "exit" else scheduler.wait())

    async def main():
        async with Admin(plane) as admin:
            await admin.delete(manifest("coordination.k8s.io/v1", "Lease", "kubesched", "kube-system"))
            await admin.create(node("a"), pod("held", schedulerName="kubesched"))
            before, ready = process_state(), asyncio.Event()
            task = asyncio.create_task(host(ready))
            await (eventually(lambda: hasattr(plugin, "task")) if "entering" in ending else ready.wait())
            for _ in range(ending.count("cancelled") + ending.count("twice")):
                task.cancel()
                for _ in range(5):
                    await asyncio.sleep(0)
            (result,) = await asyncio.gather(task, return_exceptions=True)
            try:
                assert type(result) is {"exit": type(None), "error": KeyError}.get(
                    ending, asyncio.CancelledError
                )
                assert process_state()[:3] == before[:3]
                await eventually(lambda: sockets() <= before[3], 5)
            finally:
                await admin.clean()

    plugin = Background()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())


async def test_two_schedulers_with_decisions_explanations_and_registries(plane, admin):
    registries = {name: CollectorRegistry() for name in ("one", "two")}
    one, two = (
        Scheduler(scheduler_name=name, kubeconfig=plane.kubeconfig, registry=each)
        for name, each in registries.items()
    )
    ones, twos = one.decisions(), two.decisions()
    await admin.create(node("a"), pod("fits", schedulerName="one"), pod("big", "9", schedulerName="two"))
    async with one, two:
        bound, refused = await anext(ones), await anext(twos)
        assert (bound.pod.name, bound.profile, bound.node) == ("fits", "one", "a")
        assert (refused.pod.name, refused.node, refused.error) == ("big", None, False)
        assert (await two.explain("big")).nodes["a"].reasons == ("Insufficient cpu",)
        assert (await one.explain("fits")).node == "a"
        with pytest.raises(LookupError, match="default/nobody"):
            await one.explain("nobody")
        labels = {"profile": "one", "result": "scheduled"}
        assert [
            each.get_sample_value("scheduler_schedule_attempts_total", labels) for each in registries.values()
        ] == [1, None]
        with pytest.raises(SchedulerError, match="give each its own"):
            async with Scheduler(kubeconfig=plane.kubeconfig, registry=registries["one"]):
                pass
    assert [outcome async for outcome in ones] == []
    assert list(registries["one"].collect()) == []


async def test_the_hosts_client_and_application(plane, admin):
    async def scheduling(app):
        async with Scheduler({"leaderElection": {"leaderElect": False}}, api_client=client, app=app):
            yield

    async with await config.new_client_from_config(str(plane.kubeconfig), persist_config=False) as client:
        app, port = web.Application(), free_port()
        app.cleanup_ctx.append(scheduling)
        runner = web.AppRunner(app)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            await admin.bound(await admin.create(node("a"), pod("web")))
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}/kubesched/") as session:
                assert await (await session.get("readyz")).text() == "ok"
                assert "scheduler_pending_pods" in await (await session.get("metrics")).text()
                assert (await session.get("debug/queue")).status == 404
        finally:
            await runner.cleanup()
        assert not client.rest_client.pool_manager.closed


@pytest.mark.parametrize("how", ["wait", "decisions", "exit"])
async def test_the_host_learns_of_a_failure_once(plane, admin, how):
    async def host():
        async with Scheduler(kubeconfig=plane.kubeconfig, leader_elect=False) as scheduler:
            scheduler._engine._handlers.node_changed = lambda old, new: 1 / 0
            await admin.create(node("a"))
            await eventually(lambda: not scheduler.leading)
            if how != "exit":
                with pytest.raises(SchedulerError, match="ZeroDivisionError"):
                    await (scheduler.wait() if how == "wait" else anext(scheduler.decisions()))

    (result,) = await asyncio.gather(host(), return_exceptions=True)
    assert isinstance(result, SchedulerError) if how == "exit" else result is None


async def test_entering_fails_plainly(plane, admin):
    closed = plane.write_kubeconfig("closed", {}, f"http://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="cannot reach the API server"):
        async with Scheduler(kubeconfig=closed):
            pass
    account = await admin.create(manifest("v1", "ServiceAccount", "powerless"))
    token = (await admin.request("POST", f"{await admin.path(account)}/token", {"spec": {}}))["status"][
        "token"
    ]
    with pytest.raises(SchedulerError, match=r"missing permission.*verbs: \[list, watch\]"):
        async with Scheduler(kubeconfig=plane.write_kubeconfig("powerless", {"token": token})):
            pass
