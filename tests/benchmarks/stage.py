"""The real engine, scheduling on the in-memory cluster."""

import asyncio
import gc
from contextlib import asynccontextmanager

from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from tests.benchmarks.audit import audit
from tests.benchmarks.cluster import POLL_SECONDS, resident, until_bound, worker
from tests.benchmarks.memory import BenchCluster
from tests.support.builders import enabling


class Stage:
    def __init__(self, engine, cluster, size):
        self.engine, self.cluster, self.size, self.clock = engine, cluster, size, cluster.cpu_clock

    async def settled(self, poll=POLL_SECONDS):
        """Until the engine has heard of everything, and has nothing left to do."""
        while not (self.engine.idle and self._caught_up()):  # noqa: ASYNC110
            await asyncio.sleep(poll)

    async def bound(self, pods):
        await until_bound(pods, self.cluster.bound_at)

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
        self.cluster.discard(each for each in found["Pod"] if each["metadata"]["labels"]["role"] != "running")
        self.cluster.discard(each for kind in found.keys() - {"Pod", "Node"} for each in found[kind])
        self.cluster.add(self.size.missing(found["Pod"]))
        self.cluster.bound_at.clear()

    def _caught_up(self):
        reflectors = self.engine.reflectors.items()
        return all(int(each.version or 0) >= self.cluster.latest(kind) for kind, each in reflectors)


@asynccontextmanager
async def staged(size, *, gates=None, percentage=0, plugins=(), nodes=None, profile=None):
    cluster = BenchCluster()
    cluster.add(nodes or map(worker, range(size.nodes)))
    cluster.add(resident(number, size) for number in range(size.running))
    fields = {
        "profiles": [profile or enabling(*(plugin.name for plugin in plugins))],
        "percentageOfNodesToScore": percentage,
        "clientConnection": {"qps": -1},
    }
    engine = Engine(Configuration.model_validate(fields), cluster, plugins=plugins, gates=gates, seed=0)
    async with engine.watching():
        await engine.synced()
        loop = engine.tasks.in_background(engine.schedule(), "loop")
        try:
            yield Stage(engine, cluster, size)
        finally:
            loop.cancel()
            gc.unfreeze()
