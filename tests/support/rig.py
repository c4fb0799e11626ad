"""The real engine on the in-memory cluster, for unit tests."""

import asyncio
import copy
from contextlib import asynccontextmanager
from pathlib import Path

import looptime

from kubesched.cluster.memory._cluster import merge
from kubesched.cluster.writes._recorder import Event
from kubesched.config.v1._schema import Configuration
from kubesched.explanation._explanation import Explanation, explain
from kubesched.explanation._what_if import what_if
from kubesched.objects import Pod
from kubesched.simulation._sandbox import sandbox
from kubesched.simulation.input._source import Source
from kubesched.state.queue._pending import PendingPod, Pool
from kubesched.state.queue._unschedulable import UnschedulableIndex
from tests.support.builders import enabling


class Rig:
    def __init__(self, box):
        self.box, self.engine, self.cluster = box, box.engine, box.cluster

    async def put(self, *manifests):
        for manifest in manifests:
            self.cluster.put(manifest)
        await self.settle()

    async def patch(self, manifest, change):
        await self.put(merge(self.get(manifest), change))

    async def remove(self, *manifests):
        for manifest in manifests:
            self.cluster.remove(manifest)
        await self.settle()

    async def take(self, step):
        """One of the generator's steps."""
        verb, manifest, change = step
        if verb == "create":
            await self.put(manifest)
        elif verb == "delete":
            await self.remove(manifest)
        else:
            await self.patch(manifest, change or {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}})

    async def settle(self):
        """Let everything happen that needs no waiting. That takes 10 ms of virtual time."""
        await asyncio.sleep(0.01)
        self.engine.cache.validate()
        self.engine.queue.validate()

    def get(self, manifest):
        """The object as it is now, or None."""
        kind = next(kind for kind in self.engine.reflectors if kind.kind == manifest["kind"])
        return self.cluster.get(kind, manifest["metadata"]["name"], manifest["metadata"].get("namespace", ""))

    def pod(self, name, namespace="default"):
        found = self.cluster.get(Pod, name, namespace)
        return found and Pod.from_manifest(found)

    def node_of(self, name):
        return self.pod(name).node_name or None

    def message(self, name):
        condition = self.pod(name).condition("PodScheduled")
        return condition and condition.message

    def attempts(self, name):
        return self.engine.queue.get(self.pod(name).uid).attempts

    def events(self, reason):
        return [event for event in self.cluster.all(Event) if event["reason"] == reason]

    async def explain(self, name, namespace="default"):
        return await explain(self.engine.decider, self.pod(name, namespace))

    async def judge(self, name):
        """Like `explain`, without the causes and fixes, which take several decisions more."""
        pod = self.pod(name)
        async with what_if(self.engine.decider, pod, self.engine.router.profile_of(pod)) as judged:
            return Explanation._of(judged.decision)


@asynccontextmanager
async def watching(
    *manifests, plugins=(), profile=None, gates=None, version=(1, 34), seed=0, graceful=False, **fields
):
    """An engine that follows the cluster and can explain, but does not schedule.

    `plugins` are enabled after the defaults, unless `profile` or `profiles` says otherwise.
    """
    fields.setdefault("profiles", [profile or enabling(*(plugin.name for plugin in plugins))])
    sources = [Source(Path("test"), copy.deepcopy(manifest)) for manifest in manifests]
    async with sandbox(
        sources,
        Configuration.model_validate(fields),
        plugins=plugins,
        gates=gates,
        version=version,
        seed=seed,
    ) as box:
        box.cluster.graceful = graceful
        yield Rig(box)


@asynccontextmanager
async def scheduling(*manifests, **options):
    """Like `watching`, with the scheduling loop running. Mark the test `looptime`."""
    async with watching(*manifests, **options) as rig:
        loop = rig.engine.tasks.in_background(rig.engine.schedule(), "loop")
        await rig.settle()
        yield rig
        loop.cancel()


async def explained(*manifests, **options):
    """The explanation for the last manifest, which is a pod."""
    async with watching(*manifests, **options) as rig:
        metadata = manifests[-1]["metadata"]
        return await rig.explain(metadata["name"], metadata["namespace"])


def in_virtual_time(coroutine):
    """For Hypothesis: each example gets a loop of its own."""
    with asyncio.Runner(loop_factory=lambda: looptime.patch_event_loop(asyncio.new_event_loop())) as runner:
        return runner.run(coroutine)


def would_wake(engine, pod, rejected_by, events):
    """Whether one of the events would wake the pod, had these plugins rejected it."""
    waiting = UnschedulableIndex(engine._rules.hints)
    waiting.add(PendingPod(pod, 0, Pool.UNSCHEDULABLE, rejected_by=rejected_by), listening=True)
    return any(hint.helps(pod, event) for event in events for _, hint in waiting.listeners(event))
