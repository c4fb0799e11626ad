"""`kubesched explain`."""

import argparse
import shutil
import sys
from pathlib import Path

from kubesched.cli._offline import print_data, print_text, read_input
from kubesched.cli._output import printable
from kubesched.cli.explain._summary import Subject
from kubesched.cli.explain._text import screen
from kubesched.snapshot._explain import Question, explain_pods

_SCREEN = (110, 40)  # When the output is not a terminal.


async def run(options: argparse.Namespace) -> int:
    if options.pod is None and len(options.files) > 1 and _is_no_path(options.files[-1]):
        options.pod = options.files.pop()  # argparse gave POD to -f, which takes several paths.
    question = Question(
        options.pod,
        [] if options.node is None else [options.node],
        None if options.files else options.namespace or None,
        each_alone=options.output != "table",
    )
    async with read_input(options) as given:
        found, remarks = await explain_pods(given, question)
    for remark in remarks:
        print(printable(f"kubesched: {remark}"), file=sys.stderr)
    if options.output != "table":
        print_data(given, options.output, {"pods": [each.answer for each in found]})
        return 0
    size = shutil.get_terminal_size(_SCREEN)
    subjects = [
        Subject(
            each.answer,
            each.pods[0],
            len(each.pods) - 1,
            given.config is not None,
            options.node,
            each.obstacle,
        )
        for each in found
    ]
    print_text(
        given, "\n\n\n".join("\n".join(screen(each, *size)) for each in subjects) or "No pod is pending."
    )
    return 0


def _is_no_path(argument: str) -> bool:
    return (
        argument != "-" and not argument.endswith((".yaml", ".yml", ".json")) and not Path(argument).exists()
    )
