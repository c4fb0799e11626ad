"""An explanation on one screen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kubesched.cli._explain_layout import Layout, nodes, some
from kubesched.cli._explain_ranking import ranking, ranks, scores_of
from kubesched.engine._explanation import Cause, Explanation
from kubesched.objects import Pod

_SUMMARY = re.compile(r"0/\d+ nodes are available:")
_NO_VICTIMS = re.compile(r"(\d+) No preemption victims found")


class _Detail(NamedTuple):
    """How many of each to show."""

    causes: int
    fixes: int
    nearest: int
    ranks: int
    lines: int
    """For one entry."""


_DETAILS = [
    _Detail(16, 12, 3, 10, 4),
    _Detail(10, 6, 3, 8, 3),
    _Detail(8, 5, 2, 5, 2),
    _Detail(6, 4, 1, 5, 2),
    _Detail(4, 3, 1, 3, 2),
    _Detail(4, 3, 1, 3, 1),
    _Detail(3, 2, 0, 3, 1),
]


@dataclass(frozen=True)
class Subject:
    answer: Explanation
    pod: Pod
    alike: int = 0
    """How many more pods it stands for."""
    configured: bool = False
    node: str | None = None
    """The one to show in full."""


def screen(subject: Subject, width: int, height: int) -> list[str]:
    """With as much detail as fits above the prompt. One node in full is never cut."""
    if subject.node is not None:
        layout = Layout(width, None)
        return _joined(_headline(subject, layout), _in_full(subject.answer, subject.node, layout))
    for detail in _DETAILS:
        lines = _overview(subject, Layout(width, detail.lines), detail)
        if len(lines) < height:
            break
    return lines


def _joined(*sections: Iterator[str]) -> list[str]:
    return [line for section in map(list, sections) if section for line in ("", *section)][1:]


def _overview(subject: Subject, layout: Layout, detail: _Detail) -> list[str]:
    answer = subject.answer
    return _joined(
        _headline(subject, layout),
        _own_node(answer, layout, detail),
        ranking(answer, layout, detail.ranks) if answer.node else iter(()),
        _causes(answer, layout, detail),
        _nearest(answer, layout, detail),
        _preemption(subject, layout),
        _fixes(answer, layout, detail),
    )


def _headline(subject: Subject, layout: Layout) -> Iterator[str]:
    answer, pod = subject.answer, subject.pod
    place, total = ranks(answer), nodes(len(answer.nodes))
    if answer.error:
        yield from Layout(layout.width, 12).text(f"{answer.pod} cannot be judged: {answer.message}")
    elif answer.bound_to and answer.nodes:
        now = "but would not fit there now" if answer.bound_to in answer.nodes else "but that node is gone"
        if answer.bound_to in place:
            now = f"which ranks {place[answer.bound_to]:,} of the {nodes(len(place))} that it fits"
        yield from layout.text(f"{answer.pod} is on {answer.bound_to}, {now}.")
        yield from layout.text("This is the cluster as it is now, not as it was when the pod was placed.")
    elif answer.node:
        tied = sum(rank == 1 for rank in place.values()) - 1
        tie = f", or to {'one' if tied == 1 else f'any of {tied:,}'} with the same score" if tied > 0 else ""
        yield from layout.text(f"{answer.pod} goes to {answer.node}{tie}. It fits {len(place):,} of {total}.")
    elif _SUMMARY.match(answer.message):
        none = f"none of {total}" if len(answer.nodes) > 1 else "no node"
        yield from layout.text(f"{answer.pod} fits {none}.")
    else:
        why = answer.message.partition(". For the next, ")[0]
        yield from layout.text(f"{answer.pod} stays pending: {why}.")
        if place and not answer.nearest:
            yield from layout.text(f"On its own it would fit {len(place):,} of {total}.")
    for note in _notes(subject, pod):
        yield from layout.text(note)


def _notes(subject: Subject, pod: Pod) -> Iterator[str]:
    answer, scheduler = subject.answer, pod.spec.scheduler_name
    if subject.alike and pod.controller:
        owner = f"{pod.controller.kind} {pod.controller.name}"
        yield f"It is one of {subject.alike + 1:,} such pods of {owner}. `simulate` places them together."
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


def _own_node(answer: Explanation, layout: Layout, detail: _Detail) -> Iterator[str]:
    if causes := answer.details.get(answer.bound_to or ""):
        yield from layout.text(f"Against {answer.bound_to}:")
        yield from layout.rows([(text,) for text in _texts(causes, detail.causes // 2)])


def _causes(answer: Explanation, layout: Layout, detail: _Detail) -> Iterator[str]:
    if not answer.causes:
        return
    shown = answer.causes[: detail.causes]
    rows = [(f"{len(each.nodes):,}", f"{each.alone:,}", each.text) for each in shown]
    extras = ["", *(f"({some(each.nodes, 2)})" for each in shown)]
    yield f"{'Why not' if answer.nearest else 'Why not the others'} (ALONE: nodes with no other cause)"
    yield from layout.rows([("NODES", "ALONE", "CAUSE"), *rows], right=2, extras=extras)
    if rest := len(answer.causes) - len(shown):
        yield f"  and {rest:,} more; -o json has all"


def _nearest(answer: Explanation, layout: Layout, detail: _Detail) -> Iterator[str]:
    # With one node, the causes have said it all.
    names = answer.nearest[: detail.nearest] if len(answer.nodes) != 1 and not answer.bound_to else []
    rows = [
        ("" if number else name, text)
        for name in names
        for number, text in enumerate(_texts(answer.details[name], detail.causes // 2))
    ]
    if rows:
        yield "Nearest misses (--node NAME shows any node in full)"
        yield from layout.rows(rows)


def _texts(causes: list[Cause], limit: int) -> list[str]:
    if len(causes) <= limit + 1:
        return [each.text for each in causes]
    return [*(each.text for each in causes[:limit]), f"and {len(causes) - limit} more"]


def _preemption(subject: Subject, layout: Layout) -> Iterator[str]:
    answer, pod = subject.answer, subject.pod
    _, asked, outcome = answer.message.rpartition(" preemption: ")
    if answer.bound_to or answer.error:
        return
    if answer.nominated_node:
        how = (
            f"by evicting {some(answer.victims, 4)}" if answer.victims else "once terminating pods have left"
        )
        yield from layout.text(f"Preemption makes room on {answer.nominated_node}, {how}.")
    elif asked and "terminating pod on the nominated node" in outcome:
        where = pod.status.nominated_node_name or "its nominated node"
        yield from layout.text(f"Preemption is under way: it waits for its victims to leave {where}.")
    elif asked and not _SUMMARY.match(outcome):
        yield from layout.text(f"Preemption does not help: {outcome}")
    elif asked:
        counts = [int(each) for each in re.findall(r"(?:: |, )(\d+) (?!Preemption is not helpful)", outcome)]
        lacking = sum(map(int, _NO_VICTIMS.findall(outcome)))
        why = "each node has a cause that evicting cannot cure"
        if counts:
            why = f"evicting every pod with a priority below {pod.priority} is not enough"
        if counts == [lacking]:
            why = f"no pod in its way has a priority below {pod.priority}"
        yield from layout.text(f"Preemption does not help: {why}.")
    elif _SUMMARY.match(answer.message) and (remark := answer.message.partition(". ")[2]):
        yield from layout.text(f"PostFilter: {remark}")


def _fixes(answer: Explanation, layout: Layout, detail: _Detail) -> Iterator[str]:
    if not answer.fixes:
        if answer.nearest and not answer.bound_to and not answer.nominated_node:
            yield from layout.text("No fix was found in changing the pod or a node, or in removing one pod.")
        return
    single = len(answer.fixes[0].changes) == 1
    yield (
        "Any one of these makes it fit"
        if single
        else "No single change was found. Together, these make it fit"
    )
    for number, fix in enumerate(answer.fixes[: detail.fixes if single else max(1, detail.nearest - 1)]):
        where = f"fits {fix.node}" if fix.fits == 1 else f"fits {nodes(fix.fits)}, goes to {fix.node}"
        if single:
            obvious = fix.fits == 1 and fix.node in fix.changes[0].replace(",", " ").split()
            yield from layout.rows([("-", fix.changes[0] + f": {where}" * (not obvious))], gap=" ")
        else:
            yield from ["Or these"] if number else []
            yield from layout.rows(
                [*(("-", each) for each in fix.changes), (" ", f"Then it {where}.")], gap=" "
            )


def _in_full(answer: Explanation, name: str, layout: Layout) -> Iterator[str]:
    if causes := answer.details.get(name):
        yield from layout.text(f"Against {name}:")
        yield from layout.rows([(each.plugin, each.text) for each in causes])
    elif name in (place := ranks(answer)):
        yield from layout.text(f"{name} fits, and ranks {place[name]:,} of {len(place):,}.")
        yield from scores_of(answer, name, layout)
