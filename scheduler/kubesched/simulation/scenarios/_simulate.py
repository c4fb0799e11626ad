"""Running a scenario and building its report."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain

from kubesched.config._constants import MAX_COPIES
from kubesched.config._errors import InputError
from kubesched.objects import Node, Pod
from kubesched.simulation._lookup import find_nodes
from kubesched.simulation._problems import Allowance
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import subject_of
from kubesched.simulation.controllers._release import ReleaseOptions
from kubesched.simulation.input._source import Source
from kubesched.simulation.input._timing import RUNS_FOR, Timetable
from kubesched.simulation.scenarios._copies import count_copies, find_original
from kubesched.simulation.scenarios._drain import Drain
from kubesched.simulation.scenarios._driver import Driver
from kubesched.simulation.scenarios._hooks import check_order, hooks
from kubesched.simulation.scenarios._new_nodes import add_nodes
from kubesched.simulation.scenarios._outcomes import PREEMPTED, Outcomes
from kubesched.simulation.scenarios._report import Report, node_usage, zone_usage
from kubesched.simulation.scenarios._timed_driver import TimedDriver
from kubesched.simulation.scenarios._unsimulated import name_unsimulated
from kubesched.simulation.timeline._timeline import Timeline, name_unread

_MAX_NEW_NODES = 100_000


@dataclass(frozen=True)
class Stage:
    """Evict these pods one at a time, each given as name and namespace, and then uncordon these nodes."""

    evicted: Sequence[tuple[str, str]]
    uncordoned: Sequence[str]


@dataclass(frozen=True)
class Scenario:
    """Nodes are given by name or by a selector."""

    drained: Sequence[str] = ()
    added: Sequence[tuple[str | Node, int]] = ()
    """Nodes, and how many more like them. A Node need not be in the cluster."""
    copies_of: str | None = None
    max_copies: int = MAX_COPIES
    removed: Sequence[str] = ()
    release: ReleaseOptions = field(default_factory=ReleaseOptions)
    timetable: Timetable = field(default_factory=Timetable)
    """The sandbox has the objects that are there from the start."""
    strict: bool = False
    allowed: Sequence[Allowance] = ()
    explained: int = 50
    """How many workloads get every cause of their pods' failure. The others get the scheduler's message."""
    stages: Sequence[Stage] = ()
    """Run after the release and the drain. The nodes of all stages are cordoned first."""
    timed: bool = True
    """Whether pods that say for how long they run come to an end."""
    cron_jobs: bool = True
    """Whether a dump's CronJobs run, where nothing else is asked."""

    def __post_init__(self) -> None:
        for like, count in self.added:
            if not isinstance(count, int) or not 0 <= count <= _MAX_NEW_NODES:
                raise InputError(f"nodes like {like}: {count!r} is not a count up to {_MAX_NEW_NODES}")
        if not isinstance(self.max_copies, int) or self.max_copies < 1:
            raise InputError(f"max_copies: {self.max_copies!r} is not a number from 1 up")


async def simulate(
    box: Sandbox,
    scenario: Scenario,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    on_placed: Callable[[Report], Awaitable[None]] | None = None,
) -> Report:
    """Needs a `VirtualLoop`. `on_placed` is called with the report, before copies are counted."""
    box.engine.recorder.only = (PREEMPTED,)
    box.engine.metrics.mute()
    with ExitStack() as stack:
        run = _Run(box, scenario, on_progress, stack)
        report = await run.report()
        if on_placed:
            await on_placed(report)
        if scenario.copies_of is not None and not run.driver.stuck:
            report.copies = await count_copies(
                scenario.copies_of, scenario.max_copies, run.controllers.pods, run.driver
            )
            report.notes = [*dict.fromkeys((*report.notes, *box.notes))]
    return report


