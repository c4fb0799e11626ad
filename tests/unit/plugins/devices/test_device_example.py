"""The example of DynamicResources does what it says."""

import subprocess
from pathlib import Path

from tests.support.controlplane import KUBESCHED

ROOT = Path(__file__).parents[4]


def test_example():
    command = [*KUBESCHED, "simulate", "-f", "examples/devices/cluster.yaml"]
    output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    placed = dict(line.split()[:2] for line in output.splitlines() if line.startswith("default/"))
    assert placed == {"default/training": "large", "default/inference": "large", "default/batch": "small"}
