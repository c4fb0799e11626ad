"""The in-memory cluster as a benchmark needs it: paged like a server, and with its own work off the clock."""

import asyncio
import time
from contextlib import aclosing, contextmanager

import msgspec

from kubesched import ApiError
from kubesched.cluster._seam import Page
from kubesched.cluster.memory._cluster import MemoryCluster, merge
from tests.benchmarks import volumes

_PAGE = 500
_BATCH = 100  # About what one read from a real watch brings.


class Clock:
    """The CPU time of this thread, less what the harness has used."""

    def __init__(self):
        self._excluded = 0.0

    def __call__(self):
        return time.thread_time() - self._excluded

    @contextmanager
    def stopped(self):
        """The body must not let other tasks run."""
        shown = self()
        try:
            yield
        finally:
            self._excluded = time.thread_time() - shown


class BenchCluster(MemoryCluster):
    def __init__(self):
        super().__init__()
        self.cpu_clock = Clock()
        self.bound_at = {}
        """By a pod's name, on `time.perf_counter`."""
        self.lists = 0
        """How many have been read to their end."""
        self._listings = {}
        self._expiries = 0

    def add(self, manifests):
        with self.cpu_clock.stopped():
            for manifest in manifests:
                self.put(manifest)

    def discard(self, manifests):
        with self.cpu_clock.stopped():
            for manifest in manifests:
                self.remove(manifest)

    def expire_watches(self):
        """Each open watch ends with 410 Gone in place of its next news."""
        self._expiries += 1

    async def list(self, kind, token=""):
        await asyncio.sleep(0)
        with self.cpu_clock.stopped():
            if not token:
                self._listings[kind] = await super().list(kind)
            whole, start = self._listings[kind], int(token or 0)
            end = start + _PAGE
            if end >= len(whole.items):
                del self._listings[kind]
                self.lists += 1
            return Page(whole.items[start:end], whole.version, str(end) if kind in self._listings else "")

    async def watch(self, kind, version):
        expiries = self._expiries
        async with aclosing(super().watch(kind, version)) as batches:
            async for batch in batches:
                if expiries != self._expiries:
                    raise ApiError(410, "too old resource version")
                for start in range(0, len(batch), _BATCH):
                    yield batch[start : start + _BATCH]
                    await asyncio.sleep(0)

    async def send(self, request, guard=None):
        with self.cpu_clock.stopped():
            if request.kind.kind == "Event":  # Nobody reads them.
                return msgspec.json.encode(request.body)
            reply = await super().send(request, guard)
            if request.subresource == "binding":
                self.bound_at[request.name or request.body["metadata"]["name"]] = time.perf_counter()
            elif request.kind.kind.startswith("PersistentVolume"):
                asyncio.get_running_loop().call_soon(self._finish_binding, reply)
            return reply

    def _finish_binding(self, written):
        with self.cpu_clock.stopped():
            volume, patch = volumes.finish(msgspec.json.decode(written))
            if volume:
                self.put(volume)
            if patch:
                self.put(merge(self.get(_Claim, patch["metadata"]["name"], "default"), patch))


class _Claim:
    api_version, kind, fallback_versions = "v1", "PersistentVolumeClaim", ()
