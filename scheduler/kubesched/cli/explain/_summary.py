"""The sentences of an explanation: the verdict, notes, and the result of preemption."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from kubesched.cli._output import counted, some
from kubesched.cli.explain._formatter import Formatter
from kubesched.cli.explain._ranking import ranks
from kubesched.explanation._explanation import Explanation
from kubesched.objects import Pod
from kubesched.snapshot._shortfalls import Shortfall

SUMMARY = re.compile(r"0/\d+ nodes are available:")


@dataclass(frozen=True)
class Subject:
    answer: Explanation
    pod: Pod
    alike: int = 0
    """How many other pods it stands for."""
    configured: bool = False
    node: str | None = None
    """The node to show in full."""
    obstacle: str = ""
    """Why it never starts, although it has a node."""
    differ: bool = False
    """Whether some of the pods that it stands for are not identical to it."""


def age(timestamp: str | None) -> str:
    """In its largest unit, such as `3h`. Empty if it is not known."""
    try:
        seconds = max((datetime.now(UTC) - datetime.fromisoformat(timestamp or "")).total_seconds(), 0)
    except (ValueError, TypeError):
        return ""
    units = (("d", 86_400), ("h", 3600), ("m", 60))
    return next(
        (f"{seconds // size:.0f}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds:.0f}s"
    )


def shortfall_text(shortfall: Shortfall, formatter: Formatter) -> Iterator[str]:
    lack = f"has {shortfall.pods:,} of its {counted(shortfall.wanted, 'pod')}"
    if shortfall.pods >= shortfall.wanted:
        lack = f"cannot finish its rollout, and lacks {counted(shortfall.missing, 'new pod')}"
    yield from formatter.text(f"{shortfall.workload} {lack}: {shortfall.message.rstrip('.')}.")
    if shortfall.advice:
        yield from formatter.text(f"What may help: {shortfall.advice}.")


def hidden_text(hidden: Sequence[str], formatter: Formatter) -> Iterator[str]:
    yield from formatter.text(
        f"Hidden from you: {some(hidden, 4)}. So free room, preemption and fixes cannot be worked out."
    )


def untried_text(subject: Subject, formatter: Formatter) -> Iterator[str]:
    pod, waited = subject.pod, age(subject.pod.metadata.creation_timestamp)
    yield from formatter.text(f"No scheduler has taken {pod.key}{f' in {waited}' * bool(waited)}.")
    yield from formatter.text(
        f"It asks for {pod.spec.scheduler_name}. Check that a scheduler of that name runs, and leads."
    )


def headline(subject: Subject, formatter: Formatter) -> Iterator[str]:
    answer, pod = subject.answer, subject.pod
    place, total = ranks(answer), counted(len(answer.nodes), "node")
    name, goes, fits = answer.pod, "goes", "fits"
    if answer.untried:
        yield from untried_text(subject, formatter)
        name, goes, fits = "Once taken, it", "would go", "would fit"
    if answer.error:
        yield from Formatter(formatter.width, 12).text(f"{answer.pod} cannot be judged: {answer.message}")
    elif subject.obstacle:
        yield from formatter.text(
            f"{answer.pod} is on {answer.bound_to}, and never starts: {subject.obstacle}."
        )
    elif answer.bound_to and not answer.nodes:
        yield from formatter.text(
            f"{answer.pod} is on {answer.bound_to}. If it were pending: {answer.message}."
        )
    elif answer.bound_to:
        now = "but would not fit there now" if answer.bound_to in answer.nodes else "but that node is gone"
        if answer.bound_to in place:
            now = f"which ranks {place[answer.bound_to]:,} of the {counted(len(place), 'node')} that it fits"
        yield from formatter.text(f"{answer.pod} is on {answer.bound_to}, {now}.")
        yield from formatter.text("This is the cluster as it is now, not as it was when the pod was placed.")
    elif answer.node:
        tied = sum(rank == 1 for rank in place.values()) - 1
        others = "one other" if tied == 1 else f"any of {tied:,} others"
        tie = f", or to {others} with the same score" if tied > 0 else ""
        yield from formatter.text(f"{name} {goes} to {answer.node}{tie}. It fits {len(place):,} of {total}.")
    elif SUMMARY.match(answer.message):
        none = f"none of {total}" if len(answer.nodes) > 1 else "no node"
        yield from formatter.text(f"{name} {fits} {none}.")
    else:
        why = answer.message.partition(". For the next, ")[0]
        yield from formatter.text(f"{name} stays pending: {why}.")
        if place and not answer.nearest:
            yield from formatter.text(f"On its own it would fit {len(place):,} of {total}.")
    for note in _notes(subject, pod):
        yield from formatter.text(note)


def _notes(subject: Subject, pod: Pod) -> Iterator[str]:
    answer, scheduler = subject.answer, pod.spec.scheduler_name
    yield from (f"Warning: {each}." for each in answer.warnings)
    if subject.differ:
        yield f"It is one of {subject.alike + 1:,} pending pods of {answer.workload}. -o json has the others."
    elif subject.alike and not pod.controller:
        yield f"It is one of {subject.alike + 1:,} such pods. `simulate` places them together."
    elif subject.alike and pod.controller:
        owner = f"{pod.controller.kind} {pod.controller.name}"
        yield f"It is one of {subject.alike + 1:,} such pods of {owner}. `simulate` places them together."
    yield from answer.notes
    if answer.gang_member:
        yield f"What follows is about {answer.gang_member}, once the members that fit are placed."
    if answer.message.startswith("no nodes available"):
        yield "Files alone need the nodes among them. With --live, they are judged against your cluster."
    if pod.terminating:
        yield "It is being deleted."
    if scheduler not in ("default-scheduler", "kubesched") and not subject.configured:
        yield f"It asks for the scheduler {scheduler}. These are the default rules; --config gives others."
    condition = pod.condition("PodScheduled")
    if (
        answer.node
        and not answer.bound_to
        and condition
        and condition.status == "False"
        and condition.message
    ):
        yield f"Its scheduler last said otherwise: {condition.message}"


def preemption(subject: Subject, formatter: Formatter) -> Iterator[str]:
    answer, pod = subject.answer, subject.pod
    _, asked, outcome = answer.message.rpartition(" preemption: ")
    if answer.bound_to or answer.error:
        return
    if answer.nominated_node:
        how = (
            f"by evicting {some(answer.victims, 4)}" if answer.victims else "once terminating pods have left"
        )
        yield from formatter.text(f"Preemption makes room on {answer.nominated_node}, {how}.")
    elif asked and "terminating pod on the nominated node" in outcome:
        where = pod.status.nominated_node_name or "its nominated node"
        yield from formatter.text(f"Preemption is under way: it waits for its victims to leave {where}.")
    elif asked and (obstacles := answer.preemption_obstacles):
        if obstacles.get("tooFewVictims"):
            why = f"evicting every pod with a priority below {pod.priority} is not enough"
        elif obstacles.get("noVictims"):
            why = f"no pod in its way has a priority below {pod.priority}"
        else:
            why = "each node has a cause that evicting cannot cure"
        yield from formatter.text(f"Preemption does not help: {why}.")
    elif asked:
        yield from formatter.text(f"Preemption does not help: {outcome}")
    elif SUMMARY.match(answer.message) and (remark := answer.message.partition(". ")[2]):
        yield from formatter.text(f"PostFilter: {remark}")
