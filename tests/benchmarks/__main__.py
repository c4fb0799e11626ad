"""The command line: `make bench ARGS="..."`."""

import argparse
import sys
from pathlib import Path

import uvloop

from kubesched import InputError
from kubesched.config._gates import parse_gates
from tests.benchmarks.batch import gangs, queues
from tests.benchmarks.claims import claims
from tests.benchmarks.cluster import BenchmarkError
from tests.benchmarks.cost import PLUGINS, engine, scale
from tests.benchmarks.growth import growth
from tests.benchmarks.lag import lag
from tests.benchmarks.packing import packing
from tests.benchmarks.racing.failover import failover
from tests.benchmarks.racing.race import BACKLOG, race
from tests.benchmarks.racing.updates import updates
from tests.benchmarks.stalls import endpoints, objects
from tests.benchmarks.waiting import waiting
from tests.benchmarks.workloads import WORKLOADS


def _workload(name):
    if name not in WORKLOADS:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(WORKLOADS)}")
    return name


def _count(text):
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _positive(text):
    if not _count(text):
        raise argparse.ArgumentTypeError("at least 1 is needed")
    return int(text)


def _sizes(text):
    return [*map(_positive, text.split(","))]


def _gates(text):
    try:
        return parse_gates(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None


_OPTIONS = {
    "nodes": (_positive, "how many nodes"),
    "running": (_count, "pods that are on nodes from the start"),
    "pods": (_positive, "pods in the backlog"),
    "percentage": (_count, "percentageOfNodesToScore"),
    "feature_gates": (_gates, "for kubesched alone, as in A=true,B=false"),
    "rounds": (_positive, "how many runs to take the median of"),
    "arrivals": (_positive, "pods that come at a steady rate"),
    "rate": (_positive, "how many of them in a second"),
    "updates": (_positive, "status updates of running pods"),
    "waiting": (_count, "pods that fit nowhere"),
    "queues": (_positive, "how many queues"),
    "entries": (_positive, "the size of a large object, which has a small multiple of so many entries"),
    "only": (str, "a part of the names of the objects to measure"),
    "profile": (Path, "a file for cProfile's statistics of the measured part"),
    "plot": (Path, "an SVG or PNG file to write"),
}
_RACING_OPTIONS = _OPTIONS | {
    "nodes": (_sizes, "how many nodes, for each cluster in turn"),
    "running": (_count, "pods on nodes from the start (default: ten a node up to 1,000 nodes, then one)"),
    "pods": (_positive, f"pods in the backlog (default: {BACKLOG:,}, halved until they have room)"),
    "rounds": (_positive, "how many alternating runs to take the median of"),
}
_RACING = {"nodes": "200,1000,5000", "running": None, "pods": None, "rounds": 1}
_COMMON = {"nodes": 5000, "running": 5000, "pods": 2000, "percentage": 0, "feature_gates": ""}
_TYPICAL = ["basic", "spread", "anti-affinity", "mixed", "many-apps"]
_MODES = {
    race: ([*WORKLOADS], _RACING | {"arrivals": 100, "rate": 20}),
    updates: ([], _RACING | {"nodes": "200", "updates": 2000, "rate": 100}),
    failover: ([], _RACING | {"nodes": "1000", "rate": 20}),
    engine: ([*WORKLOADS], {"rounds": 1, "profile": None}),
    scale: (_TYPICAL, {"running": 150_000, "pods": 1000, "rounds": 3}),
    lag: (["mixed"], {"running": 150_000}),
    waiting: (["mixed"], {"waiting": 10_000, "arrivals": 1000, "rate": 100}),
    growth: (_TYPICAL, {"running": 150_000, "pods": 500, "rounds": 1, "plot": Path("docs/growth.svg")}),
    packing: ([], {"pods": 1000}),
    claims: ([], {"pods": 50}),
    gangs: ([], {"pods": 1000, "arrivals": 500}),
    queues: ([], {"queues": 200, "waiting": 10_000, "pods": 1000}),
    endpoints: ([], {"running": 135_000, "pods": 15_000}),
    objects: ([], {"pods": 100, "entries": 10_000, "only": ""}),
}


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    modes = parser.add_subparsers(required=True)
    for run, (workloads, defaults) in _MODES.items():
        mode = modes.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        mode.set_defaults(run=run)
        if workloads:
            usual = f"default: {' '.join(workloads)}"
            mode.add_argument("workloads", nargs="*", type=_workload, default=workloads, help=usual)
        racing = run in (race, updates, failover)
        for name, default in (_COMMON | defaults).items():
            if name == "pods" and run in (updates, failover):
                continue
            parse, text = (_RACING_OPTIONS if racing else _OPTIONS)[name]
            text += f" (default: {default})" if default else ""
            mode.add_argument(f"--{name.replace('_', '-')}", type=parse, default=default, help=text)
        if racing:
            mode.add_argument("--tiny", action="store_true", help="minimal objects, and no leader election")
            mode.add_argument("--alone", action="store_true", help="leave kube-scheduler out, as for py-spy")
        elif run not in (gangs, queues):
            mode.add_argument("--plugin", choices=PLUGINS, help="add a per-node filter and score")
        if run is failover:
            mode.add_argument("--quiet", action="store_true", help="no kubelet reports meanwhile")
    return parser


def main(arguments):
    named = {"-h", "--help", *(run.__name__ for run in _MODES)}.intersection(arguments[:1])
    options = _parser().parse_args(arguments if named else ["race", *arguments])
    try:
        uvloop.run(options.run(options))
    except* BenchmarkError as errors:
        print(f"error: {errors.exceptions[0]}", file=sys.stderr)
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
