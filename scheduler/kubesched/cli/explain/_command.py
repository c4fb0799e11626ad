"""`kubesched explain`: its arguments, and the choice of pods to explain."""

import argparse
import shutil
import sys
from collections.abc import Hashable
from pathlib import Path

from msgspec.structs import replace

from kubesched.cli._offline import Input, add_offline_command, read_input, release_options
from kubesched.cli._options import Commands
from kubesched.cli._output import printable
from kubesched.cli.explain._summary import Subject
from kubesched.cli.explain._text import screen
from kubesched.config._errors import InputError, suggestion
from kubesched.explanation._explanation import explain
from kubesched.objects import Pod
from kubesched.simulation._lookup import find_pods
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._kubelet import unbound_volume

_SCREEN = (110, 40)  # When the output is not a terminal.


def add_command(commands: Commands) -> None:
    parser = add_offline_command(commands, "explain", "say why a pod is pending, or where it goes and why")
    parser.add_argument(
        "pod", nargs="?", metavar="POD",
        help="NAME, NAMESPACE/NAME, or a workload such as deployment/NAME; default: the pending pods",
    )  # fmt: skip
    parser.add_argument("--node", metavar="NAME", help="show this node in full")
    parser.set_defaults(command=_explain, seed=0)  # A fixed seed makes answers repeatable.


async def _explain(options: argparse.Namespace) -> int:
    if options.pod is None and len(options.files) > 1 and _is_no_path(options.files[-1]):
        options.pod = options.files.pop()  # argparse gave POD to -f, which takes several paths.
    in_full = [] if options.node is None else [options.node]
    async with read_input(options) as given, given.sandbox(release_options(options)) as box:
        if in_full and not box.engine.cache.node(options.node):
            names = [entry.name for entry in box.engine.cache.node_table.entries]
            raise InputError(f"there is no node {options.node}{suggestion(options.node, names)}")
        if options.pod is None:
            groups = _pending(box, given, each_alone=options.output == "json")
            if options.namespace and not options.files:
                groups = [pods for pods in groups if pods[0].namespace == options.namespace]
        else:
            groups = [[_named(box, options.pod, given.namespace)]]
        answers = [await explain(box.engine.decider, pods[0], in_full) for pods in groups]
        obstacles = [unbound_volume(box, pods[0]) for pods in groups]
    for answer, obstacle in zip(answers, obstacles, strict=True):
        answer.message = obstacle or answer.message
    # A misspelt field has had its warning.
    for note in (*box.notes, *(each.text for each in box.problems if each.code != "unknown-field")):
        print(printable(f"kubesched: {note}"), file=sys.stderr)
    if options.output == "json":
        given.print_json({"pods": answers})
        return 0
    size = shutil.get_terminal_size(_SCREEN)
    subjects = [
        Subject(
            answer,
            pods[0],
            len(pods) - 1,
            configured=given.config is not None,
            node=options.node,
            obstacle=obstacle,
        )
        for answer, pods, obstacle in zip(answers, groups, obstacles, strict=True)
    ]
    given.print_text(
        "\n\n\n".join("\n".join(screen(each, *size)) for each in subjects) or "No pod is pending."
    )
    return 0


def _is_no_path(argument: str) -> bool:
    return (
        argument != "-" and not argument.endswith((".yaml", ".yml", ".json")) and not Path(argument).exists()
    )


def _pending(box: Sandbox, given: Input, *, each_alone: bool) -> list[list[Pod]]:
    """Group identical replicas. Only the first pod of each group is explained."""
    written = {source.manifest["metadata"]["name"] for source in given.sources if source.kind == Pod.kind}
    groups: dict[Hashable, list[Pod]] = {}
    for pod in box.pending:
        key: Hashable = pod.uid
        if pod.controller and given.sources and pod.name not in written:  # Made from a workload in the files.
            key = pod.namespace, pod.controller
        elif pod.controller and not each_alone:
            # Ignore volume names: each replica's token volume has a different one.
            volumes = tuple(
                [replace(each, name="") for each in pod.spec.volumes if each != type(each)(each.name)]
            )
            key = pod.namespace, pod.controller, repr((replace(pod.spec, volumes=volumes), pod.labels))
        groups.setdefault(key, []).append(pod)
    return list(groups.values())


def _named(box: Sandbox, given: str, namespace: str) -> Pod:
    _, pods = find_pods(box, given, namespace)
    return min(pods, key=lambda pod: (pod.finished, bool(pod.node_name), pod.name))
