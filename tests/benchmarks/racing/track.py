"""The real cluster of a race: filling it, following it, and putting it back as it was."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager

from tests.benchmarks import volumes
from tests.benchmarks.audit import KINDS
from tests.benchmarks.cluster import BenchmarkError, Size, replica, resident, until_bound, worker
from tests.benchmarks.racing.realistic import enlarged
from tests.support.admin import Admin
from tests.support.controlplane import ControlPlane
from tests.support.devices import gate_flag

_PODS = "/api/v1/namespaces/default/pods?labelSelector=role%3Dmeasured"
_CONSUMED = ("ResourceClaim", "PersistentVolumeClaim", "PersistentVolume")
_AT_ONCE = 16


def sizes_of(options):
    """Smallest first, since one cluster grows through them."""
    for nodes in sorted(set(options.nodes)):
        usual = 10 * nodes if nodes <= 1000 else nodes
        yield Size(nodes, usual if options.running is None else options.running, 0)


@asynccontextmanager
async def empty_track(options, gates=None):
    with ControlPlane(flags=[gate_flag(gates)] if gates else ()) as plane:
        async with Admin(plane) as admin:
            yield Track(admin, options.tiny)


class Track:
    def __init__(self, admin, tiny):
        self.admin, self.tiny, self.size = admin, tiny, Size(0, 0, 0)
        self.bound_at = {}
        """By a pod's name, on `time.perf_counter`."""
        self._namespaces = set()  # Without a controller, a deleted one would stay Terminating.

    async def grow(self, size):
        """The nodes stay, and so does each running pod that is the same at the new size."""
        print(f"Setting up {size.nodes:,} nodes and {size.running:,} running pods...", file=sys.stderr)
        before, self.size = self.size, size
        shared = range(min(before.running, size.running))
        kept = {number for number in shared if resident(number, before) == resident(number, size)}
        await self.delete(resident(number, before) for number in range(before.running) if number not in kept)
        await self.create(map(worker, range(before.nodes, size.nodes)))
        await self.create(resident(number, size) for number in range(size.running) if number not in kept)

    def sized(self, manifest):
        return manifest if self.tiny else enlarged(manifest)

    async def create(self, manifests):
        """Namespaces first, and then the rest side by side."""
        manifests = list(manifests)
        for each in manifests:
            if each["kind"] == "Namespace" and each["metadata"]["name"] not in self._namespaces:
                self._namespaces.add(each["metadata"]["name"])
                await self.create_one(each)
        await _for_each(self.create_one, (each for each in manifests if each["kind"] != "Namespace"))

    async def create_one(self, manifest):
        """Unlike `Admin.create`, it keeps no copy, which for all the pods would take gigabytes."""
        manifest, is_node = self.sized(manifest), manifest["kind"] == "Node"
        collection = (await self.admin.path(manifest)).rpartition("/")[0]
        status = None if is_node else manifest.get("status")
        body = {**manifest, "status": None} if status else manifest
        writer = "kubelet" if is_node else "kube-controller-manager"
        await self.admin.request("POST", f"{collection}?fieldManager={writer}", body)
        if status:
            await self.report(manifest, status)

    async def report(self, manifest, status):
        path = f"{await self.admin.path(manifest)}/status?fieldManager=kubelet"
        return await self.admin.request("PATCH", path, {"status": status}, "application/merge-patch+json")

    async def probe(self, name, check):
        """Create a pod, and wait until it is bound. Call it inside `followed`."""
        await self.create_one(pod := replica(name, "probe"))
        await until_bound([pod], self.bound_at, check)
        return pod

    async def delete(self, manifests):
        await _for_each(self.admin.delete, (each for each in manifests if each["kind"] != "Namespace"))

    async def contents(self):
        """For the audit. Nodes and running pods cannot have changed, so only the pods' names are read."""
        listed = KINDS.keys() - {"Node", "Pod"}
        found = {kind: await self.admin.list(KINDS[kind], kind) for kind in listed}
        table = await self.admin.request(
            "GET", "/api/v1/pods?labelSelector=role%3Drunning&includeObject=None",
            accept="application/json;as=Table;g=meta.k8s.io;v=v1",
        )  # fmt: skip
        numbers = (int(row["cells"][0].rpartition("-")[2]) for row in table["rows"] or ())
        pods = [resident(number, self.size) for number in numbers]
        for query in (_PODS, "/api/v1/pods?labelSelector=role%3Dfixture&fieldSelector=spec.nodeName!%3D"):
            items = (await self.admin.request("GET", query))["items"]
            pods += [{"apiVersion": "v1", "kind": "Pod", **each} for each in items]
        return {**found, "Pod": pods, "Node": [*map(worker, range(self.size.nodes))]}

    async def reset(self, contents):
        """Take away the measured pods with their claims and volumes, and bring back their victims."""
        await self.delete(
            each for each in contents["Pod"] if each["metadata"]["labels"]["role"] == "measured"
        )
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
                group.create_task(self._note_bindings(now)),
                group.create_task(self._bind_volumes(f"/api/v1/persistentvolumes?{since}", group)),
                group.create_task(self._bind_volumes(f"/api/v1/persistentvolumeclaims?{since}", group)),
            ]
            yield tasks[0]
            for task in tasks:
                task.cancel()

    async def _next_change(self, query):
        async with self.admin.watch(query, brief=True) as changes:
            await anext(changes)

    async def _note_bindings(self, version):
        while True:  # The server hangs up on a watcher that falls behind.
            query = f"{_PODS}&resourceVersion={version}&fieldSelector=spec.nodeName!%3D"
            async with self.admin.watch(query, brief=True) as changes:
                async for change in changes:
                    if change["type"] == "ERROR":
                        raise BenchmarkError(f"the watch of bindings failed: {change['object']['message']}")
                    metadata = change["object"]["metadata"]
                    self.bound_at.setdefault(metadata["name"], time.perf_counter())
                    version = metadata["resourceVersion"]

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
