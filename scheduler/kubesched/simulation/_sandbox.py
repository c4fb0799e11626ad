"""The real engine on an in-memory cluster that holds the user's manifests."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager

from kubesched.cluster._clock import loop_clock
from kubesched.cluster._permissions import why_forbidden
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._gates import OLDEST_VERSION, Version
from kubesched.config._loading import default_configuration
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.objects import Manifest, Node, Object, Pod
from kubesched.runtime._out_of_tree import GivenPlugin, enable_everywhere, registry_of
from kubesched.runtime._router import no_profile
from kubesched.simulation._applier import Applier
from kubesched.simulation._device_drivers import run_drivers
from kubesched.simulation._kinds import CONTEXT, WORKLOADS, Deployment, ReplicaSet, ResourceClaimTemplate
from kubesched.simulation._problems import Problems
from kubesched.simulation.admission._defaults import DEFAULTING_KINDS
from kubesched.simulation.input._live import LiveCluster
from kubesched.simulation.input._source import Source
from kubesched.simulation.volumes._controller import VolumeController

_CONTEXT: tuple[type[Object], ...] = (*CONTEXT, *DEFAULTING_KINDS, ResourceClaimTemplate)


class Sandbox:
    def __init__(self, engine: Engine, cluster: MemoryCluster, namespace: str) -> None:
        self.engine, self.cluster = engine, cluster
        self.problems = Problems()
        self.applier = Applier(cluster, engine.reflectors, namespace, self.problems)
        self.applied: list[Source] = []
        self.volumes = VolumeController(cluster)
        self.notes: dict[str, None] = {}
        """Notes to print with the answer. The dict is an ordered set."""
        self.pending: list[Pod] = []
        """The files' pending pods, including their workloads', in input order. Without files, all."""

    @property
    def pods(self) -> Collection[Pod]:
        return self.engine.reflectors[Pod].objects.values()

    @property
    def nodes(self) -> Collection[Node]:
        return self.engine.reflectors[Node].objects.values()

    @property
    def idle(self) -> bool:
        return self.engine.idle and not self._behind()

    def note(self, text: str) -> None:
        self.notes[text] = None

    def pod(self, name: str, namespace: str) -> Pod | None:
        return self.engine.reflectors[Pod].objects.get((namespace, name))

    def need(self, *kinds: type[Object]) -> None:
        """Say that the answer depends on these kinds. Those that were forbidden count as not simulated."""
        for kind in filter(self.cluster.forbidden.__contains__, kinds):
            self.problems.add(
                "forbidden", f"{kind.kind} {kind.plural}", f"Not simulated: {why_forbidden(kind)}"
            )

    def read(self, kind: type[Object]) -> Iterator[Manifest]:
        self.need(kind)
        return self.cluster.all(kind)

    def get(self, kind: type[Object], name: str, namespace: str = "") -> Manifest | None:
        self.need(kind)
        return self.cluster.get(kind, name, namespace)

    def apply(self, sources: Sequence[Source]) -> None:
        self.applier.apply(sources)

    def delete(self, sources: Sequence[Source]) -> None:
        self.applier.delete(sources)

    @contextmanager
    def scheduling(self) -> Iterator[None]:
        """Run the scheduling loop, and the controllers that it waits for."""
        workers = {
            "scheduling loop": self.engine.schedule(),
            "volumes": self.volumes.run(),
            "device drivers": run_drivers(self.cluster, self.note),
        }
        tasks = [self.engine.tasks.in_background(work, name) for name, work in workers.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def settle(self) -> None:
        """Wait until the scheduler has nothing left to do but wait: for a change, a backoff or Permit."""
        for _ in range(2):  # Twice, because the engine acts on a reply one turn of the loop later.
            await asyncio.sleep(0)
            while not self.idle:  # noqa: ASYNC110 (no one event says this)
                await asyncio.sleep(0.001)

    async def catch_up(self) -> None:
        """Wait until the engine has seen all that is in the cluster now."""
        latest = {each: self.cluster.latest(kind) for kind, each in self.engine.reflectors.items()}
        delay = 0.0
        while any(int(each.version or 0) < version for each, version in latest.items()):
            await asyncio.sleep(delay)
            delay = 0.001

    def why_pending(self, pod: Pod) -> str:
        if pod.node_name:
            return ""
        pending = self.engine.queue.get(pod.uid)
        if pending is None:
            return no_profile(pod)
        return self.engine.pending_reason(pending, if_reserved="waiting for the rest of its gang")

    def _behind(self) -> bool:
        return any(
            int(each.version or 0) < self.cluster.latest(kind)
            for kind, each in self.engine.reflectors.items()
        )


def _needed_for(sources: Sequence[Source]) -> Iterator[type[Object]]:
    """The kinds to copy from a live cluster for these sources, besides those that the engine watches."""
    given = {(source.api_version, source.kind) for source in sources}
    yield from DEFAULTING_KINDS if sources else ()
    yield from (kind for kind in WORKLOADS if (kind.api_version, kind.kind) in given)
    if (Deployment.api_version, Deployment.kind) in given:
        yield ReplicaSet
    if any(source.mentions(b'"resourceClaimTemplateName"') for source in sources):
        yield ResourceClaimTemplate


def kinds_to_list(
    config: Configuration, plugins: Collection[GivenPlugin], gates: Mapping[str, bool], version: Version
) -> tuple[list[type[Object]], set[type[Object]]]:
    """All that a sandbox may copy from a live cluster: the kinds that it always needs, and the others."""
    engine = Engine(config, MemoryCluster(), plugins=plugins, gates=gates, version=version)
    needed = [kind for kind in engine.reflectors if kind not in engine.watches.optional]
    return needed, {*engine.reflectors, *_CONTEXT}.difference(needed)


@asynccontextmanager
async def sandbox(
    sources: Sequence[Source],
    config: Configuration | None = None,
    *,
    plugins: Collection[GivenPlugin] = (),
    gates: Mapping[str, bool] | None = None,
    version: Version = OLDEST_VERSION,
    seed: int | None = None,
    live: LiveCluster | None = None,
    namespace: str = "default",
    any_scheduler_name: bool = False,
    whole: bool = False,
) -> AsyncIterator[Sandbox]:
    """Without a configuration, the plugins join the default profile, which takes any scheduler name.

    The sources are applied on top of a copy of the `live` cluster. Those without a namespace get `namespace`.
    With sources or with `whole`, the copy also has the kinds that controllers and admission read.
    """
    registry_of(plugins)  # Validate the plugins before their names are read.
    cluster = MemoryCluster(clock=loop_clock())
    chosen = config or enable_everywhere(default_configuration(), plugins)
    unthrottled = chosen.client_connection.model_copy(update={"qps": -1})
    engine = Engine(
        chosen.model_copy(update={"client_connection": unthrottled}),
        cluster,
        plugins=plugins,
        gates=gates,
        version=version,
        seed=seed,
        clock=cluster.clock,
        any_scheduler_name=any_scheduler_name or config is None,
    )
    if live:
        needed = [*engine.reflectors, *_needed_for(sources)]
        optional = [kind for kind in _CONTEXT if (sources or whole) and kind not in needed]
        await live.copy([*needed, *optional], cluster, {*engine.watches.optional, *optional})
    cluster.complete = engine.reflectors
    box = Sandbox(engine, cluster, namespace)
    box.need(*engine.reflectors)
    box.applied = box.applier.apply(sources)
    async with engine.watching():
        await engine.synced()
        given = [box.pod(each.name, each.namespace) for each in box.applied if each.kind == Pod.kind]
        pods = given if sources else box.pods
        box.pending = [pod for pod in pods if pod and not (pod.node_name or pod.finished or pod.terminating)]
        yield box
