"""Many pending workloads on one screen, a row for each."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubesched.cli._output import counted, some
from kubesched.cli.explain._formatter import Formatter
from kubesched.cli.explain._summary import SUMMARY, age
from kubesched.explanation._explanation import Cause, Explanation
from kubesched.simulation._lookup import split_name
from kubesched.snapshot._explain import Findings, Group
from kubesched.snapshot._shortfalls import Shortfall

# What an admission error says before it comes to the point.
_PREAMBLE = re.compile(r'(?<=^FailedCreate: ).*?" is forbidden: ')


@dataclass(frozen=True)
class Row:
    pending: int
    missing: int
    since: str | None
    namespace: str
    name: str
    argument: str
    """What `explain` takes to show it in full."""
    cause: str
    fix: str = ""


def rows_of(findings: Findings) -> list[Row]:
    """The largest first. A workload's pending pods and those that it lacks share a row."""
    lacking, rows = {each.workload: each for each in findings.shortfalls}, []
    for group in findings.groups:
        row = _pending_row(group, partial=bool(findings.hidden))
        if shortfall := lacking.pop(group.workload or "", None):
            other = _lacking_row(shortfall)
            if shortfall.code != "ordered-start" and other.missing > row.pending:
                row = replace(other, pending=row.pending)
            else:
                row = replace(row, missing=other.missing)
        rows.append(row)
    rows += map(_lacking_row, lacking.values())
    return sorted(rows, key=lambda row: -row.pending - row.missing)


def overview(findings: Findings, rows: Sequence[Row], width: int, height: int) -> list[str]:
    """Cells wrap if there is room. If not they are cut, and at last the smallest workloads are left out."""
    formatter = Formatter(width, 2)
    head = [*(line for each in _headline(findings, rows) for line in formatter.text(each)), ""]
    command = f"kubesched explain {shlex.quote(rows[0].argument)} -n {shlex.quote(rows[0].namespace)}"
    foot = ["", *formatter.text(f"To see one in full: {command}")]
    room = max(height - len(head) - len(foot) - 2, 4)
    shown = rows if len(rows) < room else rows[: room - 2]
    for lines in (3, 2, 1):
        table = _table(shown, Formatter(width, lines), several=len({row.namespace for row in rows}) > 1)
        if len(table) <= room:
            break
    if rest := rows[len(shown) :]:
        pods = counted(sum(row.pending + row.missing for row in rest), "pod")
        table.append(f"  and {len(rest):,} more, with {pods}; try -n, -l or -o json")
    return [*head, *table, *foot]


def _headline(findings: Findings, rows: Sequence[Row]) -> Iterator[str]:
    untried = [pod for each in findings.groups for pod in each.untried]
    if untried:
        names = some(sorted({pod.spec.scheduler_name for pod in untried}))
        yield f"No scheduler has taken {counted(len(untried), 'pod')}. Check that {names} runs, and leads."
    pending, missing = sum(row.pending for row in rows), sum(row.missing for row in rows)
    parts = [f"{counted(pending, 'pod')} pending"] if pending else []
    parts += [f"{counted(missing, 'pod')} not created"] if missing else []
    yield f"{' and '.join(parts)}, in {counted(len(rows), 'workload')}."


def _table(rows: Sequence[Row], formatter: Formatter, *, several: bool) -> list[str]:
    cells = [("PODS", "AGE", "NAMESPACE", "WORKLOAD", "MAIN CAUSE", "BEST FIX")]
    cells += [
        (
            f"{row.pending + row.missing:,}",
            age(row.since) or "-",
            row.namespace,
            row.name,
            row.cause,
            row.fix or "-",
        )
        for row in rows
    ]
    return formatter.two_texts([each if several else (*each[:2], *each[3:]) for each in cells], right=(0, 1))


def _pending_row(group: Group, *, partial: bool) -> Row:
    pod, others = group.pods[0], len(group.pods) - 1
    name = _short(group.workload) if group.workload else pod.name + f" (+{others:,})" * bool(others)
    since = min(each.metadata.creation_timestamp or "~" for each in group.pods) if group.exist else None
    cause, fix = _verdict(group, group.answer, partial) if group.answer else ("", "")
    argument = name if group.workload and split_name(name)[0] else pod.name
    return Row(len(group.pods), 0, since, pod.namespace, name, argument, cause, fix)


def _lacking_row(shortfall: Shortfall) -> Row:
    namespace, name = shortfall.workload.partition(" ")[2].partition("/")[0], _short(shortfall.workload)
    cause = _PREAMBLE.sub("", shortfall.message)
    return Row(0, shortfall.missing, shortfall.since, namespace, name, name, cause, shortfall.advice)


def _short(workload: str) -> str:
    """`Deployment shop/web` as kubectl spells it."""
    kind, _, key = workload.partition(" ")
    return f"{kind.lower()}/{key.partition('/')[2]}"


def _verdict(group: Group, answer: Explanation, partial: bool) -> tuple[str, str]:
    """The main cause, and the best fix."""
    fix = ", and ".join(answer.fixes[0].changes) if answer.fixes else ""
    if answer.untried and (answer.node or not answer.causes):
        return "no scheduler has taken it", f"run {group.pods[0].spec.scheduler_name}"
    if answer.node and not group.obstacle:
        if len(group.pods) > 1:
            return f"one of them fits {answer.node}{' now' * group.exist}", "`simulate` tries them all"
        return f"none{' now' * group.exist}: it fits {answer.node}", ""
    if answer.nominated_node:
        fix = f"wait: preemption makes room on {answer.nominated_node}"
    by_node = SUMMARY.match(answer.message) or partial
    cause = _main_cause(answer).text if answer.causes and by_node else answer.message
    return cause.partition(". For the next, ")[0], fix


def _main_cause(answer: Explanation) -> Cause:
    """That of the nearest miss. The commonest often only rules out nodes that are for something else."""
    near = [each for each in answer.causes if answer.nearest and answer.nearest[0] in each.nodes]
    return (near or answer.causes)[0]
