"""`kubesched simulate`."""

import argparse
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from kubesched.cli._offline import batch_settings, print_data, print_text, read_input
from kubesched.cli._options import check_of
from kubesched.cli._progress import progress_bar
from kubesched.cli.simulate._text import comparison_text, report_text
from kubesched.config._errors import InputError
from kubesched.config._loading import load_draft
from kubesched.simulation._inputs import Inputs
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.scenarios._clock import VirtualLoop
from kubesched.simulation.scenarios._report import Report
from kubesched.simulation.scenarios._simulate import Scenario

new_loop = VirtualLoop


async def run(options: argparse.Namespace) -> int:
    for flag in ("config", "preset", "scheduler_name", "html"):
        if options.compare and getattr(options, flag):
            raise InputError(f"--{flag.replace('_', '-')} is for one run, so it does not go with --compare")
    with batch_settings():
        async with read_input(options) as given:
            inputs = _compared_inputs(given, options.compare) if options.compare else [given]
            reports = [await _run(side, options) for side in inputs]
    if options.compare and options.output != "table":
        runs = zip(options.compare, reports, strict=True)
        print_data(
            given,
            options.output,
            {"runs": [{"config": str(path), **msgspec.to_builtins(report)} for path, report in runs]},
        )
    elif options.compare:
        short = [path.name for path in options.compare]
        print_text(
            given,
            "\n".join(comparison_text(short if len({*short}) > 1 else [*map(str, options.compare)], reports)),
        )
    elif options.output != "table":
        print_data(given, options.output, msgspec.to_builtins(reports[0]))
    else:
        print_text(given, "\n".join(report_text(reports[0])))
    return 0 if all(report.fits for report in reports) else 1


def _compared_inputs(given: Inputs, paths: list[Path]) -> list[Inputs]:
    """One input per configuration. They share a seed, so that only the configurations cause differences."""
    seed = random.getrandbits(32) if given.seed is None else given.seed
    inputs = []
    for path in paths:
        check_of(draft := load_draft(path, given.gates), given.plugins)(given.emulation.version)
        inputs.append(replace(given, config=draft.config, seed=seed, any_scheduler_name=False))
    return inputs


async def _run(given: Inputs, options: argparse.Namespace) -> Report:
    scenario = Scenario(
        drained=options.drain, removed=options.remove_nodes, added=options.add_nodes,
        copies_of=options.copies_of, max_copies=options.max_copies,
        strict=options.strict, allowed=options.allow,
    )  # fmt: skip
    with progress_bar() as show:
        return await given.simulate(
            scenario, partial(show, "Placing pods"), options.html and partial(_write_page, options.html)
        )


async def _write_page(path: Path, box: Sandbox, report: Report) -> None:
    from kubesched.service.page._document import page_file  # Imported late: aiohttp is slow to load.

    verdict = {"fits": report.fits, "text": report.verdict, "problems": report.problems}
    page = await page_file(box.engine, verdict | ({"timing": report.timing} if report.timing else {}))
    try:
        path.write_text(page, encoding="utf-8")  # noqa: ASYNC240 (nothing else is running)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