class _Run:
    def __init__(
        self, box: Sandbox, scenario: Scenario, on_progress: Callable[[int, int], None], stack: ExitStack
    ) -> None:
        self._box, self._scenario, self._stack = box, scenario, stack
        self._schedulers = {pod.spec.scheduler_name for pod in box.pods if pod.node_name}
        self.controllers = Controllers(box, scenario.release)
        timetable = scenario.timetable
        name_unread(box, timetable)
        timed = scenario.timed and (timetable.timed or any(RUNS_FOR in pod.annotations for pod in box.pods))
        self._timeline = Timeline(box, self.controllers, timetable) if timed else None
        self.driver = (
            TimedDriver(box, self.controllers, on_progress, self._timeline)
            if self._timeline
            else Driver(box, self.controllers, on_progress)
        )
        later = (each for sources in timetable.later.values() for each in sources)
        asked = self.controllers.asked or any(map(self.controllers.release.asks, later))
        self._everything = not (asked or scenario.drained or scenario.removed)
        self._before, self._after = hooks(box.applied, "pre"), hooks(box.applied, "post")
        self._hooks = {each.key for each in (*self._before, *self._after)}
        self._scheduling = False

    async def report(self) -> Report:
        box, scenario, controllers = self._box, self._scenario, self.controllers
        # 1. The cluster as the release finds it.
        drained, removed = (
            [find_nodes(box, each) for each in wanted] for wanted in (scenario.drained, scenario.removed)
        )
        held_back = await self._prepare_cluster()
        drain = Drain(box, controllers, [*drained, *removed], [*chain(*removed)])
        outcomes = Outcomes(box, controllers, everything=self._everything, explained=scenario.explained)
        dumped = (each for each in controllers.workloads.values() if each.source.dumped)
        controllers.start(each for each in dumped if not each.waits_for_its_time)
        await controllers.step()
        # 2. Helm's hooks, one at a time.
        for hook in self._before:
            check_order(box, hook)
            await self._run_hook(hook, outcomes)
        # 3. The release and the drain, together.
        if isinstance(self.driver, TimedDriver):
            self.driver.begin()
        controllers.remove_deleted_pods()
        await box.catch_up()
        drain.begin()
        for source in held_back:
            controllers.create_pod(source)
        given = [
            each
            for key, each in controllers.workloads.items()
            if not each.source.dumped and key not in self._hooks
        ]
        controllers.start(each for each in given if not each.waits_for_its_time)
        await controllers.step()
        if scenario.copies_of is not None and not (
            self._timeline or any(each.waits_for_its_time for each in given)
        ):
            find_original(box, scenario.copies_of)  # Report a wrong name before the long run.
        await self._schedule()
        await drain.finish(self.driver)
        await self._run_stages()
        # 4. What runs beside the release. A dump's CronJobs run only if nothing else is asked.
        workloads = controllers.workloads.values() if self._everything and scenario.cron_jobs else given
        periodic = [each for each in workloads if each.waits_for_its_time]
        if isinstance(self.driver, TimedDriver):
            controllers.start(periodic)
            await self.driver.run_to_the_end()
        for hook in self._after:
            await self._run_hook(hook, outcomes)
        if periodic and not self._timeline:
            controllers.start(periodic)
            await self._schedule()
        await drain.report()
        return await self._conclude(outcomes)

    async def _run_stages(self) -> None:
        box, stages = self._box, self._scenario.stages
        nodes = [find_nodes(box, name) for stage in stages for name in stage.uncordoned]
        drain = Drain(box, self.controllers, nodes)
        for stage in stages:
            await box.catch_up()
            drain.begin([pod for key in stage.evicted if (pod := box.pod(*key))])
            await box.catch_up()
            await self.driver.run()
            await drain.finish(self.driver)
            drain.report_stalled_sets()
            drain.uncordon(stage.uncordoned)
            await box.catch_up()
            await self.driver.run()

    async def _prepare_cluster(self) -> list[Source]:
        """Returns the release's own pods, if they have to wait for its hooks."""
        box, controllers = self._box, self.controllers
        pools = [
            ([like] if isinstance(like, Node) else find_nodes(box, like), number)
            for like, number in self._scenario.added
        ]
        for pod in [pod for pod in box.pods if pod.terminating]:
            controllers.pods.remove(pod, "terminating")
        held_back = []
        for source in controllers.pods.admitter.new_pods:
            if source.key in self._hooks or (self._before and not source.manifest["spec"].get("nodeName")):
                box.cluster.remove(source.manifest)
                held_back += [] if source.key in self._hooks else [source]
            else:
                controllers.admit_pod(source)
        await box.catch_up()
        await add_nodes(box, controllers, pools)
        controllers.bind_claims()
        if not (box.nodes or any(each.kind == Node.kind for each in self._scenario.timetable.sources())):
            box.note("The input has no nodes. Add them as files, or read a cluster's with --live.")
        return held_back

    async def _schedule(self) -> None:
        """The scheduler starts late, so that it finds the first pods queued in priority order."""
        if not self._scheduling:
            self._scheduling = True
            self._stack.enter_context(self._box.scheduling())
        await self.driver.run()

    async def _run_hook(self, hook: Source, outcomes: Outcomes) -> None:
        """Helm would stop at a hook that cannot start. The run goes on, to show all that is wrong."""
        controllers, workload = self.controllers, self.controllers.workloads.get(hook.key)
        if workload:
            controllers.start([workload])
        elif hook.kind == Pod.kind:
            controllers.create_pod(hook)
        await controllers.step()
        await self._schedule()
        await outcomes.record(hook.key, explaining=not self.driver.stuck)
        if workload:
            controllers.stop(workload)
        for pod in [
            pod for pod in self._box.pods if pod.uid in controllers.pods.made and subject_of(pod) == hook.key
        ]:
            controllers.pods.remove(pod, "finished")
        await self._box.catch_up()

    async def _conclude(self, outcomes: Outcomes) -> Report:
        box = self._box
        await outcomes.record(explaining=not self.driver.stuck)
        removed = outcomes.removals()
        await name_unsimulated(box, self.controllers, outcomes.new, self._schedulers)
        nodes = node_usage(box.nodes, (pod for pod in box.pods if pod.uid not in outcomes.homeless))
        report = Report(
            fits=False,
            pods=outcomes.results,
            victims=[each.pod for each in removed if each.cause == "preempted"],
            removed=removed,
            stalled=outcomes.stalled,
            zones=zone_usage(nodes),
            nodes=nodes,
            notes=list(box.notes),
        )
        if self._timeline:
            report._add_times(self._timeline.history)
        report._judge(box.problems, strict=self._scenario.strict, allowed=self._scenario.allowed)
        return report
