"""The race of `make bench`, at a size that shows only that it works."""

import pytest

from tests.benchmarks.__main__ import main


@pytest.mark.parametrize(
    "workloads", [["volumes"], pytest.param(["preemption", "devices"], marks=pytest.mark.extended)]
)
def test_both_schedulers_finish_and_pass_the_audit(workloads, capsys):
    assert main([*workloads, "--nodes=15", "--running=15", "--pods=10", "--arrivals=2"]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    table = {row[0].removeprefix("| "): dict(zip(rows[0], row, strict=True)) for row in rows[1:]}
    assert [*table] == workloads
    assert table[workloads[-1]]["Events a pod"] == "1.00 / 1.00 = **1.00x**"
