"""`kubesched plan`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kubesched.cli._offline import batch_settings, print_data, print_text, read_input, take_pod_from_files
from kubesched.cli._progress import progress_bar
from kubesched.cli.plan._layout import Block, as_page, as_text
from kubesched.cli.plan._sections import sections
from kubesched.config._errors import InputError
from kubesched.planning._results import Answer
from kubesched.snapshot._loading import Connection
from kubesched.snapshot._snapshot import Snapshot

_SUFFIXES = (".yaml", ".yml", ".json")


async def run(options: argparse.Namespace) -> int:
    if options.question == "room":
        take_pod_from_files(options)
        if options.pod is None:
            raise InputError("name the pod, the workload or the pod group to make room for")
    if options.html:
        _check_folder(options.html)
    with batch_settings():
        async with read_input(options) as given:
            snapshot = await Snapshot._of(given, Connection(options.kubeconfig or "", options.context))
        plan = await _ask(snapshot, options)
    if options.output == "table":
        print_text(given, as_text(sections(plan)))
    else:
        print_data(given, options.output, msgspec.to_builtins(plan))
    if options.html:
        _write_page(options.html, f"kubesched plan {options.question}", sections(plan))
    return 0 if plan.ok else 1


async def _ask(snapshot: Snapshot, options: argparse.Namespace) -> Answer:
    with progress_bar() as show:
        shared = {
            "allow": [f"{each.code}={each.name}".removesuffix("=") for each in options.allow],
            "time_budget": options.time_budget,
            "seed": options.seed or 0,
            "on_progress": show,
        }
        if options.question == "shrink":
            return await snapshot.plan_shrink(
                nodes=options.nodes, prices=options.prices, headroom=options.headroom, **shared
            )
        if options.question == "grow":
            return await snapshot.plan_grow(
                *map(_name_or_file, options.like), prices=options.prices, **shared
            )
        if options.question == "room":
            return await snapshot.plan_room(options.pod, by=options.by, **shared)
        return await snapshot.plan_outage(options.by, **shared)


def _name_or_file(text: str) -> str | Path:
    is_file = (
        text == "-" or text.startswith(("/", "./", "../")) or (text.endswith(_SUFFIXES) and "=" not in text)
    )
    return Path(text) if is_file else text


def _check_folder(path: Path) -> None:
    """Before a search that may take minutes."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no such folder")


def _write_page(path: Path, title: str, blocks: Iterator[Block]) -> None:
    try:
        path.write_text(as_page(title, blocks), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
