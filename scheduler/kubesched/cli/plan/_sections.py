"""What each plan says to people."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kubesched.cli._output import SEVERITY_HEADINGS, counted, some
from kubesched.cli.plan._layout import Block, Lines, Table, Verdict
from kubesched.planning._results import (
    Answer,
    DomainLoss,
    Fragmentation,
    GrowPlan,
    OutagePlan,
    PendingPod,
    RoomPlan,
    ShrinkPlan,
)

_CAUSES = {"volume": "tied to a volume", "room": "no room", "rules": "its rules"}
_FITS = {True: "yes", False: "no", None: "untried"}
_BOUND = "Lower bound: even with ideal packing,"
_BYTES = ("memory", "ephemeral-storage", "hugepages-")
_FOR_LACK_OF_ROOM = ("headroom", "no-room", "too-tight")


def sections(plan: Answer) -> Iterator[Block]:
    match plan:
        case ShrinkPlan():
            yield from _shrink(plan)
        case GrowPlan():
            yield from _grow(plan)
        case RoomPlan():
            yield from _room(plan)
        case OutagePlan():
            yield from _outage(plan)
    late = ["The time budget ran out. A larger --time-budget may give a better answer."] * plan.timed_out
    yield Lines("", [*plan.notes, *late])
    yield Verdict(plan.verdict, plan.ok)
    for severity, heading in SEVERITY_HEADINGS.items():
        own = (each for each in plan.problems if each.severity == severity)
        yield Lines(heading, [f"[{each.code}{', allowed' * each.allowed}] {each.text}" for each in own])


def _checked(plan: Answer) -> list[str]:
    return [f"Checked by simulate under {counted(len(plan.seeds), 'seed')}."] * bool(plan.seeds)


def _shrink(plan: ShrinkPlan) -> Iterator[Block]:
    kept = [each for each in plan.keep if each.code != "not-selected"]
    kept.sort(key=lambda each: each.code in _FOR_LACK_OF_ROOM)  # The others are what a reader can change.
    yield Table(
        "What keeps each node", ("NODE", "CAUSE", "WHY"), [(each.node, each.code, each.text) for each in kept]
    )
    yield Lines("To carry it out, in this order", plan.commands, commands=True)
    lines = [
        f"{counted(len(plan.keep), 'node')} would stay, and {counted(plan.evicted_pods, 'pod')} would move."
    ]
    if others := len(plan.keep) - len(kept):
        lines.append(f"Of those that stay, {others:,} {'is' if others == 1 else 'are'} outside --nodes.")
    if plan.cost is None or plan.saving is None:
        lines.append(f"{_BOUND} at least {counted(int(plan.lower_bound), 'node')} must stay.")
    else:
        lines.append(f"That saves {_money(plan.saving)}, and leaves a cost of {_money(plan.cost)}.")
        lines.append(f"{_BOUND} the cost is at least {_money(plan.lower_bound)}.")
    yield Lines("", [*lines, *_checked(plan)])


def _grow(plan: GrowPlan) -> Iterator[Block]:
    priced = plan.cost is not None
    rows = [
        (
            f"{count:,}",
            each.like,
            each.instance_type or "-",
            each.zone or "-",
            *[_money(each.price or 0)] * priced,
        )
        for each, count in Counter(plan.add).items()
    ]
    yield Table("Nodes to add", ("COUNT", "LIKE", "TYPE", "ZONE", *["PRICE"] * priced), rows, (0, 4))
    yield Table(
        "Pods that no such node would help", ("PODS", "OF", "CAUSE", "WHY"), _pending(plan.unhelped), (0,)
    )
    bound = f"{_BOUND} it takes at least {counted(int(plan.lower_bound), 'new node')}."
    if priced:
        bound = f"They cost {_money(plan.cost or 0)}. {_BOUND} at least {_money(plan.lower_bound)}."
    yield Lines("", [*[bound] * bool(plan.add), *_checked(plan)])


def _room(plan: RoomPlan) -> Iterator[Block]:
    yield _fragmentation(plan.fragmentation)
    yield Table(
        "Moves", ("POD", "FROM", "TO"), [(each.pod, each.from_node, each.to_node) for each in plan.moves]
    )
    yield Lines("What is in the way", plan.obstacles)
    yield Lines("To carry it out, in this order", plan.commands, commands=True)
    if plan.moves:
        wait = "Before an uncordon, wait until the evicted pods' successors have nodes."
        yield Lines(
            "", [wait, f"The room is then on {some(sorted({*plan.placed.values()}), 8)}.", *_checked(plan)]
        )


def _fragmentation(found: Fragmentation) -> Table:
    def amount(number: int) -> str:
        if found.resource == "cpu":
            return f"{number / 1000:,g}"
        return f"{number / 2**30:,.1f}Gi" if found.resource.startswith(_BYTES) else f"{number:,}"

    named = [("(all)", found.total), *((each.domain or "(none)", each) for each in found.domains)]
    return Table(
        f"Fragmentation of {found.resource}{f', by {found.label}' * bool(found.label)}",
        ("DOMAIN", "NODES", "WHOLLY FREE", "FREE", "MOST ON ONE NODE"),
        [
            (name, f"{it.nodes:,}", f"{it.free_nodes:,}", amount(it.free), amount(it.most_on_one_node))
            for name, it in named
        ],
        (1, 2, 3, 4),
    )


def _outage(plan: OutagePlan) -> Iterator[Block]:
    domains = sorted(
        plan.domains,
        key=lambda each: (each.fits is not False, not (each.narrowly or each.lost or each.preempted)),
    )
    yield Table(
        f"The loss of each {plan.label}",
        ("DOMAIN", "NODES", "FITS", "PENDING", "TIED TO VOLUMES", "SURVIVORS"),
        [
            (
                each.domain,
                f"{each.nodes:,}",
                "narrowly" if each.narrowly else _FITS[each.fits],
                f"{len(each.pending):,}",
                f"{sum(pod.cause == 'volume' for pod in each.pending):,}",
                _survivors(each),
            )
            for each in domains
        ],
        (1, 3, 4),
    )
    rows = [(each.domain, *row) for each in domains for row in _pending(each.pending)]
    yield Table("What stays pending", ("DOMAIN", "PODS", "OF", "CAUSE", "WHY"), rows, (1,))
    yield Lines(
        "Pods that nothing makes again",
        [f"{each.domain}: {some(each.lost)}" for each in domains if each.lost],
    )
    yield Lines(
        "Pods that are preempted",
        [f"{each.domain}: {some(each.preempted)}" for each in domains if each.preempted],
    )
    rows = [
        (each.domain, it.workload, f"{it.survivors:,} of {it.pods:,}", f"{it.recovered:,} of {it.pods:,}")
        for each in domains
        for it in each.workloads
    ]
    yield Table("Affected workloads", ("DOMAIN", "WORKLOAD", "SURVIVE", "AFTER RECOVERY"), rows, (2, 3))


def _survivors(loss: DomainLoss) -> str:
    return some(
        [f"{each.workload.rpartition('/')[2]} {each.survivors:,} of {each.pods:,}" for each in loss.workloads]
    )


def _pending(pods: Iterable[PendingPod]) -> list[Sequence[object]]:
    groups = defaultdict(list)
    for pod in pods:
        groups[pod.workload or pod.pod, pod.cause].append(pod)
    return [
        (f"{len(own):,}", own[0].pod if len(own) == 1 else name, _CAUSES[cause], own[0].message)
        for (name, cause), own in groups.items()
    ]


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 100 else f"{amount:.4f}".rstrip("0").rstrip(".")
