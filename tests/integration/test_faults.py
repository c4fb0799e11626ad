"""Whatever breaks, no node is overcommitted and no pod that fits is left pending."""

import asyncio
import itertools
import random
import signal

import aiohttp
import pytest

from kubesched.cluster.http import _api_server
from kubesched.cluster.writes import _dispatcher
from tests.support.admin import Admin, eventually
from tests.support.builders import manifest, node, pod, priority_class
from tests.support.controlplane import ControlPlane, stop
from tests.support.judge import Judge, is_solitary, plain, solitary
from tests.support.proxy import FaultyProxy

WRITE_FAULTS = ("throttled", "refused", "lost", "misreported")
WATCH_FAULTS = ("cut", "expired", "late")


def sometimes(rng, faults, chance):
    """In turn, so that each of them gets injected."""
    turns = itertools.cycle(faults)
    return lambda *_: next(turns) if rng.random() < chance else None


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(1, 4))]
)
async def test_seeded_faults(plane, admin, processes, seed):
    rng, judge = random.Random(seed), Judge(admin, nodes=12)
    await judge.add_nodes()
    await judge.feed(60, 16)
    writes = sometimes(random.Random(seed), WRITE_FAULTS, 0.4)
    async with FaultyProxy(plane, writes, sometimes(random.Random(seed), WATCH_FAULTS, 0.06)) as proxy:

        def start():
            processes.append(plane.start_scheduler(kubeconfig=proxy.kubeconfig, podMaxBackoffSeconds=1))

        start()
        goal = 5
        for round in range(5):
            await eventually(lambda goal=goal: proxy.bindings >= goal)
            if round % 2:
                stop(processes[-1])
                start()
            bound, _ = await judge.audit()
            doomed = rng.sample(bound, min(len(bound), 12))
            goal = proxy.bindings + min(5, len(doomed))
            await admin.delete(*doomed)
            # Under their old names, with new UIDs.
            await admin.create(
                *((solitary if is_solitary(each) else plain)(each["metadata"]["name"]) for each in doomed)
            )
        await judge.full()
        await asyncio.sleep(1)  # Time for a late, wrong binding.
        await judge.audit()
        assert processes[-1].poll() is None
        assert "Traceback" not in processes[-1].log.read_text()
        stop(processes[-1])
    assert proxy.injected.keys() >= {*WRITE_FAULTS, *WATCH_FAULTS}


@pytest.mark.parametrize("fault", ["lost", "misreported"])
async def test_a_stored_binding_keeps_its_room_though_neither_reply_nor_watch_tells(
    plane, admin, run_engine, fault
):
    judge = Judge(admin, nodes=1)
    await judge.feed(8, 2)
    async with FaultyProxy(plane, lambda request: fault, lambda: "silent") as proxy:
        engine = await run_engine(kubeconfig=proxy.kubeconfig)
        await judge.add_nodes()
        await judge.full()
        await eventually(lambda: engine.idle)
        assert (len(engine.cache.assumed), (await judge.audit())[1]) == (5, 0)


async def test_hung_requests_and_silent_watches_time_out(plane, admin, run_engine, monkeypatch):
    monkeypatch.setattr(_api_server, "_SEND_SECONDS", _api_server._SERVER_SECONDS)
    monkeypatch.setattr(_dispatcher, "MAX_WRITE_SECONDS", 1)
    monkeypatch.setattr(_api_server, "_WATCH_TIMEOUT", aiohttp.ClientTimeout(sock_read=1))
    hangs, silences = iter(["hung"] * 3), iter(["silent"])
    async with FaultyProxy(plane, lambda request: next(hangs, None), lambda: next(silences, None)) as proxy:
        await admin.create(node("a"))
        await run_engine(kubeconfig=proxy.kubeconfig)
        assert await admin.bound(await admin.create(pod("p"))) == "a"
        assert (proxy.injected["hung"], proxy.injected["silent"]) == (3, 1)


