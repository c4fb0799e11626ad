"""`kubesched explain` and `kubesched simulate`."""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import msgspec

from kubesched.cli._logging import configure_logging
from kubesched.cli._options import Commands, add_engine_options, configuration, gates, plugins
from kubesched.cli._output import printable, table
from kubesched.engine._explanation import Explanation, explain
from kubesched.simulation._manifests import read_manifests
from kubesched.simulation._sandbox import Sandbox, sandbox
from kubesched.simulation._simulate import Report, simulate

_SHOWN_NODES = 10
_SHOWN_NAMES = 3


def add_commands(commands: Commands) -> None:
    for name, command, summary in (
        ("explain", _explain, "judge each pending pod in manifests, alone, on every node"),
        ("simulate", _simulate, "schedule the pending pods in manifests on an in-memory cluster"),
    ):
        parser = commands.add_parser(
            name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False
        )
        parser.add_argument(
            "-f", "--filename", type=Path, nargs="+", action="extend", required=True, metavar="FILE",
            dest="files", help="nodes, pods and whatever else scheduling reads, as YAML or JSON",
        )  # fmt: skip
        add_engine_options(parser)
        parser.add_argument("-o", "--output", choices=("table", "json"), default="table")
        parser.add_argument("--seed", type=int, help="break ties the same way every time")
        parser.set_defaults(command=command)


def _sandbox(options: argparse.Namespace) -> AbstractAsyncContextManager[Sandbox]:
    configure_logging(logging.WARNING)
    given, own = gates(options), plugins(options)
    config = configuration(options, given, own)
    return sandbox(read_manifests(options.files), config, plugins=own, gates=given, seed=options.seed)


async def _explain(options: argparse.Namespace) -> int:
    async with _sandbox(options) as box:
        answers = [await explain(box.engine, pod) for pod in box.pending]
    if options.output == "json":
        _print_json({"pods": answers})
    else:
        print("\n\n".join("\n".join(_explanation(answer)) for answer in answers) or "No pod is pending.")
    return 0


async def _simulate(options: argparse.Namespace) -> int:
    async with _sandbox(options) as box:
        report = await simulate(box)
    if options.output == "json":
        _print_json(report)
    else:
        print("\n".join(_report(report)))
    return 0 if all(placement.node for placement in report.pods) else 1


def _print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value), indent=1).decode())


def _explanation(answer: Explanation) -> Iterator[str]:
    yield printable(
        f"{answer.pod}: goes to {answer.node}" if answer.node else f"{answer.pod}: pending: {answer.message}"
    )
    if answer.nominated_node:
        victims = f", after preempting {', '.join(answer.victims)}" if answer.victims else ""
        yield printable(f"  It would fit on {answer.nominated_node}{victims}.")

    feasible = [(name, verdict) for name, verdict in answer.nodes.items() if verdict.feasible]
    if len(feasible) > 1:
        feasible.sort(key=lambda each: (each[0] != answer.node, -(each[1].score or 0)))
        scores = [(name, verdict.score, verdict.scores or {}) for name, verdict in feasible[:_SHOWN_NODES]]
        plugins = [plugin for plugin in scores[0][2] if any(own[plugin] for _, _, own in scores)]
        rows = [(name, total, *(own[plugin] for plugin in plugins)) for name, total, own in scores]
        yield from table([("NODE", "SCORE", *plugins), *rows], "  ")
        if len(feasible) > _SHOWN_NODES:
            yield f"  and {len(feasible) - _SHOWN_NODES} more that fit"

    groups = defaultdict(list)
    for name, verdict in answer.nodes.items():
        if not verdict.feasible:
            groups[verdict.plugin, ", ".join(verdict.reasons or ())].append(name)
    if groups:
        rejected = [
            (_some(names), *why) for why, names in sorted(groups.items(), key=lambda each: -len(each[1]))
        ]
        yield from table([("REJECTED", "BY", "REASON"), *rejected], "  ")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more


def _report(report: Report) -> Iterator[str]:
    if report.pods:
        yield from table(
            [("POD", "NODE"), *((each.pod, each.node or f"pending: {each.message}") for each in report.pods)]
        )
    if report.victims:
        yield printable(f"Preempted: {', '.join(report.victims)}")
    yield f"{sum(bool(each.node) for each in report.pods)} of {len(report.pods)} pods placed."
