"""The input of `explain` and `simulate`: files, a live cluster, or files applied over a copy of one."""

import argparse
import logging
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from kubesched.cli._logging import configure_logging
from kubesched.cli._options import (
    Commands,
    add_engine_options,
    add_scheduler_name,
    check_of,
    draft_of,
    emulation,
    gates,
    plugins,
)
from kubesched.cli._output import print_json
from kubesched.cluster.http._connect import connect
from kubesched.cluster.kubeconfig._context import choose_context
from kubesched.config._versions import Emulation, dotted
from kubesched.config.v1._schema import Configuration
from kubesched.engine._upgrades import server_emulation
from kubesched.framework._plugin import Plugin
from kubesched.simulation._sandbox import Sandbox, sandbox
from kubesched.simulation.controllers._manager import expand
from kubesched.simulation.controllers._operators import load_descriptions
from kubesched.simulation.controllers._release import ReleaseOptions
from kubesched.simulation.input._kubelets import kubelet_emulation
from kubesched.simulation.input._live import LiveCluster
from kubesched.simulation.input._manifests import Source, read_manifests


@dataclass(frozen=True)
class Input:
    sources: Sequence[Source]
    config: Configuration | None
    plugins: Sequence[type[Plugin]]
    gates: dict[str, bool]
    emulation: Emulation
    seed: int | None
    namespace: str
    """From `-n`, else the live cluster's context, else `default`."""
    live: LiveCluster | None = None
    any_scheduler_name: bool = False

    @asynccontextmanager
    async def sandbox(self, release: ReleaseOptions | None = None) -> AsyncIterator[Sandbox]:
        """A sandbox in which the files' workloads have created their first pods."""
        async with self.bare_sandbox() as box:
            await expand(box, release)
            yield box

    def bare_sandbox(self, *, whole: bool = False) -> AbstractAsyncContextManager[Sandbox]:
        return sandbox(
            self.sources, self.config, plugins=self.plugins, gates=self.gates, seed=self.seed,
            version=self.emulation.version, live=self.live, namespace=self.namespace,
            any_scheduler_name=self.any_scheduler_name, whole=whole,
        )  # fmt: skip

    def print_json(self, answer: Mapping[str, object]) -> None:
        print_json({**answer, "emulatedVersion": dotted(self.emulation.version)})

    def print_text(self, answer: str) -> None:
        """The version goes to stderr, so that the first and last lines of the output stay the answer's."""
        print(f"kubesched: decided as {self.emulation}", file=sys.stderr)
        print(answer)


def add_offline_command(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False
    )
    group = parser.add_argument_group(
        "input",
        "Without -f, the cluster of your kubeconfig is read. With -f alone, no cluster is. "
        "With -f and --live, the files are applied to a copy of the cluster. Nothing is ever written to it.",
    )
    group.add_argument(
        "-f", "--filename", nargs="+", action="extend", default=[], metavar="PATH", dest="files",
        help="YAML or JSON files, folders of them, or - for standard input",
    )  # fmt: skip
    group.add_argument("--live", action="store_true", help="read the cluster as well as the files")
    group.add_argument("--kubeconfig", metavar="FILE", help="implies --live")
    group.add_argument("--context", metavar="NAME", help="implies --live")
    group.add_argument("-n", "--namespace", help="where none is named; default: the context's, else default")
    group.add_argument(
        "--delete", action="append", default=[], metavar="KIND/NAME",
        help="delete this object and its pods, as when a Deployment is renamed; or KIND/NAMESPACE/NAME",
    )  # fmt: skip
    group.add_argument(
        "--replicas", choices=("min", "max"), default="min",
        help="with max, autoscalers are at their maximum; default: at least at their minimum",
    )  # fmt: skip
    group.add_argument(
        "--workload-kinds", action="append", default=[], type=Path, metavar="FILE",
        help="where further operators' objects keep their pod templates",
    )  # fmt: skip
    add_engine_options(parser)
    add_scheduler_name(parser, "it takes any")
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="default: table")
    parser.add_argument("--seed", type=int, help="break ties the same way every time")
    return parser


def release_options(options: argparse.Namespace) -> ReleaseOptions:
    return ReleaseOptions(
        options.delete, options.replicas == "max", load_descriptions(options.workload_kinds)
    )


@asynccontextmanager
async def read_input(options: argparse.Namespace) -> AsyncIterator[Input]:
    """Read the files, and connect to the cluster if one is asked for."""
    configure_logging(logging.WARNING)
    given, own, asked = gates(options), plugins(options), emulation(options)
    named = bool(options.config) or options.scheduler_name is not None
    check = check_of(draft_of(options, options.config, given, own), own) if named or options.preset else None
    if check:
        check(asked.version if asked else None)
    sources = read_manifests(options.files)

    def judged(chosen: Emulation, namespace: str | None = None, live: LiveCluster | None = None) -> Input:
        if check:
            check(chosen.version)
        config, namespace = check.config if check else None, options.namespace or namespace or "default"
        return Input(sources, config, own, given, chosen, options.seed, namespace, live, not named)

    if options.files and not options.live and options.kubeconfig is None and options.context is None:
        yield judged(asked or kubelet_emulation(sources))
        return
    context = choose_context(options.kubeconfig or "", context=options.context, home_first=True)
    async with connect(context) as server:
        version = await server.version()
        yield judged(asked or server_emulation(version), context.namespace, LiveCluster(server, server.host))
