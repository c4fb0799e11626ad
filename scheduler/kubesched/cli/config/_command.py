"""`kubesched config check`, `show` and `migrate`."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator

from pydantic.alias_generators import to_camel

from kubesched.cli._logging import configure_logging
from kubesched.cli._options import check_of, draft_of, emulation, gates, plugins
from kubesched.cli._output import printable, table
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.config._formats import format_duration
from kubesched.config._gates import Version
from kubesched.config._loading import Draft
from kubesched.config._versions import Emulation, dotted
from kubesched.config.v1._plugins import RETIRED
from kubesched.config.v1._schema import Extender
from kubesched.config.v1._writing import migrated, plain, to_yaml
from kubesched.engine._engine import Engine
from kubesched.runtime._registry import ProfileSpec


async def run(options: argparse.Namespace) -> int:
    return await {"check": _check, "show": _show, "migrate": _migrate}[options.action](options)


def _load(options: argparse.Namespace) -> tuple[Draft, list[ProfileSpec], Emulation]:
    configure_logging(logging.WARNING)
    if not options.file and not options.preset:
        raise InputError("name a FILE, or a --preset")
    own, chosen = plugins(options), emulation(options) or Emulation()
    draft = draft_of(options, options.file, gates(options), own)
    return draft, check_of(draft, own)(chosen.version), chosen


async def _check(options: argparse.Namespace) -> int:
    draft, specs, chosen = _load(options)
    # Build an engine, because plugins and extenders check more when they are constructed.
    enabled = {name: plugin for spec in specs for name, plugin in spec.classes.items()}
    Engine(draft.config, MemoryCluster(), plugins=enabled.values(), gates=draft.gates, version=chosen.version)
    print(f"Judged as {chosen}.")
    print(printable(f"{options.file or options.preset}: valid, for {', '.join(spec.name for spec in specs)}"))
    return 0


async def _show(options: argparse.Namespace) -> int:
    draft, specs, chosen = _load(options)
    profiles = [_profile(spec, chosen.version) for spec in specs]
    sections = [*profiles, *map(_extender, draft.config.extenders), [f"Judged as {chosen}."]]
    print("\n\n".join("\n".join(section) for section in sections))
    return 0


async def _migrate(options: argparse.Namespace) -> int:
    draft, specs, chosen = _load(options)
    sys.stdout.write(to_yaml(migrated(draft.config, draft.gates, chosen.version, portable=options.portable)))
    print(f"# Written for Kubernetes {dotted(chosen.version)}.")
    for note in _not_carried_over(draft, specs, options.portable):
        print(printable(f"kubesched: {note}"), file=sys.stderr)
    return 0


def _profile(spec: ProfileSpec, version: Version) -> Iterator[str]:
    yield printable(f"Profile {spec.name}")
    rows = [
        (
            to_camel(point),
            ", ".join(f"{name} x{spec.weights[name]}" if point == "score" else name for name in names),
        )
        for point, names in spec.points.items()
        if names
    ]
    if version >= (1, 37) and spec.gang_post_filters:
        rows.append(("podGroupPostFilter", ", ".join(spec.gang_post_filters)))
    yield from table(rows, "  ")
    if configured := sorted(spec.arguments.keys() & spec.classes):
        yield "  Arguments"
        yield from table([(name, json.dumps(plain(spec.arguments[name]))) for name in configured], "    ")


def _extender(extender: Extender) -> Iterator[str]:
    yield printable(f"Extender {extender.url_prefix}")
    rows = [
        ("filter", extender.filter_verb),
        ("prioritize", extender.prioritize_verb and f"{extender.prioritize_verb} x{extender.weight}"),
        ("preempt", extender.preempt_verb),
        ("bind", extender.bind_verb),
        ("resources", ", ".join(resource.name for resource in extender.managed_resources)),
        ("timeout", format_duration(extender.http_timeout) + (", ignorable" if extender.ignorable else "")),
    ]
    yield from table([row for row in rows if row[1]], "  ")


def _not_carried_over(draft: Draft, specs: list[ProfileSpec], portable: bool) -> Iterator[str]:
    for field, (address, port) in draft.listeners.items():
        if port:
            yield f"{field} is not carried over; for kubesched, pass --address={address} --port={port}"
    if (lock := draft.config.leader_election.resource_lock) != "leases":
        yield f"resourceLock {lock} is not carried over; it is now leases"
    for spec in specs:
        if retired := ", ".join(sorted(RETIRED.intersection(spec.classes))):
            fate = "left out" if portable else "kept for kubesched; --portable leaves them out"
            yield f"profile {spec.name}: kube-scheduler 1.34 lacks {retired}: {fate}"
