import re

import pytest
from kubernetes_asyncio.client import models

from kubesched import Pod
from kubesched.simulation.controllers._workloads.model import Model
from kubesched.simulation.input._unknown_fields import unknown_fields
from tests.support.builders import node, pod, workload


def container(**fields):
    return pod("w", containers=[{"name": "c", **fields}])


@pytest.mark.parametrize(
    ("given", "warning"),
    [
        (workload("Deployment", "w", replica=9), "`spec.replica` is not read; did you mean replicas?"),
        (
            workload("Job", "w", {"nodeselector": {"a": "b"}}),
            "`spec.template.spec.nodeselector` is not read; did you mean nodeSelector?",
        ),
        (
            container(resources={"request": {"cpu": "9"}}),
            "`spec.containers[0].resources.request` is not read; did you mean requests?",
        ),
        (
            container(requests={"cpu": "9"}),
            "`spec.containers[0].requests` is not read; is it indented wrongly?",
        ),
        (workload("StatefulSet", "w", affinity={}), "`spec.affinity` is not read; is it indented wrongly?"),
    ],
)
def test_a_slip_that_changes_the_answer_is_pointed_out(command, caplog, given, warning):
    command("simulate", "-f", "f", f=[node("a"), given])
    assert caplog.messages == [f"f: {given['kind']} w: {warning}"]


def with_every_field(name):
    model = getattr(models, re.sub(r"list\[(.*)\]", r"\1", name, flags=re.IGNORECASE), None)
    if model is None:
        return None
    return {key: with_every_field(model.openapi_types[field]) for field, key in model.attribute_map.items()}


@pytest.mark.parametrize(
    "kind", ["Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"]
)
def test_no_field_of_the_api_is_taken_for_a_slip(kind):
    full = with_every_field(f"V1{kind}")
    assert "topologyKey" in str(full)
    assert list(unknown_fields(Pod if kind == "Pod" else Model, full)) == []
