"""The engine's CPU time for a pod."""

import cProfile
import statistics
from contextlib import nullcontext

from kubesched import Plugin, Status
from tests.benchmarks.cluster import Size
from tests.benchmarks.report import heading, ms, ratio, row
from tests.benchmarks.stage import staged
from tests.benchmarks.workloads import WORKLOADS, gates_of


class PerNode(Plugin):
    """A plain filter and score, as a newcomer would write them. Half the nodes are turned down."""

    def sign(self, pod):
        return pod.labels.get("role") == "measured"

    def filter(self, state, pod, node):
        if pod.labels.get("role") == "measured" and node.name[-2] in "13579":
            return Status.unschedulable("the node is reserved")
        return None

    def score(self, state, pod, node):
        return 100 if node.labels.get("pool") == "pool-0" else 0


class SlowPerNode(PerNode):
    """The same, with some 20 microseconds of Python in each call."""

    def filter(self, state, pod, node):
        _think()
        return super().filter(state, pod, node)

    def score(self, state, pod, node):
        _think()
        return super().score(state, pod, node)


PLUGINS = {"plain": PerNode, "slow": SlowPerNode}


def _think():
    return sum(number * number for number in range(500))


def stage_for(options, **changes):
    size = Size(options.nodes, options.running, options.pods)._replace(**changes)
    plugins = [PLUGINS[options.plugin]] if options.plugin else []
    gates = gates_of(getattr(options, "workloads", ())) | options.feature_gates
    return staged(size, gates=gates, percentage=options.percentage, plugins=plugins)


async def cost(stage, name, rounds, profiler=None):
    """The median over the rounds."""
    seconds = []
    for _ in range(rounds):
        async with stage.prepared(WORKLOADS[name], stage.size.pods) as pods:
            with profiler or nullcontext():
                seconds.append(await stage.drain(pods))
    return statistics.median(seconds)


async def costs(options, **changes):
    async with stage_for(options, **changes) as stage:
        return {name: await cost(stage, name, options.rounds) for name in options.workloads}


async def engine(options):
    """CPU a pod on the in-memory cluster, for profiling"""
    profiler = cProfile.Profile() if options.profile else None
    async with stage_for(options) as stage:
        caption = f"{options.pods:,} pods on {options.nodes:,} nodes with {options.running:,} running pods:"
        heading(caption, "Workload", "CPU a pod")
        for name in options.workloads:
            row(name, ms(await cost(stage, name, options.rounds, profiler)))
    if profiler:
        profiler.dump_stats(options.profile)


async def scale(options):
    """CPU a pod with the running pods, against a tenth of them"""
    tenth = options.running // 10
    few, many = await costs(options, running=tenth), await costs(options)
    columns = f"{tenth:,} running", f"{options.running:,} running", "Ratio"
    heading(f"CPU a pod on {options.nodes:,} nodes:", "Workload", *columns)
    for name in options.workloads:
        row(name, ms(few[name]), ms(many[name]), ratio(many[name], few[name]))
