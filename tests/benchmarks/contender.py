"""One scheduler's process in a race. Its figures come from Linux's /proc."""

import os
import re
from pathlib import Path

from tests.benchmarks.cluster import BenchmarkError
from tests.support.controlplane import KUBESCHED, stop
from tests.support.endpoints import Endpoints

OURS, ORIGINAL = "kubesched", "kube-scheduler"


class Contender:
    """A context manager. Both get one configuration, with a rate limit that neither reaches."""

    def __init__(self, name, plane, percentage, gates):
        self.name, self._endpoints = name, Endpoints()
        flags = [*self._endpoints.flags, "--authorization-always-allow-paths=/metrics"]
        flags += [f"--feature-gates={gate}={str(on).lower()}" for gate, on in gates.items()]
        self._process = plane.start_scheduler(
            *flags,
            command=(*KUBESCHED, "run") if name == OURS else [plane.bin / ORIGINAL],
            percentageOfNodesToScore=percentage,
            clientConnection={"qps": 5000, "burst": 5000},
        )

    def __enter__(self):
        return self

    def __exit__(self, _, error, __):
        stop(self._process)
        if isinstance(error, BenchmarkError):
            log = "".join(self._process.log.read_text().splitlines(keepends=True)[-10:])
            raise BenchmarkError(f"{self.name}: {error}\nIts log ends:\n{log}") from None

    def check(self):
        if self._process.poll() is not None:
            raise BenchmarkError(f"it has exited with status {self._process.returncode}")

    def cpu(self):
        """Seconds, in all its threads and in the kernel."""
        user, system = self._read("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_memory(self):
        """In MiB."""
        return int(re.search(r"VmHWM:\s*(\d+) kB", self._read("status"))[1]) / 1024

    async def scheduled(self):
        """How many pods its own metrics say that it has bound."""
        attempts = (await self._endpoints.get("/metrics")).families()["scheduler_schedule_attempts"]
        totals = (each for each in attempts.samples if each.name.endswith("_total"))
        return sum(each.value for each in totals if each.labels["result"] == "scheduled")

    def _read(self, file):
        self.check()
        return Path(f"/proc/{self._process.pid}/{file}").read_text()
