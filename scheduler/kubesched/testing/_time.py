"""Moving an event loop's clock forward, and pods that take time to terminate."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.objects import Manifest, Pod

_DEFAULT_GRACE_SECONDS = 30


class _ShiftedTime:
    """Replaces a loop's `time`. It stays for the loop's life, since a clock must not go back."""

    def __init__(self, time: Callable[[], float]) -> None:
        self.shift, self._time = 0.0, time

    def __call__(self) -> float:
        return self._time() + self.shift


def make_clock_movable() -> None:
    """Call it before anything keeps a reference to the running loop's `time`."""
    loop = asyncio.get_running_loop()
    if isinstance(loop, asyncio.BaseEventLoop) and not isinstance(loop.time, _ShiftedTime):
        vars(loop)["time"] = _ShiftedTime(loop.time)


async def skip(seconds: float) -> AsyncIterator[None]:
    """Jump from timer to timer until so much time has passed. Yields after each has fired."""
    if not 0 <= seconds < math.inf:
        raise ValueError(f"the clock can only move forward, by a finite time, not by {seconds}")
    loop = asyncio.get_running_loop()
    clock = getattr(loop, "__dict__", {}).get("time")
    if not isinstance(clock, _ShiftedTime):
        raise RuntimeError(f"the clock of a {type(loop).__module__} loop cannot be moved; use asyncio's own")
    end = clock() + seconds
    while (now := clock()) < end:
        timers: list[asyncio.TimerHandle] = vars(loop)["_scheduled"]  # A heap. asyncio has no public view.
        clock.shift += max(0, min(timers[0].when() if timers else end, end) - now)
        await asyncio.sleep(1e-5)  # A timer of its own, which fires after those that are now due.
        yield


def delete_gracefully(cluster: MemoryCluster) -> None:
    """From now on, a bound pod that a request deletes stays for its grace period."""

    def remove(pod: Pod) -> None:
        stored = cluster.get(Pod, pod.name, pod.namespace)
        if stored and stored["metadata"]["uid"] == pod.uid:
            cluster.remove(stored)

    def terminate(manifest: Manifest) -> None:
        pod = Pod.from_manifest(manifest)
        if seconds := manifest["spec"].get("terminationGracePeriodSeconds", _DEFAULT_GRACE_SECONDS):
            asyncio.get_running_loop().call_later(seconds, remove, pod)
        else:
            remove(pod)

    cluster.graceful, cluster.on_terminating = True, terminate
