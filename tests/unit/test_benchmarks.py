"""The benchmark's modes still run, and its audit and its clock can be trusted. No speed is asserted."""

import time
from types import SimpleNamespace

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.benchmarks import volumes
from tests.benchmarks.__main__ import main
from tests.benchmarks.audit import audit
from tests.benchmarks.cluster import BenchmarkError, Size, node_name, worker
from tests.benchmarks.large_objects import CASES
from tests.benchmarks.memory import Clock
from tests.benchmarks.racing.contender import compared
from tests.benchmarks.workloads import WORKLOADS
from tests.support.devices import allocated

TINY = ("--nodes=20", "--running=40", "--pods=10")


def rows(output):
    return [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("| ")][1:]


@pytest.mark.parametrize(
    ("arguments", "first_cells"),
    [
        (["engine"], [*WORKLOADS]),
        (["engine", "basic", "--plugin=slow", "--percentage=100"], ["basic"]),
        (["scale", "mixed", "--rounds=1"], ["mixed"]),
        (["lag"], ["mixed"] * 2),
        (["waiting", "--waiting=20", "--arrivals=10"], ["mixed"] * 3),
    ],
)
def test_a_mode_prints_its_table(arguments, first_cells, capsys):
    assert main([*arguments, *TINY]) == 0
    assert [each[0] for each in rows(capsys.readouterr().out)] == first_cells


@pytest.mark.extended
def test_a_pod_on_a_node_that_the_churn_took_away_passes_the_audit():
    sizes = "--nodes=2", "--running=2", "--pods=1", "--waiting=0", "--arrivals=15", "--rate=10"
    assert main(["waiting", "basic", *sizes]) == 0


@pytest.mark.extended
def test_growth_draws_each_workload(tmp_path):
    assert main(["growth", "basic", "spread", *TINY, f"--plot={tmp_path / 'growth.svg'}"]) == 0
    assert ">spread<" in (tmp_path / "growth.svg").read_text()


@pytest.mark.extended
def test_each_endpoint_is_timed(capsys):
    assert main(["endpoints", *TINY]) == 0
    assert "`/debug/cache`" in [each[0] for each in rows(capsys.readouterr().out)]


@pytest.mark.extended
def test_packing_is_timed_for_each_kind_of_pod(capsys):
    assert main(["packing", *TINY]) == 0
    assert "48 shapes" in [each[0] for each in rows(capsys.readouterr().out)]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("arguments", "cell"),
    [
        (["gangs", "--arrivals=5"], "in one rack"),
        (["queues", "--queues=4", "--waiting=40"], "Jobs arrive and wait"),
    ],
)
def test_the_batch_preset_is_timed(arguments, cell, capsys):
    assert main([*arguments, *TINY]) == 0
    assert cell in [each[0] for each in rows(capsys.readouterr().out)]


def test_claims_are_timed_cold_and_warm(capsys):
    assert main(["claims", *TINY]) == 0
    assert "Fits nowhere" in [each[0] for each in rows(capsys.readouterr().out)]


def test_a_workload_that_cannot_fit_is_refused(capsys):
    assert main(["anti-affinity", "--nodes=5", "--pods=9"]) == 1
    assert "needs a node, and there are 5" in capsys.readouterr().err


def test_the_clock_leaves_out_the_harness(monkeypatch):
    spent = 0
    monkeypatch.setattr(time, "thread_time", lambda: spent)
    clock = Clock()
    spent += 1
    with clock.stopped():
        spent += 10
        with clock.stopped():
            spent += 100
    spent += 2
    assert clock() == 3


def placed(workload, hosts, *others):
    """The workload's pods on the nodes of these numbers. `others` take the place of what has their names."""
    manifests = [*map(worker, range(12)), *WORKLOADS[workload].fixtures(Size(12, 12, 1))]
    for number, host in hosts.items():
        *claims, pod = WORKLOADS[workload].unit(number)
        where = {
            "metadata": {"uid": str(number)},
            "spec": {"nodeName": host if host is None else node_name(host)},
        }
        manifests += [*claims, merge(pod, where)]
    found = {}
    for each in (*manifests, *others):
        found.setdefault(each["kind"], {})[each["metadata"]["name"]] = each
    return {kind: [*named.values()] for kind, named in found.items()}


