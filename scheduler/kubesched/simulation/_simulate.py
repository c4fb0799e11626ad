"""Scheduling a sandbox's pods, and reporting where they went."""

import asyncio
from contextlib import suppress

import msgspec

from kubesched.objects import Pod
from kubesched.simulation._sandbox import Sandbox

_PERMIT_SECONDS = 2  # An approval that takes longer is not going to come to a simulation.


class Placement(msgspec.Struct):
    pod: str
    node: str | None
    message: str = ""


class Report(msgspec.Struct):
    pods: list[Placement]
    victims: list[str]


async def simulate(sandbox: Sandbox) -> Report:
    """Schedule until nothing more happens."""
    engine = sandbox.engine
    before = [*engine.cache.pods(), *sandbox.pending]
    with sandbox.scheduling():
        await sandbox.settle()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PERMIT_SECONDS):
                await engine.drain()
        await sandbox.settle()
    after = {pod.uid: pod for pod in engine.reflectors[Pod].objects.values()}
    placements = [
        Placement(pod.key, now.node_name or None, sandbox.why_pending(now))
        if (now := after.get(pod.uid))
        else Placement(pod.key, None, "bound, and then preempted")
        for pod in sandbox.pending
    ]
    return Report(placements, [pod.key for pod in before if pod.uid not in after])
