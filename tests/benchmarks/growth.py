"""How a pod's cost grows with the cluster."""

from tests.benchmarks.cost import costs
from tests.benchmarks.report import heading, ms, row

_NODE_SHARES = (0.2, 0.5, 1, 2, 4)
_POD_SHARES = (0.1, 0.3, 0.6, 1)


async def growth(options):
    """CPU a pod over a range of nodes and of running pods, with a plot"""
    by_nodes, by_pods = {}, {}
    heading("CPU a pod:", "Nodes", "Running pods", *options.workloads)

    async def measure(nodes, running):
        found = await costs(options, nodes=nodes, running=running)
        row(f"{nodes:,}", f"{running:,}", *map(ms, found.values()))
        return found

    for nodes in (round(options.nodes * share) for share in _NODE_SHARES):
        by_nodes[nodes] = await measure(nodes, nodes)
    for running in (round(options.running * share) for share in _POD_SHARES):
        by_pods[running] = await measure(options.nodes, running)
    panels = {"Nodes, with a running pod each": by_nodes, f"Running pods on {options.nodes:,} nodes": by_pods}
    _plot(panels, options.workloads, options.plot)


def _plot(panels, names, path):
    from matplotlib import rc_context  # Slow to import.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for axes, (label, points) in zip((left, right), panels.items(), strict=True):
        for name, marker in zip(names, "osD^vPX<>*ph", strict=False):
            axes.plot([*points], [1000 * each[name] for each in points.values()], marker=marker, label=name)
        axes.set_xlabel(label)
        axes.set_xlim(left=0)
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    left.set_ylim(bottom=0)
    left.set_ylabel("Milliseconds of CPU a pod")
    figure.legend(handles=left.lines, loc="outside right center", frameon=False)
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):  # A small file, which diffs well.
        figure.savefig(path, metadata={"Date": None})