async def test_a_quiet_watch_is_not_taken_for_a_broken_one(admin, run_engine, monkeypatch, caplog):
    assert _api_server._WATCH_TIMEOUT.sock_read > max(_api_server._WATCH_SECONDS)
    monkeypatch.setattr(_api_server, "_WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(_api_server, "_WATCH_TIMEOUT", aiohttp.ClientTimeout(sock_read=4))
    await run_engine()
    await asyncio.sleep(5)
    assert await admin.bound(await admin.create(node("a"), pod("p"))) == "a"
    assert caplog.messages == []


@pytest.mark.extended
async def test_an_api_server_restart():
    with ControlPlane() as plane:
        async with Admin(plane) as admin:
            judge = Judge(admin, nodes=20)
            await judge.add_nodes()
            await judge.feed(90, 25)
            scheduler = plane.start_scheduler(
                clientConnection={"qps": 20, "burst": 1}, leaderElection=ELECTION
            )
            await judge.some_bound(20)
            stop(plane.apiserver)
            await asyncio.sleep(5)  # Longer than the Lease lasts.
            await asyncio.to_thread(plane.start_apiserver)
        async with Admin(plane) as judge.admin:
            await judge.admin.delete(*(await judge.audit())[0][:5])
            await judge.full()
            assert scheduler.poll() is None
            assert "Lost the Lease" in scheduler.log.read_text()


ELECTION = {"leaderElect": True, "leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "500ms"}


async def holder(admin, name):
    lease = await admin.get(manifest("coordination.k8s.io/v1", "Lease", name, "kube-system"))
    return lease and lease["spec"].get("holderIdentity")


async def test_a_frozen_leader_sends_none_of_its_queued_bindings(plane, admin, processes):
    judge, election = Judge(admin, nodes=10), {**ELECTION, "resourceName": "frozen"}
    await judge.add_nodes()
    await judge.feed(40)
    await admin.create(priority_class("first", 5, preemptionPolicy="Never"))
    async with FaultyProxy(plane) as proxy:
        slow = {"qps": 10, "burst": 1}
        leader = plane.start_scheduler(
            kubeconfig=proxy.kubeconfig, leaderElection=election, clientConnection=slow
        )
        processes.append(leader)
        await eventually(lambda: proxy.bindings)
        leader.send_signal(signal.SIGSTOP)
        await admin.create(*(pod(f"urgent-{index}", priorityClassName="first") for index in range(40)))
        processes.append(plane.start_scheduler(leaderElection=election))
        await judge.some_bound(40)
        bindings = proxy.bindings
        leader.send_signal(signal.SIGCONT)
        await eventually(lambda: "Standing by" in leader.log.read_text())
        await judge.audit()
        assert proxy.bindings == bindings
        leader.terminate()
        assert await asyncio.to_thread(leader.wait) == 0


async def test_the_lease_passes_to_kube_scheduler_and_back(plane, admin, processes):
    election = {**ELECTION, "resourceName": "shared", "leaseDuration": "60s", "renewDeadline": "40s"}
    await admin.create(node("a"))
    ours = plane.start_scheduler(leaderElection=election)
    processes.append(ours)
    first = await eventually(lambda: holder(admin, "shared"))
    theirs = plane.start_scheduler(command=[plane.bin / "kube-scheduler"], leaderElection=election)
    processes.append(theirs)
    await eventually(lambda: "attempting to acquire" in theirs.log.read_text().lower())
    await admin.bound(await admin.create(pod("one")))
    assert await holder(admin, "shared") == first

    ours.terminate()
    assert await asyncio.to_thread(ours.wait) == 0
    # Well before it expires.
    await eventually(lambda: "successfully acquired" in theirs.log.read_text().lower(), 30)
    again = plane.start_scheduler(leaderElection=election)
    processes.append(again)
    await eventually(lambda: "Standing by" in again.log.read_text())
    theirs.terminate()
    await eventually(lambda: "Leading" in again.log.read_text(), 30)
    await admin.bound(await admin.create(pod("two")))
