"""All that a question about a cluster starts from. Every sandbox gets its own copy."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from kubesched.config._versions import Emulation
from kubesched.config.v1._schema import Configuration
from kubesched.framework._plugin import Plugin
from kubesched.simulation._sandbox import Sandbox, sandbox
from kubesched.simulation.controllers._manager import expand
from kubesched.simulation.controllers._release import ReleaseOptions
from kubesched.simulation.input._live import LiveCluster
from kubesched.simulation.input._source import Source
from kubesched.simulation.input._timing import Timetable
from kubesched.simulation.scenarios._report import Report
from kubesched.simulation.scenarios._simulate import Scenario, simulate


@dataclass(frozen=True)
class Inputs:
    """Files, a live cluster, or files applied over a copy of one; and the scheduler that judges them."""

    sources: Sequence[Source] = ()
    """Never applied themselves, since applying changes them."""
    live: LiveCluster | None = None
    namespace: str = "default"
    """For objects and names that have none."""
    release: ReleaseOptions = field(default_factory=ReleaseOptions)
    config: Configuration | None = None
    plugins: Sequence[type[Plugin]] = ()
    gates: Mapping[str, bool] = field(default_factory=dict)
    emulation: Emulation = field(default_factory=Emulation)
    any_scheduler_name: bool = False
    seed: int | None = None

    def with_sources(self, more: Sequence[Source]) -> Self:
        """Each replaces an earlier manifest of its name, or is merged into a live or dumped object."""

        def key(source: Source) -> tuple[str, ...]:
            return source.api_version, source.kind, source.namespace or self.namespace, source.name

        if not more:
            return self
        keys = {key(each) for each in more}
        kept = [each for each in self.sources if each.dumped or key(each) not in keys]
        return replace(self, sources=[*kept, *more])

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[Sandbox]:
        """A sandbox in which the files' workloads have created their first pods."""
        async with self.bare_sandbox() as box:
            await expand(box, self.release)
            yield box

    def bare_sandbox(self, *, whole: bool = False) -> AbstractAsyncContextManager[Sandbox]:
        """With `whole`, a live cluster's copy has the kinds that controllers and admission read."""
        return self._sandbox([each.copy() for each in self.sources], whole)

    async def simulate(
        self,
        scenario: Scenario,
        on_progress: Callable[[int, int], None] = lambda *_: None,
        on_placed: Callable[[Sandbox, Report], Awaitable[None]] | None = None,
    ) -> Report:
        """Needs a `VirtualLoop`. The scenario's release and timetable are taken from here."""
        async with self.prepared(scenario) as (box, completed):
            return await simulate(box, completed, on_progress, on_placed and partial(on_placed, box))

    @asynccontextmanager
    async def prepared(self, scenario: Scenario) -> AsyncIterator[tuple[Sandbox, Scenario]]:
        """The arguments for `simulate`, for a caller that goes on to use the sandbox."""
        sources = [each.copy() for each in self.sources]
        timetable = Timetable.of(sources) if scenario.timed else Timetable(sources)
        async with self._sandbox(timetable.present, whole=True) as box:
            yield box, replace(scenario, release=self.release, timetable=timetable)

    def _sandbox(self, sources: Sequence[Source], whole: bool) -> AbstractAsyncContextManager[Sandbox]:
        return sandbox(
            sources, self.config, plugins=self.plugins, gates=self.gates, seed=self.seed,
            version=self.emulation.version, live=self.live, namespace=self.namespace,
            any_scheduler_name=self.any_scheduler_name, whole=whole,
        )  # fmt: skip
