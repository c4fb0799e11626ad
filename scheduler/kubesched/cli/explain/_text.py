"""An explanation on one screen."""

import shlex
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from kubesched.cli._output import counted, some
from kubesched.cli.explain._formatter import Formatter
from kubesched.cli.explain._ranking import ranking, ranks, scores_of
from kubesched.cli.explain._summary import Subject, age, headline, preemption, untried_text
from kubesched.explanation._explanation import Cause, Explanation


class _Detail(NamedTuple):
    """A level of detail: the most entries to show in each section."""

    causes: int
    fixes: int
    nearest: int
    ranks: int
    lines: int
    """The most lines that one entry may take."""


_DETAILS = [
    _Detail(16, 12, 3, 10, 4),
    _Detail(10, 6, 3, 8, 3),
    _Detail(8, 5, 2, 5, 2),
    _Detail(6, 4, 1, 5, 2),
    _Detail(4, 3, 1, 3, 2),
    _Detail(4, 3, 1, 3, 1),
    _Detail(3, 2, 0, 3, 1),
]


def screen(subject: Subject, width: int, height: int) -> list[str]:
    """Use the highest level of detail that fits the terminal. Output for `--node` is never truncated."""
    if subject.node is not None:
        formatter = Formatter(width, None)
        return _joined(headline(subject, formatter), _in_full(subject.answer, subject.node, formatter))
    for detail in _DETAILS:
        lines = _overview(subject, Formatter(width, detail.lines), detail)
        if len(lines) < height:
            break
    return lines


def reported_screen(subject: Subject, width: int) -> list[str]:
    """For someone who may not read the whole cluster."""
    return list(_reported(subject, Formatter(width, 6)))


def _reported(subject: Subject, formatter: Formatter) -> Iterator[str]:
    answer, pod = subject.answer, subject.pod
    if answer.bound_to:
        yield from formatter.text(f"{answer.pod} is on {answer.bound_to}.")
        return
    if answer.untried:
        yield from untried_text(subject, formatter)
    else:
        waited = age(pod.metadata.creation_timestamp)
        said = f" Its scheduler says: {answer.message}" * bool(answer.message)
        yield from formatter.text(f"{answer.pod} has been pending{f' for {waited}' * bool(waited)}.{said}")
    if subject.alike:
        yield from formatter.text(
            f"It is one of {subject.alike + 1:,} pending pods of {answer.workload or 'its kind'}."
        )
    if answer.nominated_node:
        yield from formatter.text(f"Preemption is making room for it on {answer.nominated_node}.")
    if requests := [f"{name} {_quantity(name, value)}" for name, value in pod.requests.items() if value]:
        yield from formatter.text(f"It requests {some(requests, 6)}.")
    if own := [each for each in answer.causes if each.text not in answer.message][: _DETAILS[1].causes]:
        yield from ("", "What you may read shows")
        rows = [("-", each.text + f" ({some(each.nodes, 2)})" * bool(each.nodes)) for each in own]
        yield from formatter.rows(rows, gap=1)


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:g}"
    units = (("Gi", 1 << 30), ("Mi", 1 << 20))
    return next((f"{amount // size}{unit}" for unit, size in units if not amount % size), f"{amount:,}")


def _joined(*sections: Iterator[str]) -> list[str]:
    return [line for section in map(list, sections) if section for line in ("", *section)][1:]


def _overview(subject: Subject, formatter: Formatter, detail: _Detail) -> list[str]:
    answer = subject.answer
    return _joined(
        headline(subject, formatter),
        _own_node(answer, formatter, detail),
        ranking(answer, formatter, detail.ranks) if answer.node else iter(()),
        _causes(answer, formatter, detail),
        _nearest(answer, formatter, detail),
        preemption(subject, formatter),
        chain(_fixes(answer, formatter, detail), _moves(answer, formatter)),
    )


def _own_node(answer: Explanation, formatter: Formatter, detail: _Detail) -> Iterator[str]:
    if causes := answer.details.get(answer.bound_to or ""):
        yield from formatter.text(f"Against {answer.bound_to}:")
        yield from formatter.rows([(text,) for text in _texts(causes, detail.causes // 2)])


def _causes(answer: Explanation, formatter: Formatter, detail: _Detail) -> Iterator[str]:
    if not answer.causes:
        return
    shown = answer.causes[: detail.causes]
    rows = [(f"{len(each.nodes):,}", f"{each.alone:,}", each.text) for each in shown]
    extras = ["", *(f"({some(each.nodes, 2)})" for each in shown)]
    yield f"{'Why not' if answer.nearest else 'Why not the others'} (ALONE: nodes with no other cause)"
    yield from formatter.rows([("NODES", "ALONE", "CAUSE"), *rows], right=(0, 1), extras=extras)
    if rest := len(answer.causes) - len(shown):
        yield f"  and {rest:,} more; -o json has all"


def _nearest(answer: Explanation, formatter: Formatter, detail: _Detail) -> Iterator[str]:
    # With a single node, this section would repeat the causes.
    names = answer.nearest[: detail.nearest] if len(answer.nodes) != 1 and not answer.bound_to else []
    rows = [
        ("" if number else name, text)
        for name in names
        for number, text in enumerate(_texts(answer.details[name], detail.causes // 2))
    ]
    if rows:
        yield "Nearest misses (--node NAME shows any node in full)"
        yield from formatter.rows(rows)


def _texts(causes: list[Cause], limit: int) -> list[str]:
    if len(causes) <= limit + 1:
        return [each.text for each in causes]
    return [*(each.text for each in causes[:limit]), f"and {len(causes) - limit} more"]


def _fixes(answer: Explanation, formatter: Formatter, detail: _Detail) -> Iterator[str]:
    if not answer.fixes:
        if answer.nearest and not answer.bound_to and not answer.nominated_node:
            yield from formatter.text(
                "No fix was found in changing the pod or a node, or in removing one pod."
            )
        return
    single = len(answer.fixes[0].changes) == 1
    yield (
        "Any one of these makes it fit"
        if single
        else "No single change was found. Together, these make it fit"
    )
    for number, fix in enumerate(answer.fixes[: detail.fixes if single else max(1, detail.nearest - 1)]):
        where = (
            f"fits {fix.node}" if fix.fits == 1 else f"fits {counted(fix.fits, 'node')}, goes to {fix.node}"
        )
        if single:
            obvious = fix.fits == 1 and fix.node in fix.changes[0].replace(",", " ").split()
            yield from formatter.rows([("-", fix.changes[0] + f": {where}" * (not obvious))], gap=1)
        else:
            yield from ["Or these"] if number else []
            yield from formatter.rows(
                [*(("-", each) for each in fix.changes), (" ", f"Then it {where}.")], gap=1
            )


def _moves(answer: Explanation, formatter: Formatter) -> Iterator[str]:
    if answer.moves_may_help:
        yield from formatter.text(
            f"Moving other pods may help: kubesched plan room {shlex.quote(answer.pod)}"
        )


def _in_full(answer: Explanation, name: str, formatter: Formatter) -> Iterator[str]:
    if causes := answer.details.get(name):
        yield from formatter.text(f"Against {name}:")
        yield from formatter.rows([(each.plugin, each.text) for each in causes])
    elif name in (place := ranks(answer)):
        yield from formatter.text(f"{name} fits, and ranks {place[name]:,} of {len(place):,}.")
        yield from scores_of(answer, name, formatter)
