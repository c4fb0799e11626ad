"""The input and output of the commands that work on a copy of a cluster."""

import argparse
import gc
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path

from kubesched.cli._logging import configure_logging
from kubesched.cli._options import check_of, draft_of, emulation, gates, plugins
from kubesched.cli._output import print_coloured, print_json, print_yaml
from kubesched.config._versions import dotted
from kubesched.engine.failure import _reporter
from kubesched.simulation._inputs import Inputs
from kubesched.simulation.controllers._operators import load_descriptions
from kubesched.simulation.controllers._release import ReleaseOptions
from kubesched.snapshot._loading import Connection, opened, read_sources


def read_input(options: argparse.Namespace) -> AbstractAsyncContextManager[Inputs]:
    """Read the files, and connect to the cluster if one is asked for."""
    configure_logging(logging.WARNING)
    given, own, asked = gates(options), plugins(options), emulation(options)
    named = bool(options.config) or options.scheduler_name is not None
    check = check_of(draft_of(options, options.config, given, own), own) if named or options.preset else None
    if check:
        check(asked.version if asked else None)
    sources = read_sources(options.files)
    release = ReleaseOptions(
        options.delete, options.replicas == "max", load_descriptions(options.workload_kinds)
    )
    settings = Inputs(
        release=release, plugins=own, gates=given, any_scheduler_name=not named, seed=options.seed
    )
    live = not options.files or options.live or options.kubeconfig is not None or options.context is not None
    connection = Connection(options.kubeconfig or "", options.context) if live else None
    return opened(settings, sources, connection, namespace=options.namespace, asked=asked, check=check)


def take_pod_from_files(options: argparse.Namespace) -> None:
    """argparse gives a POD that follows -f to that flag, which takes several paths."""
    if options.pod is None and len(options.files) > 1:
        last = options.files[-1]
        if last != "-" and not last.endswith((".yaml", ".yml", ".json")) and not Path(last).exists():
            options.pod = options.files.pop()


@contextmanager
def batch_settings() -> Iterator[None]:
    attempts = logging.getLogger(_reporter.__name__)
    level, thresholds = attempts.level, gc.get_threshold()
    attempts.setLevel(logging.CRITICAL)  # Failed attempts are not logged: the report has them.
    gc.set_threshold(100_000)  # Collect rarely: there is little garbage, and many manifests to traverse.
    try:
        yield
    finally:
        attempts.setLevel(level)
        gc.set_threshold(*thresholds)


def print_data(given: Inputs, output: str, answer: Mapping[str, object]) -> None:
    """For `-o json` and `-o yaml`."""
    write = print_yaml if output == "yaml" else print_json
    write({**answer, "emulatedVersion": dotted(given.emulation.version)})


def print_text(given: Inputs, answer: str) -> None:
    """The version goes to stderr, so that the first and last lines of the output stay the answer's."""
    print(f"kubesched: decided as {given.emulation}", file=sys.stderr)
    print_coloured(answer)