def given(number, *cards, workload="devices"):
    status = allocated("", "node-0", *cards, users=[str(number)])["status"]
    return WORKLOADS[workload].unit(number)[0] | {"status": status}


def parts(workload, cards):
    """The pods of these numbers on the first node, each with a device."""
    claims = (given(number, card, workload=workload) for number, card in cards.items())
    return placed(workload, dict.fromkeys(cards, 0), *claims)


SELECTIVE = next(n for n in range(99) if WORKLOADS["mixed"].unit(n)[0]["spec"].get("nodeSelector"))
POOLLESS = merge(worker(0), {"metadata": {"labels": {"pool": None}}})
GATED = next(WORKLOADS["gated"].fixtures(Size(12, 12, 1)))
FAULTS = {
    "is not on a node": placed("basic", {0: None}),
    "has too little cpu": placed("basic", dict.fromkeys(range(41), 0)),
    "outside its node selector": placed("mixed", {SELECTIVE: 0}, POOLLESS),
    "is not on its own node": placed("daemons", {0: 1}),
    "gated-0 has passed its gate": placed("gated", {}, merge(GATED, {"spec": {"nodeName": node_name(0)}})),
    "measured-0 is beside database-0": placed("namespaces", {0: 0, 1: 5}),  # The other is in staging.
    "shop is not spread": placed("service", dict.fromkeys(range(6), 0)),
    "web is not together": placed("affinity", {0: 0, 1: 1}),
    "web is not apart": placed("anti-affinity", {0: 0, 1: 0}),
    "web is skewed": placed("spread", dict.fromkeys(range(6), 0)),
    "has no volume of its own": placed("volumes", {6: 0}),
    "outside its volume's zone": placed("volumes", {0: 1}),
    "has too many volumes": placed("bound-volumes", {3 * n: 0 for n in range(volumes.ATTACH_LIMIT + 1)}),
    "has not reserved its claim": placed("devices", {0: 0}),
    "lacks its devices": placed("devices", {1: 0}, given(1, "gpu-0")),
    "devices of two NUMA nodes": placed("devices", {2: 0}, given(2, "gpu-3", "gpu-4")),
    "gpu-0 is given twice": placed("devices", {0: 0, 4: 0}, given(0, "gpu-0"), given(4, "gpu-0")),
    "lacks its part of a GPU": placed("shared-gpus", {0: 0}),
    "gpu-0 has too little memory": parts("shared-gpus", dict.fromkeys((1, 2, 3), "gpu-0")),
    "has another partition": parts("partitioned-gpus", {0: "2g-0-gpu-0"}),
    "block-1 is given twice": parts("partitioned-gpus", {0: "1g-1-gpu-0", 1: "2g-0-gpu-0"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_audit_finds_each_fault(fault):
    with pytest.raises(BenchmarkError, match=f"^1 invalid placements: .*{fault}$"):
        audit(FAULTS[fault])


def test_the_audit_finds_an_evicted_pod():
    with pytest.raises(BenchmarkError, match="1 of the pods are gone"):
        audit(placed("some-preemptors", {0: 0, 1: 0}), 3)


async def test_the_contenders_take_turns_and_medians_are_reported():
    turns, results = [], iter([(8, 1), (1, 1), (2, 1), (90, 1), (4, 1), (2, 1)])

    async def heat(name):
        turns.append(name)
        return next(results)

    cells = await compared(heat, SimpleNamespace(alone=False, rounds=3))
    assert turns == ["kube-scheduler", "kubesched"] * 3
    assert cells == ["2.00 / 4.00 = **0.50x**", "1.00 / 1.00 = **1.00x**"]


@pytest.mark.extended
def test_each_large_object_is_measured(capsys):
    assert main(["objects", "--nodes=4", "--running=4", "--pods=1", "--entries=20"]) == 0
    assert [each[0] for each in rows(capsys.readouterr().out)] == ["none", *CASES]
