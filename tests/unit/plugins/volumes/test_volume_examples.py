"""Each example does what its first lines say, when run with the command that they give."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.controlplane import KUBESCHED

ROOT = Path(__file__).parents[4]
EXPECTED = {
    "binding": [("b", ""), ("a", ""), (None, "3 node(s) didn't find available persistent volumes to bind")],
    "capacity": [("c", "")],
    "limits": [("a", ""), ("a", ""), (None, "1 node(s) exceed max volume count")],
    "restrictions": [(None, "ReadWriteOncePod access mode already in-use")],
    "zone": [("b", "")],
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/volumes/*.yaml")), ids=lambda path: path.stem)
def test_example(path):
    arguments = re.search(r"^#   kubesched (.+)$", path.read_text(), re.MULTILINE)[1].split()
    run = subprocess.run([*KUBESCHED, *arguments, "-o", "json"], cwd=ROOT, capture_output=True, timeout=120)
    assert not run.stderr
    pods = json.loads(run.stdout)["pods"]
    for answer, (node, reason) in zip(pods, EXPECTED[path.stem], strict=True):
        assert answer["node"] == node
        assert reason in answer["message"]
    if path.stem == "restrictions":
        assert pods[0]["victims"] == ["default/report"]
