"""A write gets the time that a silent webhook takes, and still never outlasts the Lease."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from kubesched import ApiError
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.cluster.writes._elector import Elector, Lease
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.engine._leadership import serve
from kubesched.objects import Pod
from tests.support.builders import node, pod

pytestmark = pytest.mark.looptime


class Replica:
    """A scheduler, and its connection to the cluster."""

    def __init__(self, cluster, election):
        self.cluster, self.list, self.watch = cluster, cluster.list, cluster.watch
        self.missed = cluster.missed
        self.lease_reachable = True
        self.connecting = self.admitting = 0
        """How long a binding takes before it leaves, and then in the API server."""
        self.deadlines = []
        """When the API server would give up each binding that has left."""
        config = Configuration.model_validate({"leaderElection": election})
        self.engine = Engine(config, self, seed=0)
        self.elector = Elector(self, config.leader_election, "lock", asyncio.get_running_loop().time)

    async def run(self):
        async with self.engine.watching():
            await serve(self.engine, self.elector)

    async def send(self, request, guard=None):
        if request.kind is Lease and not self.lease_reachable:
            await asyncio.Event().wait()
        if request.subresource != "binding":
            return await self.cluster.send(request, guard)
        await asyncio.sleep(self.connecting)
        guard()
        self.deadlines.append(asyncio.get_running_loop().time() + request.timeout)
        await asyncio.sleep(min(self.admitting, request.timeout))
        if self.admitting > request.timeout:
            raise ApiError(0, "the server closed the connection")
        return await self.cluster.send(request)


@asynccontextmanager
async def replicas(cluster):
    async def start(**election):
        replica = Replica(cluster, election)
        tasks.append(group.create_task(replica.run()))
        await asyncio.sleep(0.1)
        return replica

    tasks = []
    async with asyncio.TaskGroup() as group:
        yield start
        for task in tasks:
            task.cancel()


@pytest.fixture
def cluster():
    return MemoryCluster()


def lease(cluster):
    return cluster.get(Lease, "lock", "kube-system")["spec"]


def bound(cluster):
    return sum("nodeName" in each["spec"] for each in cluster.all(Pod))


async def test_a_webhook_that_takes_ten_seconds_fits_into_an_ordinary_lease(cluster):
    cluster.put(node("n"))
    async with replicas(cluster) as start:
        (await start()).admitting = 10.1
        await asyncio.sleep(1.8)  # Just before a renewal, when the least of the Lease is left.
        cluster.put(pod("p"))
        await asyncio.sleep(10.2)
        assert bound(cluster) == 1
        await asyncio.sleep(5)
        assert lease(cluster)["leaseDurationSeconds"] == 15


@pytest.mark.parametrize(
    ("admitting", "election"),
    [(30, {}), (10, {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "500ms"})],
)
async def test_slower_writes_lengthen_the_lease_for_a_while(cluster, caplog, admitting, election):
    cluster.put(node("n"))
    async with replicas(cluster) as start:
        leader = await start(**election)
        ordinary = lease(cluster)["leaseDurationSeconds"]
        leader.admitting = admitting
        cluster.put(pod("p"))
        await asyncio.sleep(ordinary + 3 + admitting)
        assert (bound(cluster), len(leader.deadlines)) == (1, 2)
        assert lease(cluster)["leaseDurationSeconds"] > 34
        assert caplog.text.count("Writes are slow") == 1
        await asyncio.sleep(350)
        assert lease(cluster)["leaseDurationSeconds"] == ordinary


@pytest.mark.parametrize("connecting", [0, 1.7])
@pytest.mark.parametrize("cut_off_at", [1, 7, 25, 318])
async def test_no_write_can_outlast_the_lease(cluster, cut_off_at, connecting):
    """Before the Lease is lengthened, while it is long, and as it shrinks again."""
    cluster.put(node("n", allocatable={"pods": "1000"}))
    now = asyncio.get_running_loop().time
    async with replicas(cluster) as start:
        leader, standby = await start(), await start()
        leader.connecting, leader.admitting, began = connecting, 30, now()
        for second in range(cut_off_at + 60):
            if second == 2:
                leader.admitting = 0.1
            leader.lease_reachable = second < cut_off_at
            cluster.put(pod(f"p{second}", "1m"))
            for _ in range(4):
                await asyncio.sleep(0.25)
                assert not standby.elector.leading or now() > max(leader.deadlines)
            if standby.elector.leading:
                break
        assert standby.elector.leading
        assert now() - began < cut_off_at + 45
