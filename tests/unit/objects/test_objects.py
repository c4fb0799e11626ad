import copy
import json
from fractions import Fraction

import pytest

from kubesched.objects import Node, Pod, Requirement, Resources, parse_quantity
from tests.support.builders import node, pod


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2", 2),
        (0.1, "1/10"),
        ("250m", "1/4"),
        ("1.5Gi", 3 << 29),
        ("1k", 1000),
        ("1e3", 1000),
        ("1E", 10**18),
        (".5", "1/2"),
    ],
)
def test_quantities(text, value):
    assert parse_quantity(text) == Fraction(value)


@pytest.mark.parametrize("text", ["", "1K", "1GB", "1 Gi", "Mi", "1e9999", "1_000", True, None, "nan"])
def test_not_quantities(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


def test_resources_round_up_saturate_and_cannot_be_changed():
    resources = Resources.parse({"cpu": "100u", "memory": "1.1Gi", "ephemeral-storage": "9000Ei"})
    assert (
        resources
        == {"cpu": 1, "memory": 1181116007, "ephemeral-storage": 1 << 61}
        == copy.deepcopy(resources)
    )
    assert resources["example.com/gpu"] == 0
    with pytest.raises(TypeError, match="cannot be changed"):
        resources["cpu"] = 5


@pytest.mark.parametrize(
    ("value", "accepted"),
    [("10", True), ("+10", True), ("5", False), ("1_0", False), (" 10", False), (None, False)],
)
def test_comparisons_read_integers_as_go_does(value, accepted):
    assert Requirement("key", "Gt", ("5",)).accepts(value) is accepted


def test_the_manifest_keeps_unmodelled_fields_and_drops_managed_ones():
    original = pod("p", dnsPolicy="None")
    managed = {**original, "metadata": {**original["metadata"], "managedFields": [{"manager": "kubectl"}]}}
    decoded = Pod.from_manifest(managed)
    assert decoded.manifest() == original
    assert b"kubectl" not in decoded._json


def test_null_is_absent():
    assert Node.from_json(json.dumps(node("n", taints=None)).encode()).spec.taints == ()


@pytest.mark.parametrize(
    "data",
    [
        b'{"finalizers": [], "metadata": {"managedFields" : []}}',
        b'{"metadata":{"annotations":{"managedFields":"x"},"managedFields":[{"manager":"m"}]}}',
        b'{"metadata":{"managedFields":[{"manager":"\\u003c"}]},"spec":{"taints":null}}',
        b'{"metadata":{"managedFields":null}}',
    ],
)
def test_dropping_managed_fields_changes_nothing_else(data):
    expected, decoded = {"apiVersion": "v1", "kind": "Node", **json.loads(data)}, Node.from_json(data)
    del expected["metadata"]["managedFields"]
    assert (decoded.manifest(), decoded.metadata) == (expected, Node.from_manifest(expected).metadata)
