"""The real engine on an in-memory cluster that holds the user's manifests."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from kubesched.cluster._memory import MemoryCluster
from kubesched.config._loading import default_configuration
from kubesched.config._v1 import Configuration
from kubesched.engine._engine import Engine
from kubesched.framework._plugin import Plugin
from kubesched.objects import Manifest, Namespace, Object, Pod
from kubesched.simulation._admission import Admission
from kubesched.simulation._manifests import Source


@dataclass(frozen=True)
class Sandbox:
    engine: Engine
    cluster: MemoryCluster
    pending: Sequence[Pod]
    """The pods that came without a node, in the order of the files."""

    async def settle(self) -> None:
        """Wait until scheduling has nothing left to do but wait, for a change or to retry after an error."""
        while True:
            await self.engine.drain()
            behind = any(
                int(each.version or 0) < self.cluster.latest(kind)
                for kind, each in self.engine.reflectors.items()
            )
            if not behind and not self.engine.queue.has_work:
                return
            await asyncio.sleep(0.001)


@asynccontextmanager
async def sandbox(
    sources: Sequence[Source],
    config: Configuration | None = None,
    *,
    plugins: Iterable[type[Plugin]] = (),
    gates: Mapping[str, bool] | None = None,
    seed: int | None = None,
) -> AsyncIterator[Sandbox]:
    """Without a configuration, the default profile takes pods of any scheduler name."""
    cluster, chosen = MemoryCluster(), config or default_configuration()
    unthrottled = chosen.client_connection.model_copy(update={"qps": -1})
    engine = Engine(
        chosen.model_copy(update={"client_connection": unthrottled}),
        cluster,
        plugins=plugins,
        gates=gates,
        seed=seed,
        any_scheduler_name=config is None,
    )
    pods = [obj for obj in _load(cluster, sources, engine.reflectors) if isinstance(obj, Pod)]
    async with engine.watching():
        await engine.synced()
        yield Sandbox(
            engine, cluster, [pod for pod in pods if not (pod.node_name or pod.finished or pod.terminating)]
        )


def _load(cluster: MemoryCluster, sources: Sequence[Source], watched: Iterable[type[Object]]) -> list[Object]:
    """Admit and store the objects of the watched kinds, and the namespaces that they imply."""
    kinds = {(kind.api_version, kind.kind): kind for kind in watched}
    kinds.setdefault(("v1", "Namespace"), Namespace)
    admission = Admission(sources)
    loaded: dict[tuple[type[Object], str], Object] = {}
    origins: dict[tuple[type[Object], str], Source] = {}
    for source in sources:
        manifest = source.manifest
        if kind := kinds.get((manifest["apiVersion"], source.kind)):
            with source.blamed():
                metadata = manifest["metadata"]
                namespace = metadata.pop("namespace", None) or "default"
                metadata |= {"namespace": namespace} if kind.namespaced else {}
                key = kind, kind.from_manifest(manifest).key  # Decoding first gives the best messages.
                if key in origins:
                    raise ValueError(f"already defined in {origins[key].path}")
                admission.admit(manifest)
                loaded[key], origins[key] = kind.from_json(cluster.put(manifest)), source
    for name in sorted({obj.namespace for obj in loaded.values() if obj.namespace}):
        if (Namespace, name) not in loaded:
            implied: Manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            admission.admit(implied)
            cluster.put(implied)
    return list(loaded.values())
