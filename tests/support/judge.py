"""The invariants of a cluster, judged from the API server alone."""

import itertools

from tests.support.admin import eventually
from tests.support.builders import HOST, REQUIRED, node, pod, term

CPUS = 4


def plain(name):
    return pod(name, cpu="1")


def solitary(name):
    """It takes no CPU but a node to itself, so the order of binding cannot change how many pods fit."""
    apart = {"podAntiAffinity": {REQUIRED: [term(HOST, kind="solitary")]}}
    return pod(name, cpu=None, labels={"kind": "solitary"}, affinity=apart)


class Judge:
    """Keeps more pods pending than fit: a leaked reservation strands one, and a lost one overfills a node."""

    def __init__(self, admin, nodes):
        self.admin, self.nodes = admin, [f"node-{index}" for index in range(nodes)]
        self._serial = itertools.count()

    async def add_nodes(self):
        await self.admin.create(*(node(name, cpu=str(CPUS)) for name in self.nodes))

    async def feed(self, plains, solitaries=0):
        makers = [plain] * plains + [solitary] * solitaries
        await self.admin.create(*(make(f"pod-{next(self._serial)}") for make in makers))

    async def audit(self):
        """Fail if a node is overcommitted. Otherwise return the bound pods, and how many places are free.

        Only deleting pods can hide an overcommitment, so call this before deleting any.
        """
        pods = [each for each in await self.admin.list("v1", "Pod") if each["spec"].get("nodeName")]
        for name in self.nodes:
            kinds = [is_solitary(each) for each in pods if each["spec"]["nodeName"] == name]
            assert kinds.count(False) <= CPUS, f"{name} is overcommitted"
            assert kinds.count(True) <= 1, f"anti-affinity is broken on {name}"
        return pods, len(self.nodes) * (CPUS + 1) - len(pods)

    async def some_bound(self, count):
        async def reached():
            return len((await self.audit())[0]) >= count

        await eventually(reached)

    async def full(self, seconds=90):
        async def no_place_is_free():
            return (await self.audit())[1] == 0

        await eventually(no_place_is_free, seconds)


def is_solitary(manifest):
    return "kind" in manifest["metadata"].get("labels", {})
