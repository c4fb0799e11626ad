"""`kubesched explain`."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator

from msgspec.structs import asdict

from kubesched.cli._offline import print_data, print_text, read_input, take_pod_from_files
from kubesched.cli._output import print_coloured, printable
from kubesched.cli.explain._formatter import Formatter
from kubesched.cli.explain._overview import overview, rows_of
from kubesched.cli.explain._summary import Subject, hidden_text, shortfall_text
from kubesched.cli.explain._text import reported_screen, screen
from kubesched.snapshot._explain import Findings, investigate
from kubesched.snapshot._selection import Question, are_alike

_SCREEN = (110, 40)  # When the output is not a terminal.


async def run(options: argparse.Namespace) -> int:
    take_pod_from_files(options)
    size, as_text = shutil.get_terminal_size(_SCREEN), options.output == "table"
    # With files, -n only says where their objects go.
    everywhere = options.all_namespaces or bool(options.files and not options.pod)
    question = Question(
        options.pod, options.namespace or None, everywhere, options.selector,
        in_full=[] if options.node is None else [options.node],
        workloads=None if not as_text else sys.maxsize if options.node else max(size.lines, 4),
    )  # fmt: skip
    async with read_input(options) as given:
        findings = await investigate(given, question)
    elsewhere = any(each.pods[0].namespace != options.namespace for each in findings.groups)
    if as_text and options.namespace and everywhere and elsewhere and not options.all_namespaces:
        findings.remarks.append("With -f, -n is only for objects without a namespace, so all are shown.")
    for remark in findings.remarks:
        print(printable(f"kubesched: {remark}"), file=sys.stderr)
    if not as_text:
        print_data(given, options.output, {**asdict(findings.diagnosis), "hidden": findings.hidden})
    else:
        text = "\n".join(_lines(findings, options, size, configured=given.config is not None))
        print_coloured(text) if findings.hidden else print_text(given, text)
    if findings.denial:
        sys.stdout.flush()
        raise findings.denial
    return 0


def _lines(
    findings: Findings, options: argparse.Namespace, size: os.terminal_size, *, configured: bool
) -> Iterator[str]:
    width, rows = size.columns, rows_of(findings)
    foot = ["", *hidden_text(findings.hidden, Formatter(width, 4))] if findings.hidden else []
    if not rows:
        yield "No pod is pending" + " among those that you may read" * bool(findings.hidden) + "."
    elif len(rows) > 1 and options.node is None and options.pod is None:
        yield from overview(findings, rows, width, size.lines - len(foot))
    else:
        parts = [[*shortfall_text(each, Formatter(width, 8))] for each in findings.shortfalls]
        height = size.lines - len(foot) - sum(len(each) + 1 for each in parts)
        lacking = findings.shortfalls and options.node is None
        for group in findings.groups:
            assert group.answer
            if lacking and (group.answer.bound_to or not group.exist):
                continue  # A healthy pod, or one that was never created, says nothing about the lack.
            subject = Subject(
                group.answer, group.pods[0], len(group.pods) - 1, configured, options.node, group.obstacle,
                differ=not are_alike(group.pods),
            )  # fmt: skip
            part = reported_screen(subject, width) if findings.hidden else screen(subject, width, height)
            parts.insert(0 if group.answer.untried else len(parts), part)
        yield "\n\n".join("\n".join(each) for each in parts)
    yield from foot
