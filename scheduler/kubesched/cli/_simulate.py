"""`kubesched simulate`."""

import argparse
from collections.abc import Iterator

from kubesched.cli._offline import add_offline_command, read_input
from kubesched.cli._options import Commands
from kubesched.cli._output import print_json, printable, table
from kubesched.simulation._simulate import Report, simulate


def add_command(commands: Commands) -> None:
    parser = add_offline_command(commands, "simulate", "schedule pods on an in-memory copy of a cluster")
    parser.set_defaults(command=_simulate)


async def _simulate(options: argparse.Namespace) -> int:
    async with read_input(options) as given, given.sandbox() as box:
        report = await simulate(box)
    if options.output == "json":
        print_json(report)
    else:
        print("\n".join(_report(report)))
    return 0 if all(placement.node for placement in report.pods) else 1


def _report(report: Report) -> Iterator[str]:
    if report.pods:
        yield from table(
            [("POD", "NODE"), *((each.pod, each.node or f"pending: {each.message}") for each in report.pods)]
        )
    if report.victims:
        yield printable(f"Preempted: {', '.join(report.victims)}")
    yield f"{sum(bool(each.node) for each in report.pods)} of {len(report.pods)} pods placed."
