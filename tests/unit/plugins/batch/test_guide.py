"""The manifests in docs/batch.md do what it says."""

import pytest
import yaml

from kubesched import Snapshot
from kubesched.testing import node
from tests.support.examples import blocks


@pytest.mark.parametrize(
    ("nodes", "queue", "placed"),
    [(4, "research", 4), (3, "research", 0), (4, "default", 0), (5, "default", 4)],
)
async def test_the_job_starts_whole_and_leaves_a_teams_guarantee_free(nodes, queue, placed):
    group, job, research = yaml.safe_load_all("---\n".join(blocks("batch.md", "yaml")))
    group["spec"]["queue"] = queue
    machines = [node(f"n{number}", allocatable={"nvidia.com/gpu": "8"}) for number in range(nodes)]
    cluster = await Snapshot.load(*machines, research, preset="batch")
    report = await cluster.simulate(group, job)
    assert sum(bool(each.node) for each in report.pods) == placed
