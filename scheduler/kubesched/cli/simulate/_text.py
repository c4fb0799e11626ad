"""A simulation's report for people. It fits a screen or two, however large the cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kubesched.cli._output import SEVERITY_HEADINGS, counted, printable, some, table
from kubesched.cli.simulate._timing_text import compared_waits, timing_measures, timing_paragraphs
from kubesched.simulation.scenarios._report import Copies, PodResult, Report, Usage

_ROWS = 20
_FEW_ROWS = 10
_ALWAYS_SHOWN = ("cpu", "memory", "pods")
_MORE_RESOURCES = 3
_NAMED_ZONES = _NAMED_PODS = 3
_NO_ZONE = "(none)"


def report_text(report: Report) -> Iterator[str]:
    resources = _resources(report)
    yield from _paragraphs(
        _pod_results(report),
        _removals(report),
        # At the end of a timed run, most nodes are empty again.
        *(
            timing_paragraphs(report.timing)
            if report.timing
            else (_zones(report, resources), _nodes(report, resources))
        ),
        _pending(report),
        [*_remarks(report), *_copies(report.copies), _summary(report)],
        *_verdict(report),
    )


def comparison_text(names: Sequence[str], reports: Sequence[Report]) -> Iterator[str]:
    measures = [_measures(report) for report in reports]
    figures = [(name, *(each.get(name, "-") for each in measures)) for name in measures[0]]
    first, second = ({each.pod: each.node for each in report.pods} for report in reports)
    moved = [pod for pod in first | second if first.get(pod, "") != second.get(pod, "")]
    # Pods that fit under only one configuration come first.
    moved.sort(key=lambda pod: bool(first.get(pod)) == bool(second.get(pod)))
    rows = [(pod, *(side.get(pod, "-") or "pending" for side in (first, second))) for pod in moved]
    notes = dict.fromkeys(note for report in reports for note in _remarks(report))
    yield from _paragraphs(
        table([("", *names), *figures]),
        *compared_waits(names, [each.timing for each in reports if each.timing]),
        _limited(("POD", *names), rows, _FEW_ROWS),
        *(_pending(report, f" under {name}") for name, report in zip(names, reports, strict=True)),
        [*notes, f"{len(moved):,} of {counted(len(first | second), 'pod')} fare differently."],
        *(
            part
            for name, report in zip(names, reports, strict=True)
            for part in _verdict(report, f" under {name}")
        ),
    )


def _measures(report: Report) -> dict[str, str]:
    placed = [each.node for each in report.pods if each.node]
    used = [node for node in report.nodes if node.requested]
    measures = {
        "Pods placed": f"{len(placed):,}",
        "Pods pending": f"{len(report.pods) - len(placed):,}",
        "Pods preempted": f"{len(report.victims):,}",
        "Nodes given pods": f"{len(set(placed)):,}",
    }
    if report.timing:
        measures |= timing_measures(report.timing)
    else:
        measures["Empty nodes"] = f"{len(report.nodes) - len(used):,}"
    for resource in () if report.timing else ("cpu", "memory"):
        shares = [node.share(resource) for node in report.nodes if not node.cordoned] or [0]
        measures[f"Nodes' {resource} requested"] = f"{min(shares):.0%} to {max(shares):.0%}"
    if copies := report.copies:
        measures["More copies that fit"] = f"{'at least ' * (copies.message is None)}{copies.count:,}"
    return measures


def _pod_results(report: Report) -> Iterator[str]:
    successors = {each.successor for each in report.removed}  # Listed with the evictions instead.
    if len(placed := [each for each in report.pods if each.node and each.pod not in successors]) <= _ROWS:
        return _limited(("POD", "NODE"), [(each.pod, each.node) for each in placed], _ROWS)
    zone_of, groups = {node.name: node.zone for node in report.nodes}, defaultdict(list)
    for each in report.pods:
        groups[each.workload or f"Pods in {each.pod.partition('/')[0]}"].append(each.node)
    rows = []
    for name, nodes in sorted(groups.items(), key=lambda group: (all(group[1]), -len(group[1]))):
        taken = [node for node in nodes if node]
        zones = Counter(zone_of.get(node) or _NO_ZONE for node in taken)
        rows.append((name, f"{len(taken):,} of {len(nodes):,}", f"{len(set(taken)):,}", _spread(zones)))
    return _limited(("WORKLOAD", "PLACED", "NODES", "BY ZONE"), rows, _FEW_ROWS)


def _spread(zones: Counter[str]) -> str:
    if len(zones) <= _NAMED_ZONES:
        return ", ".join(f"{zone}: {number:,}" for zone, number in sorted(zones.items()))
    extremes = dict.fromkeys(f"{extreme(zones.values()):,}" for extreme in (min, max))
    return f"{' to '.join(extremes)} in each of {len(zones):,}"


def _removals(report: Report) -> Iterator[str]:
    nodes = {each.pod: each.node or "pending" for each in report.pods}
    rows = [
        (
            each.pod,
            each.node or "-",
            f"preempted by {each.preemptor}" if each.preemptor else each.cause,
            nodes.get(each.successor or "", "-"),
        )
        for each in sorted(report.removed, key=lambda each: each.cause != "preempted")
        if each.cause in ("preempted", "drained")
    ]
    return _limited(("EVICTED", "FROM", "WHY", "TO"), rows, _ROWS)


def _pending(report: Report, under: str = "") -> Iterator[str]:
    """The pods that do not count. The others are among the problems."""
    groups: defaultdict[str, list[PodResult]] = defaultdict(list)
    for each in report.pods:
        if each.already_pending and not each.node:
            groups[each.message].append(each)
    ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
    for message, pods in ordered[:_FEW_ROWS]:
        firsts = {each.workload or each.pod: each.pod for each in reversed(pods)}  # One of each workload.
        lead = sorted(firsts.values())[:_NAMED_PODS]
        names = some([*dict.fromkeys((*lead, *(each.pod for each in pods)))], len(lead))
        yield f"Pending{under}, as it was before: {names}"
        for part in message.replace(" preemption: ", "\0preemption: ", 1).split("\0", 1):
            yield f"  {part}"
    if rest := sum(len(pods) for _, pods in ordered[_FEW_ROWS:]):
        yield f"Pending{under} for other reasons: {counted(rest, 'pod')}"


def _remarks(report: Report) -> list[str]:
    texts = {each.text for each in report.problems}
    return [note for note in report.notes if note not in texts]


def _verdict(report: Report, under: str = "") -> Iterator[list[str]]:
    """Its paragraphs. Every code is shown, however many problems there are."""
    yield [f"Verdict{under}: {report.verdict}"]
    for severity, heading in SEVERITY_HEADINGS.items():
        lines, seen = [], Counter[str]()
        own = (each for each in report.problems if each.severity == severity)
        for problem in sorted(own, key=lambda each: each.allowed):
            seen[problem.code] += 1
            if seen[problem.code] <= _ROWS:
                lines.append(f"  [{problem.code}{', allowed' * problem.allowed}] {problem.text}")
        lines += [
            f"  [{code}] and {n - _ROWS:,} more; -o json has all" for code, n in seen.items() if n > _ROWS
        ]
        yield [heading, *lines] if lines else []


def _resources(report: Report) -> list[str]:
    others = {name for zone in report.zones for name, amount in zone.requested.items() if amount}
    fullest = sorted(
        others - {*_ALWAYS_SHOWN}, key=lambda name: (-max(zone.share(name) for zone in report.zones), name)
    )
    return [*_ALWAYS_SHOWN, *fullest[:_MORE_RESOURCES]]


def _zones(report: Report, resources: Sequence[str]) -> Iterator[str]:
    rows = [(zone.name or _NO_ZONE, f"{zone.nodes:,}", *_usage(zone, resources)) for zone in report.zones]
    return _limited(("ZONE", "NODES", *map(str.upper, resources)), rows, _ROWS)


def _nodes(report: Report, resources: Sequence[str]) -> Iterator[str]:
    new = Counter(each.node for each in report.pods)
    nodes, heading = report.nodes, "NODE"
    if len(nodes) > _ROWS:
        nodes, heading = sorted(nodes, key=lambda node: -max(map(node.share, resources))), "FULLEST NODES"
    rows = [
        (node.name + " (cordoned)" * node.cordoned, new[node.name], *_usage(node, resources))
        for node in nodes
    ]
    return _limited(
        (heading, "NEW PODS", *map(str.upper, resources)), rows, _ROWS if heading == "NODE" else 5
    )


def _usage(usage: Usage, resources: Sequence[str]) -> Iterator[str]:
    for name in resources:
        used, total = (_amount(name, each.get(name, 0)) for each in (usage.requested, usage.allocatable))
        yield f"{usage.share(name):4.0%} {used}/{total}" if usage.allocatable.get(name) else "   -"


def _amount(resource: str, amount: int) -> str:
    number, unit = float(amount), ""
    if resource == "cpu":
        number /= 1000
    elif resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for larger in ("Ki", "Mi", "Gi", "Ti", "Pi"):
            if number >= 1024:
                number, unit = number / 1024, larger
    return f"{number:,.0f}{unit}" if number >= 100 else f"{number:.3g}{unit}"


def _copies(copies: Copies | None) -> Iterator[str]:
    if copies and copies.message is None:
        yield f"Room for more copies of {copies.of}: at least {copies.count:,}, which is --max-copies."
    elif copies:
        yield f"Room for more copies of {copies.of}: {copies.count:,}. What stops the next:"
        yield f"  {copies.message}"


def _summary(report: Report) -> str:
    placed = sum(bool(each.node) for each in report.pods)
    causes = Counter(each.cause for each in report.removed)
    removed = "".join(f", {number:,} {cause}" for cause, number in sorted(causes.items()))
    return (
        f"{placed:,} of {counted(len(report.pods), 'pod')} placed" if report.pods else "No pod to place"
    ) + f"{removed}."


def _limited(heading: Sequence[str], rows: Sequence[Sequence[object]], limit: int) -> Iterator[str]:
    if rows:
        yield from table([heading, *rows[:limit]])
    if len(rows) > limit:
        yield f"and {len(rows) - limit:,} more"


def _paragraphs(*paragraphs: Iterable[str]) -> Iterator[str]:
    """Separate those that are not empty by blank lines. All of the report's text is escaped here."""
    for position, lines in enumerate(filter(None, map(list, paragraphs))):
        yield from map(printable, [""] * bool(position) + lines)
