"""`kubesched simulate`."""

import argparse
import gc
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from kubesched.cli._offline import Input, add_offline_command, read_input, release_options
from kubesched.cli._options import Commands, check_of, flag_type
from kubesched.cli.simulate._progress import progress_bar
from kubesched.cli.simulate._text import comparison_text, report_text
from kubesched.config._errors import InputError
from kubesched.config._loading import load_draft
from kubesched.engine.failure import _reporter
from kubesched.simulation._kinds import copied
from kubesched.simulation._problems import Allowance
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.input._timing import Timetable
from kubesched.simulation.scenarios._clock import VirtualLoop
from kubesched.simulation.scenarios._report import Report
from kubesched.simulation.scenarios._simulate import MAX_COPIES, Scenario, simulate

_MAX_NEW_NODES = 100_000


def add_command(commands: Commands) -> None:
    parser = add_offline_command(commands, "simulate", "schedule pods on an in-memory copy of a cluster")
    parser.epilog = (
        "The exit status is 0 if everything fits, 1 if a pod would never start, and 2 for bad input."
    )
    group = parser.add_argument_group(
        "what if", "NODE is a node's name, or a label selector such as pool=gpu."
    )
    group.add_argument(
        "--drain", action="append", default=[], metavar="NODE", help="cordon it, and move its pods"
    )
    group.add_argument(
        "--remove-nodes", action="append", default=[], metavar="NODE", help="drain it, and then delete it"
    )
    group.add_argument(
        "--add-nodes", action="append", default=[], type=flag_type(_addition), metavar="COUNT:NODE",
        help="add so many empty nodes like these, in each of their zones in turn",
    )  # fmt: skip
    group.add_argument(
        "--copies-of", metavar="POD",
        help="afterwards, count how many more copies of this pod, or of one of deployment/NAME, fit",
    )  # fmt: skip
    group.add_argument(
        "--max-copies", type=flag_type(_positive), default=MAX_COPIES, metavar="COUNT",
        help="stop counting there; default: %(default)s",
    )  # fmt: skip
    group.add_argument(
        "--compare", nargs=2, type=Path, metavar=("A", "B"), help="run under two configurations, side by side"
    )
    group = parser.add_argument_group("verdict")
    group.add_argument(
        "--strict", action="store_true",
        help="also exit 1 for a blocked drain, a lost or preempted pod, and anything that was not simulated",
    )  # fmt: skip
    group.add_argument(
        "--allow", action="append", default=[], type=flag_type(Allowance.parse), metavar="CODE[=NAME]",
        help="accept the problems with this code, or only those of the named object; they are still printed",
    )  # fmt: skip
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the result as a page")
    parser.set_defaults(command=_simulate, new_loop=VirtualLoop)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError(f"{text!r} is not a number from 1 up")
    return int(text)


def _addition(text: str) -> tuple[str, int]:
    number, _, node = text.partition(":")
    if not node or not number.isdecimal() or int(number) > _MAX_NEW_NODES:
        raise ValueError(f"{text!r} is not a count up to {_MAX_NEW_NODES} and a node, as in 3:worker-1")
    return node, int(number)


async def _simulate(options: argparse.Namespace) -> int:
    for flag in ("config", "preset", "scheduler_name", "html"):
        if options.compare and getattr(options, flag):
            raise InputError(f"--{flag.replace('_', '-')} is for one run, so it does not go with --compare")
    with _batch_settings():
        async with read_input(options) as given:
            inputs = _compared_inputs(given, options.compare) if options.compare else [given]
            reports = [await _run(side, options) for side in inputs]
    if options.compare and options.output == "json":
        runs = zip(options.compare, reports, strict=True)
        given.print_json(
            {"runs": [{"config": str(path), **msgspec.to_builtins(report)} for path, report in runs]}
        )
    elif options.compare:
        short = [path.name for path in options.compare]
        given.print_text(
            "\n".join(comparison_text(short if len({*short}) > 1 else [*map(str, options.compare)], reports))
        )
    elif options.output == "json":
        given.print_json(msgspec.to_builtins(reports[0]))
    else:
        given.print_text("\n".join(report_text(reports[0])))
    return 0 if all(report.fits for report in reports) else 1


@contextmanager
def _batch_settings() -> Iterator[None]:
    attempts = logging.getLogger(_reporter.__name__)
    level, thresholds = attempts.level, gc.get_threshold()
    attempts.setLevel(logging.CRITICAL)  # Failed attempts are not logged: the report has them.
    gc.set_threshold(100_000)  # Collect rarely: there is little garbage, and many manifests to traverse.
    try:
        yield
    finally:
        attempts.setLevel(level)
        gc.set_threshold(*thresholds)


def _compared_inputs(given: Input, paths: list[Path]) -> list[Input]:
    """One input per configuration. They share a seed, so that only the configurations cause differences."""
    seed = random.getrandbits(32) if given.seed is None else given.seed
    inputs = []
    for path in paths:
        check_of(draft := load_draft(path, given.gates), given.plugins)(given.emulation.version)
        sources = [replace(source, manifest=copied(source.manifest)) for source in given.sources]
        inputs.append(
            replace(given, config=draft.config, seed=seed, sources=sources, any_scheduler_name=False)
        )
    return inputs


async def _run(given: Input, options: argparse.Namespace) -> Report:
    timetable = Timetable.of(given.sources)
    scenario = Scenario(
        drained=options.drain, removed=options.remove_nodes, added=options.add_nodes,
        copies_of=options.copies_of, max_copies=options.max_copies, release=release_options(options),
        strict=options.strict, allowed=options.allow, timetable=timetable,
    )  # fmt: skip
    async with replace(given, sources=timetable.present).bare_sandbox(whole=True) as box:
        with progress_bar() as show:
            return await simulate(
                box, scenario, show, options.html and partial(_write_page, box, options.html)
            )


async def _write_page(box: Sandbox, path: Path, report: Report) -> None:
    from kubesched.service.page._document import page_file  # Imported late: aiohttp is slow to load.

    verdict = {"fits": report.fits, "text": report.verdict, "problems": report.problems}
    page = await page_file(box.engine, verdict | ({"timing": report.timing} if report.timing else {}))
    try:
        path.write_text(page, encoding="utf-8")  # noqa: ASYNC240 (nothing else is running)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
