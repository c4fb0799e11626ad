"""The real cluster of a race: filling it, following it, and putting it back as it was."""

import asyncio
import time
from contextlib import asynccontextmanager

from tests.benchmarks import volumes
from tests.benchmarks.audit import KINDS
from tests.benchmarks.cluster import BenchmarkError, worker

_PODS = "/api/v1/namespaces/default/pods?labelSelector=role%3Dmeasured"
_CONSUMED = ("ResourceClaim", "PersistentVolumeClaim", "PersistentVolume")
_AT_ONCE = 16


class Track:
    def __init__(self, admin, size):
        self.admin, self.size = admin, size
        self.bound_at = {}
        """By a pod's name, on `time.perf_counter`."""

    async def lay(self):
        await self.create(map(worker, range(self.size.nodes)))
        await self.create(self.size.missing(()))

    async def create(self, manifests):
        await _for_each(self.admin.create, manifests)

    async def delete(self, manifests):
        await _for_each(self.admin.delete, manifests)

    async def contents(self):
        return {kind: await self.admin.list(api_version, kind) for kind, api_version in KINDS.items()}

    async def reset(self, contents):
        """Take away the measured pods with their claims and volumes, and bring back their victims."""
        await self.delete(each for each in contents["Pod"] if each["metadata"]["labels"]["role"] != "running")
        await self.delete(each for kind in _CONSUMED for each in contents[kind])
        await self.create(self.size.missing(contents["Pod"]))

    async def events(self):
        page = await self.admin.request("GET", "/apis/events.k8s.io/v1/namespaces/default/events?limit=1")
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    @asynccontextmanager
    async def followed(self):
        """Meanwhile bindings are noted, and volumes are bound and provisioned.

        Gives a task that ends when a measured pod is next bound, nominated or refused.
        """
        self.bound_at.clear()
        # A watch without a version would wait for the server's cache, and then tell of changes as additions.
        now = (await self.admin.request("GET", f"{_PODS}&limit=1"))["metadata"]["resourceVersion"]
        since = f"resourceVersion={now}"
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._next_change(f"{_PODS}&{since}")),
                group.create_task(self._note_bindings(f"{_PODS}&{since}&fieldSelector=spec.nodeName!%3D")),
                group.create_task(self._bind_volumes(f"/api/v1/persistentvolumes?{since}", group)),
                group.create_task(self._bind_volumes(f"/api/v1/persistentvolumeclaims?{since}", group)),
            ]
            yield tasks[0]
            for task in tasks:
                task.cancel()

    async def _next_change(self, query):
        async with self.admin.watch(query, brief=True) as changes:
            await anext(changes)

    async def _note_bindings(self, query):
        async with self.admin.watch(query, brief=True) as changes:
            async for change in changes:
                self.bound_at.setdefault(change["object"]["metadata"]["name"], time.perf_counter())
        raise BenchmarkError("the watch of bindings has ended")

    async def _bind_volumes(self, query, group):
        async def finish(volume, patch):
            if volume:
                await self.admin.create(volume)
            await self.admin.patch(patch, patch)

        async with self.admin.watch(query) as changes:
            async for change in changes:
                if change["type"] == "MODIFIED" and any(steps := volumes.finish(change["object"])):
                    group.create_task(finish(*steps))
        raise BenchmarkError("a watch of volumes has ended")


async def _for_each(call, manifests):
    async def work():
        for manifest in left:
            await call(manifest)

    left = iter(manifests)
    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
