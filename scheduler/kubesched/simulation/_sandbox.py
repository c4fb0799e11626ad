"""The real engine on an in-memory cluster that holds the user's manifests."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager

from kubesched.cluster._memory import MemoryCluster
from kubesched.config._loading import default_configuration
from kubesched.config._v1 import Configuration
from kubesched.engine._engine import Engine
from kubesched.engine._explanation import no_profile
from kubesched.engine._given import GivenPlugin, enable_everywhere, registry_of
from kubesched.objects import Manifest, Namespace, Object, Pod
from kubesched.simulation._admission import Admission
from kubesched.simulation._manifests import Source
from kubesched.simulation._volume_controller import VolumeController

logger = logging.getLogger(__name__)


class Sandbox:
    def __init__(self, engine: Engine, cluster: MemoryCluster, sources: Sequence[Source]) -> None:
        self.engine, self.cluster = engine, cluster
        self._admission = Admission()
        pods = [obj for obj in self.apply(sources) if isinstance(obj, Pod)]
        self.pending = [pod for pod in pods if not (pod.node_name or pod.finished or pod.terminating)]
        """The pods that came without a node, in the order of the files."""

    def apply(self, sources: Sequence[Source]) -> list[Object]:
        """Admit and store the objects of the watched kinds, and the namespaces that they imply."""
        self._admission.learn(sources)
        stored = []
        origins: dict[tuple[type[Object], str], Source] = {}
        for kind, source in self._of_watched_kinds(sources):
            manifest = source.manifest
            with source.blamed():
                given = kind.from_manifest(manifest)  # Decoding first gives the best messages.
                if origins.setdefault((kind, given.key), source) is not source:
                    raise ValueError(f"already defined in {origins[kind, given.key].path}")
                self._admission.admit(manifest)
                if kind is Pod and (old := self.cluster.get(Pod, given.name, given.namespace)):
                    manifest["spec"].setdefault("nodeName", old["spec"].get("nodeName", ""))
                stored.append(kind.from_json(self.cluster.put(manifest)))
        for name in sorted({obj.namespace for obj in stored if obj.namespace}):
            if not self.cluster.get(Namespace, name):
                implied: Manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
                self._admission.admit(implied)
                self.cluster.put(implied)
        return stored

    def delete(self, sources: Sequence[Source]) -> None:
        for kind, source in self._of_watched_kinds(sources):
            metadata = source.manifest["metadata"]
            if not self.cluster.get(kind, metadata["name"], metadata.get("namespace", "")):
                raise source.error("there is no such object")
            self.cluster.remove(source.manifest)

    @contextmanager
    def scheduling(self) -> Iterator[None]:
        """Run the scheduling loop, and the controllers that it waits for."""
        workers = {"scheduling loop": self.engine.schedule(), "volumes": VolumeController(self.cluster).run()}
        tasks = [self.engine.context.in_background(work, name) for name, work in workers.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def settle(self) -> None:
        """Wait until the scheduler has nothing left to do but wait: for a change, a backoff or Permit."""
        for _ in range(2):  # What has just been answered takes a turn of the loop to be acted on.
            await asyncio.sleep(0)
            while self._behind() or not self.engine.idle:  # noqa: ASYNC110 (no one event says this)
                await asyncio.sleep(0.001)

    def why_pending(self, pod: Pod) -> str:
        if pod.node_name:
            return ""
        pending = self.engine.queue.get(pod.uid)
        if pending is None:
            return no_profile(pod)
        if waiting := self.engine.context.waiting.get(pod.uid):
            return f"waiting in Permit for {', '.join(waiting.pending_plugins)}"
        if pending.gate:
            return pending.gate.message or f"held back by {pending.gate.plugin}"
        if pod.uid in self.engine.cache.assumed:
            return "waiting for the rest of its gang"
        return (
            pending.reported[1] if pending.reported else getattr(pod.condition("PodScheduled"), "message", "")
        )

    def _behind(self) -> bool:
        return any(
            int(each.version or 0) < self.cluster.latest(kind)
            for kind, each in self.engine.reflectors.items()
        )

    def _of_watched_kinds(self, sources: Sequence[Source]) -> Iterator[tuple[type[Object], Source]]:
        kinds = {(kind.api_version, kind.kind): kind for kind in self.engine.reflectors}
        kinds.setdefault(("v1", "Namespace"), Namespace)
        passed_over: dict[tuple[str, str], Source] = {}
        for source in sources:
            if kind := kinds.get((source.manifest["apiVersion"], source.kind)):
                metadata = source.manifest["metadata"]
                namespace = metadata.pop("namespace", None) or "default"
                metadata |= {"namespace": namespace} if kind.namespaced else {}
                yield kind, source
            else:
                passed_over.setdefault((source.manifest["apiVersion"], source.kind), source)
        for (version, name), source in passed_over.items():
            # Other kinds are expected among manifests. One that was meant to be read changes the answer.
            if meant := [each for each in kinds if _resembles(name, each[1])]:
                problem = f"{name} of {version} is not read; did you mean {meant[0][1]} of {meant[0][0]}?"
                logger.warning("%s", source.error(problem))


def _resembles(written: str, kind: str) -> bool:
    letters = "".join(filter(str.isalpha, written)).lower()
    return letters in (kind.lower(), f"{kind.lower()}s") or sorted(letters) == sorted(kind.lower())


@asynccontextmanager
async def sandbox(
    sources: Sequence[Source],
    config: Configuration | None = None,
    *,
    plugins: Collection[GivenPlugin] = (),
    gates: Mapping[str, bool] | None = None,
    seed: int | None = None,
) -> AsyncIterator[Sandbox]:
    """Without a configuration, the plugins join the default profile, which takes any scheduler name."""
    registry_of(plugins)  # What is not a plugin must be refused before it is asked for its name.
    cluster, chosen = MemoryCluster(), config or enable_everywhere(default_configuration(), plugins)
    unthrottled = chosen.client_connection.model_copy(update={"qps": -1})
    engine = Engine(
        chosen.model_copy(update={"client_connection": unthrottled}),
        cluster,
        plugins=plugins,
        gates=gates,
        seed=seed,
        any_scheduler_name=config is None,
    )
    box = Sandbox(engine, cluster, sources)
    async with engine.watching():
        await engine.synced()
        yield box
