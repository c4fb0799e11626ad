"""The real engine, scheduling on the in-memory cluster."""

import asyncio
import gc
import time
from contextlib import asynccontextmanager

from kubesched import Pod
from kubesched.config._v1 import Configuration
from kubesched.engine._engine import Engine
from tests.benchmarks.audit import audit
from tests.benchmarks.cluster import BenchmarkError, resident, worker
from tests.benchmarks.memory import BenchCluster
from tests.support.builders import enabling

_POLL_SECONDS = 0.02
_STALL_SECONDS = 30


class Stage:
    def __init__(self, engine, cluster, size):
        self.engine, self.cluster, self.size, self.clock = engine, cluster, size, cluster.clock

    async def settled(self):
        """Until the engine has heard of everything, and has nothing left to do."""
        while not (self.engine.idle and self._caught_up()):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def bound(self, pods):
        names, bound_at = [each["metadata"]["name"] for each in reversed(pods)], self.cluster.bound_at
        count, progress = len(bound_at), time.monotonic()
        while names:
            if names[-1] in bound_at:
                names.pop()
                continue
            await asyncio.sleep(_POLL_SECONDS)
            if len(bound_at) > count:
                count, progress = len(bound_at), time.monotonic()
            elif time.monotonic() - progress > _STALL_SECONDS:
                status = self.cluster.get(Pod, names[-1], "default").get("status")
                raise BenchmarkError(f"{names[-1]} is not getting bound: {status}")

    async def drain(self, pods):
        """The scheduler's CPU seconds for each of these pods, from its arrival to its Event."""
        began = self.clock()
        self.cluster.add(pods)
        await self.bound(pods)
        await self.settled()
        return (self.clock() - began) / len(pods)

    @asynccontextmanager
    async def prepared(self, workload, count):
        """Gives the workload's pods. Afterwards their places are audited, and all is put back as it was."""
        fixtures = [*workload.fixtures(self.size._replace(pods=count))]
        claims, pods = workload.units(range(count))
        self.cluster.add([*fixtures, *claims])
        await self.settled()
        gc.freeze()  # As `kubesched run` does with what it finds at its start.
        yield pods
        with self.clock.stopped():
            found = {kind.kind: [*self.cluster.all(kind)] for kind in self.engine.reflectors}
            audit(found)
            self._reset(found)
        await self.settled()

    def _reset(self, found):
        running = {each["metadata"]["name"] for each in found["Pod"]}
        self.cluster.discard(each for each in found["Pod"] if each["metadata"]["labels"]["role"] != "running")
        self.cluster.discard(each for kind in found.keys() - {"Pod", "Node"} for each in found[kind])
        preempted = (number for number in range(self.size.running) if f"running-{number}" not in running)
        self.cluster.add(resident(number, self.size) for number in preempted)
        self.cluster.bound_at.clear()

    def _caught_up(self):
        reflectors = self.engine.reflectors.items()
        return all(int(each.version or 0) >= self.cluster.latest(kind) for kind, each in reflectors)


@asynccontextmanager
async def staged(size, *, gates=None, percentage=0, plugins=()):
    cluster = BenchCluster()
    cluster.add(map(worker, range(size.nodes)))
    cluster.add(resident(number, size) for number in range(size.running))
    fields = {
        "profiles": [enabling(*(plugin.name for plugin in plugins))],
        "percentageOfNodesToScore": percentage,
        "clientConnection": {"qps": -1},
    }
    engine = Engine(Configuration.model_validate(fields), cluster, plugins=plugins, gates=gates, seed=0)
    async with engine.watching():
        await engine.synced()
        loop = engine.context.task_group.create_task(engine.schedule())
        try:
            yield Stage(engine, cluster, size)
        finally:
            loop.cancel()
            gc.unfreeze()
