"""`kubesched explain`."""

import argparse
from collections import defaultdict
from collections.abc import Iterator

from kubesched.cli._offline import add_offline_command, read_input
from kubesched.cli._options import Commands
from kubesched.cli._output import print_json, printable, table
from kubesched.engine._explanation import Explanation, explain

_SHOWN_NODES = 10
_SHOWN_NAMES = 3


def add_command(commands: Commands) -> None:
    parser = add_offline_command(commands, "explain", "judge each pending pod, alone, on every node")
    parser.set_defaults(command=_explain)


async def _explain(options: argparse.Namespace) -> int:
    async with read_input(options) as given, given.sandbox() as box:
        answers = [await explain(box.engine, pod) for pod in box.pending]
    if options.output == "json":
        print_json({"pods": answers})
    else:
        print("\n\n".join("\n".join(_explanation(answer)) for answer in answers) or "No pod is pending.")
    return 0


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
