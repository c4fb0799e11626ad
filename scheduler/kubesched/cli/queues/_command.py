"""`kubesched queues`: the tree of queues, with each one's use and share."""

import argparse
import sys
from collections.abc import Mapping, Sequence

from kubesched.cli._offline import print_data, print_text, read_input
from kubesched.cli._output import printable, table
from kubesched.config._errors import InputError
from kubesched.explanation._queues import describe_queues
from kubesched.framework._queue_info import QueueInfo
from kubesched.runtime._hook import AttemptError

_LIMITS = ("deserved", "guarantee", "capability")


async def run(options: argparse.Namespace) -> int:
    if not options.config:
        options.preset = options.preset or "batch"
    async with read_input(options) as given, given.sandbox() as box:
        try:
            queues = await describe_queues(box.engine.decider)
        except AttemptError as error:
            raise InputError(str(error)) from None
    if queues is None:
        raise InputError("the configuration enables no plugin that keeps queues, such as FairQueues")
    for note in box.notes:
        print(printable(f"kubesched: {note}"), file=sys.stderr)
    if options.output != "table":
        print_data(given, options.output, {"queues": queues})
    else:
        print_text(given, "\n".join(_lines(queues)))
    return 0


def _lines(queues: Sequence[QueueInfo]) -> list[str]:
    """A row for each resource that a queue is entitled to, or names."""
    rows: list[Sequence[object]] = [
        (
            "QUEUE",
            "WEIGHT",
            "PRIORITY",
            "SHARE",
            "WAITING",
            "RESOURCE",
            "USED",
            "ENTITLED",
            *map(str.upper, _LIMITS),
        )
    ]
    depths: dict[str, int] = {}
    for queue in queues:
        depth = depths[queue.name] = depths.get(queue.parent, -1) + 1
        head: Sequence[object] = (
            "  " * depth + queue.name,
            queue.weight,
            queue.priority,
            f"{queue.share:.2f}",
            queue.waiting,
        )
        limits: list[Mapping[str, float]] = [getattr(queue, each) for each in _LIMITS]
        for resource in sorted({name for each in (queue.entitled, *limits) for name in each}) or ["-"]:
            amounts = [_amount(resource, each.get(resource, 0)) for each in (queue.allocated, queue.entitled)]
            amounts += [_amount(resource, each[resource]) if resource in each else "-" for each in limits]
            rows.append((*head, resource, *amounts))
            head = ("",) * len(head)
    problems = [printable(f"{each.name} takes no work: {each.problem}") for each in queues if each.problem]
    return [*table(rows, right=(1, 2, 3, 4, 6, 7, 8, 9, 10)), *([""] if problems else []), *problems]


def _amount(resource: str, amount: float) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{amount / (1 << 30):,.1f}".removesuffix(".0") + "Gi"
    return f"{amount / 1000 if resource == 'cpu' else amount:,.2f}".rstrip("0").removesuffix(".")
