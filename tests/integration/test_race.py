"""The races of `make bench`, at sizes that show only that they work."""

import json

import pytest

from tests.benchmarks.__main__ import main
from tests.benchmarks.cluster import Size, resident, worker
from tests.benchmarks.racing.track import Track

SMALL = "--nodes=15", "--running=15", "--pods=10", "--arrivals=2"
SHAPES = ["service", "daemons", "gated", "namespaces", "some-preemptors", "preemption", "devices"]


def table(capsys):
    """The rows of all the tables, which have the same columns."""
    lines = capsys.readouterr().out.splitlines()
    head, *rows = (line.strip("| ").split(" | ") for line in lines if line.startswith("| "))
    return [dict(zip(head, row, strict=True)) for row in rows if row != head]


@pytest.mark.parametrize("workloads", [["volumes"], pytest.param(SHAPES, marks=pytest.mark.extended)])
def test_both_schedulers_finish_and_pass_the_audit(workloads, capsys):
    assert main([*workloads, *SMALL]) == 0
    rows = table(capsys)
    assert [each["Workload"] for each in rows] == workloads
    assert rows[-1]["Events a pod"] == "1.00 / 1.00 = **1.00x**"


@pytest.mark.extended
def test_the_cluster_grows_and_the_backlog_shrinks_to_fit_it(capsys):
    assert main(["anti-affinity", "--nodes=10,5", "--tiny", "--alone", "--rounds=2"]) == 0
    assert [each["Backlog + arrivals"] for each in table(capsys)] == ["3 + 1", "7 + 1"]


@pytest.mark.extended
def test_status_updates_are_raced(capsys):
    assert main(["updates", "--nodes=3", "--updates=100"]) == 0
    (row,) = table(capsys)
    assert float(row["CPU an update, ms"].split()[0]) > 0


@pytest.mark.extended
def test_failovers_are_raced(capsys):
    assert main(["failover", "--nodes=3"]) == 0
    (row,) = table(capsys)
    ours, _, theirs, *_ = row["From the Lease to a binding, s"].split()
    assert min(float(ours), float(theirs)) > 0


async def test_objects_have_the_size_of_real_ones(admin):
    track, size = Track(admin, tiny=False), Size(1, 1, 0)
    try:
        await track.grow(size)
        pod, node = await admin.get(resident(0, size)), await admin.get(worker(0))
    finally:
        await admin.delete(worker(0))
    kilobytes = [len(json.dumps(each, separators=(",", ":"))) / 1000 for each in (pod, node)]
    assert kilobytes == pytest.approx([13, 15], abs=0.5)
    assert {each["manager"] for each in pod["metadata"]["managedFields"]} == {
        "kube-controller-manager",
        "kubelet",
    }
    assert pod["status"]["phase"] == "Running"
