"""Running a scenario and building its report."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from kubesched.cluster.writes._recorder import Event
from kubesched.objects import Pod
from kubesched.simulation._lookup import find_nodes
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._kubelet import refusals
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import Owner, workload_of
from kubesched.simulation.scenarios._copies import count_copies, find_original
from kubesched.simulation.scenarios._drain import drain
from kubesched.simulation.scenarios._driver import Driver
from kubesched.simulation.scenarios._new_nodes import add_nodes
from kubesched.simulation.scenarios._report import PodResult, Removal, Report, Stalled, node_usage, zone_usage

MAX_COPIES = 10_000
_PREEMPTED = "Preempted"


@dataclass(frozen=True)
class Scenario:
    drained: Sequence[str] = ()
    """Names of nodes, or selectors."""
    added: Sequence[tuple[str, int]] = ()
    """A node's name or a selector, and how many more like it."""
    copies_of: str | None = None
    max_copies: int = MAX_COPIES


async def simulate(
    box: Sandbox,
    scenario: Scenario,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    on_placed: Callable[[], Awaitable[None]] | None = None,
) -> Report:
    """Needs a `VirtualLoop`. `on_placed` is called once pods are placed, before copies are counted."""
    box.engine.recorder.only = (_PREEMPTED,)
    controllers = await _prepare(box, scenario)
    waiting = [
        pod for pod in box.pods if not (pod.node_name or pod.finished or pod.uid in controllers.pods.made)
    ]
    if scenario.copies_of is not None:
        find_original(box, scenario.copies_of)  # Report a wrong name before the long run.
    driver = Driver(box, controllers, on_progress)
    with box.scheduling():
        await driver.run()
        report = _report(box, controllers, scenario, waiting)
        report.fits &= not driver.stuck
        if on_placed:
            await on_placed()
        if scenario.copies_of is not None and not driver.stuck:
            report.copies = await count_copies(
                scenario.copies_of, scenario.max_copies, controllers.pods, driver
            )
    report.notes = list(box.notes)
    return report


async def _prepare(box: Sandbox, scenario: Scenario) -> Controllers:
    controllers = Controllers(box)
    drained = {node.name: node for wanted in scenario.drained for node in find_nodes(box, wanted)}
    models = [(find_nodes(box, wanted)[0], number) for wanted, number in scenario.added]
    for pod in [pod for pod in box.pods if pod.terminating]:
        controllers.pods.remove(pod, "terminating")
    await box.catch_up()
    for model, number in models:
        add_nodes(box, controllers, model, number)
    drain(box, controllers, list(drained.values()))
    controllers.bind_claims()
    await controllers.step()
    if not box.nodes:
        box.note("The input has no nodes. Add them as files, or read a cluster's with --live.")
    return controllers


def _report(box: Sandbox, controllers: Controllers, scenario: Scenario, waiting: Sequence[Pod]) -> Report:
    # Pods that were already pending do not count against `fits`, unless the question is about them.
    given = {(each.kind, each.namespace, each.name) for each in box.applied if not each.dumped}
    asked = {key for key in given if key[0] == Pod.kind or key in controllers.workloads}
    everything = not (asked or scenario.drained)
    unrelated = {
        pod.uid
        for pod in waiting
        if not everything and asked.isdisjoint([(Pod.kind, pod.namespace, pod.name), workload_of(pod)])
    }
    refused = refusals(box.nodes, box.pods, controllers.pods.unscheduled)
    results = list(_pod_results(box, controllers, waiting, unrelated, refused))
    stalled = {key: each.unmade for key, each in controllers.workloads.items() if each.unmade}
    removed = _removals(box, controllers)
    nodes = node_usage(box.nodes, (pod for pod in box.pods if pod.uid not in refused))
    return Report(
        fits=all(each.node or each.already_pending for each in results)
        and not any(everything or key in asked for key in stalled),
        pods=results,
        victims=[each.pod for each in removed if each.cause == "preempted"],
        removed=removed,
        stalled=[Stalled(_label(key), unmade) for key, unmade in stalled.items()],
        zones=zone_usage(nodes),
        nodes=nodes,
        notes=[],
    )


def _pod_results(
    box: Sandbox,
    controllers: Controllers,
    waiting: Sequence[Pod],
    unrelated: set[str],
    refused: dict[str, str],
) -> Iterator[PodResult]:
    """A pod that was bound and then evicted is left out if its controller replaces it."""
    victims = {each.pod.uid: each.pod for each in controllers.pods.removed if each.cause == "preempted"}
    for uid, key in ({pod.uid: (pod.name, pod.namespace) for pod in waiting} | controllers.pods.made).items():
        if (pod := box.pod(*key)) and pod.uid == uid:
            workload = _label(owner) if (owner := workload_of(pod)) else None
            node = None if uid in refused else pod.node_name or None
            devices = controllers.pods.claims.devices(pod) if node else []
            yield PodResult(
                pod.key, node, refused.get(uid) or box.why_pending(pod), workload, uid in unrelated, devices
            )
        elif uid in victims and not workload_of(victims[uid]):
            yield PodResult(victims[uid].key, None, "bound, and then preempted", None, uid in unrelated)


def _removals(box: Sandbox, controllers: Controllers) -> list[Removal]:
    removed = [each for each in controllers.pods.removed if each.cause != "terminating"]
    preemptors = {
        event["regarding"]["uid"]: "{namespace}/{name}".format_map(event["related"])
        for event in (box.cluster.all(Event) if any(each.cause == "preempted" for each in removed) else ())
        if event["reason"] == _PREEMPTED and "related" in event
    }
    return [
        Removal(
            each.pod.key,
            each.pod.node_name or None,
            each.cause,
            preemptors.get(each.pod.uid),
            f"{each.pod.namespace}/{each.successor}" if each.successor else None,
        )
        for each in removed
    ]


def _label(workload: Owner) -> str:
    return "{} {}/{}".format(*workload)
