"""One scheduler's process in a race. Its figures come from Linux's /proc."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from tests.benchmarks.cluster import BenchmarkError
from tests.benchmarks.report import figure, ratio
from tests.support.binaries import VERSION
from tests.support.builders import manifest
from tests.support.controlplane import KUBESCHED, stop
from tests.support.endpoints import Endpoints

OURS, ORIGINAL = "kubesched", "kube-scheduler"
LEASE = manifest("coordination.k8s.io/v1", "Lease", "race", "kube-system")


@asynccontextmanager
async def contending(name, track, options, gates=(), *, as_standby=False):
    """Both get one configuration, with a rate limit that neither reaches."""
    gates = dict.fromkeys(gates, True) | (options.feature_gates if name == OURS else {})
    plane, endpoints = track.admin.plane, Endpoints()
    if not as_standby:
        await track.admin.delete(LEASE)  # Its last holder was killed.
    lease = {"resourceName": LEASE["metadata"]["name"], "resourceNamespace": LEASE["metadata"]["namespace"]}
    process = plane.start_scheduler(
        *endpoints.flags,
        "--authorization-always-allow-paths=/metrics,/readyz",
        *(f"--feature-gates={gate}={str(on).lower()}" for gate, on in gates.items()),
        command=(*KUBESCHED, "run") if name == OURS else [plane.bin / ORIGINAL],
        percentageOfNodesToScore=options.percentage,
        clientConnection={"qps": 5000, "burst": 5000},
        leaderElection={"leaderElect": not options.tiny, **lease},
    )
    try:
        yield Contender(process, endpoints)
        if not options.tiny and not await track.admin.get(LEASE):
            raise BenchmarkError("it has scheduled without the Lease")
    except BenchmarkError as error:
        log = "".join(process.log.read_text().splitlines(keepends=True)[-10:])
        raise BenchmarkError(f"{name}: {error}\nIts log ends:\n{log}") from None
    finally:
        stop(process)


async def compared(heat, options):
    """A table's cells: the medians of the figures that `heat(name)` gives, with the two taking turns."""
    runs = {name: [] for name in ([OURS] if options.alone else [ORIGINAL, OURS])}
    for _ in range(options.rounds):
        for name, figures in runs.items():
            figures.append(await heat(name))
    medians = {name: [*map(median, zip(*figures, strict=True))] for name, figures in runs.items()}
    if options.alone:
        return [*map(figure, medians[OURS])]
    pairs = zip(medians[OURS], medians[ORIGINAL], strict=True)
    return [f"{figure(ours)} / {figure(theirs)} = **{ratio(ours, theirs)}**" for ours, theirs in pairs]


def conditions(size, options):
    """For a table's caption."""
    who = OURS if options.alone else f"{OURS} / {ORIGINAL} {VERSION}"
    how = "tiny objects and no election" if options.tiny else "objects of real size and leader election"
    runs = f"The median of {options.rounds} runs" if options.rounds > 1 else "One run"
    return f"{who} on {size.nodes:,} nodes and {size.running:,} running pods, with {how}. {runs}."


class Contender:
    def __init__(self, process, endpoints):
        self._process, self._endpoints = process, endpoints
        self.started = time.perf_counter()

    def check(self):
        if self._process.poll() is not None:
            raise BenchmarkError(f"it has exited with status {self._process.returncode}")

    async def ready(self):
        await self._endpoints.wait_for("/readyz")

    async def terminate(self):
        self._process.terminate()
        await asyncio.to_thread(self._process.wait)

    def cpu(self):
        """Seconds, in all its threads and in the kernel."""
        user, system = self._read("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_memory(self):
        """In MiB."""
        return int(re.search(r"VmHWM:\s*(\d+) kB", self._read("status"))[1]) / 1024

    async def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = (await self._endpoints.get("/metrics")).families().values()
        samples = (each for family in families for each in family.samples if each.name == name)
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def _read(self, file):
        self.check()
        return Path(f"/proc/{self._process.pid}/{file}").read_text()
