"""Dumps are packed as they are read. That must save memory, and change nothing else."""

import json
import tracemalloc

import pytest
import yaml

from kubesched import InputError, Snapshot
from kubesched.objects._object import without_nulls
from kubesched.simulation.input._manifests import read_manifests
from kubesched.simulation.input._source import Packed, Source
from tests.benchmarks.dump import write
from tests.support.builders import manifest, node, pod, workload
from tests.support.dumps import dumped, running

FORMATS = pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump], ids=["json", "yaml"])


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "dump").write_text(text, encoding="utf-8")
        return [each.read() for each in read_manifests([str(path)])]

    return read


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "items": items, "kind": kind}


@FORMATS
def test_only_managed_fields_and_nulls_are_lost(read, dump):
    kept = dumped(pod("a", annotations={"note": "\N{ROCKET}"}, status={"x": None}, unheardOf=[1, 0.5, "1"]))
    managed = {**kept, "metadata": {**kept["metadata"], "managedFields": [{"fieldsV1": {"f:spec": {}}}]}}
    assert read(dump(listed(managed, node("b")))) == [without_nulls(kept), node("b")]
    assert read(dump(managed)) == [without_nulls(kept)]


@FORMATS
def test_the_items_of_a_typed_list_get_its_type(read, dump):
    bare = {key: value for key, value in dumped(pod("a")).items() if key not in ("apiVersion", "kind")}
    assert read(dump(listed(bare, kind="PodList"))) == [dumped(pod("a"))]
    with pytest.raises(InputError, match=r"needs an apiVersion and a kind \(items\[0\]\)"):
        read(dump(listed(bare)))


@FORMATS
@pytest.mark.parametrize("field", ["items", "objects"])
def test_objects_inside_another_stay_there(read, dump, field):
    bundle = dumped(manifest("example.com/v1", "Bundle", "b", **{field: [dumped(pod("a"))]}))
    assert read(dump(bundle)) == [bundle]


def test_aliases_reach_into_what_was_packed_or_passed_over(read):
    first, second = read("""
        apiVersion: v1
        kind: List
        items:
        - &first
          apiVersion: v1
          kind: Node
          metadata: {name: a, uid: a, resourceVersion: "1", managedFields: [{x: &disk {disk: ssd}}, *disk]}
        - {<<: *first, metadata: {name: b, labels: *disk}}
    """)
    assert first["metadata"] == {"name": "a", "uid": "a", "resourceVersion": "1"}
    assert (second["kind"], second["metadata"]) == ("Node", {"name": "b", "labels": {"disk": "ssd"}})


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"items": [{"a": 1},\n {"a": 1} {}]}', ":2: bad JSON: Expecting ','"),
        ('{"items": [{"a": 1},\n', ":2: bad JSON: Expecting value"),
        ('{"items": [' + "[" * 200 + "]" * 200 + "]}", "nested more than 100"),
        ("metadata:\n  managedFields: " + "[" * 200, "nested more than 100"),
        ("metadata:\n  managedFields: [{a: 1\n", "bad YAML"),
    ],
    ids=lambda each: each[:24],
)
def test_a_broken_dump_is_refused(read, text, error):
    with pytest.raises(InputError, match=error):
        read(text)


def test_large_yaml_gets_advice(read, caplog, monkeypatch):
    monkeypatch.setattr("kubesched.config._documents._SLOW_YAML_MIB", 0)
    read(json.dumps(node("a")))
    assert caplog.messages == []
    read(yaml.safe_dump(node("a")))
    assert "`kubectl get -o json`, takes about half the time" in caplog.text


async def test_no_question_unpacks_pods_nodes_or_unrelated_kinds(tmp_path, monkeypatch):
    objects = [dumped(node("a")), dumped(node("b")), dumped(manifest("v1", "ConfigMap", "settings"))]
    objects += running(workload("Deployment", "web", {"schedulerName": "kubesched"}, replicas=2), "a", None)
    (path := tmp_path / "dump.json").write_text(json.dumps(listed(*objects)))
    copies, copy = [], Source.copy
    monkeypatch.setattr(Source, "copy", lambda self: copies.append(copy(self)) or copies[-1])
    snapshot = await Snapshot.load(path)
    assert len((await snapshot.diagnose()).pods) == 1
    assert (await snapshot.simulate(pod("new"), drain=["a"])).fits
    assert len(copies) == 2 * len(objects) + 1
    assert {each.kind for each in copies if each.dumped and not isinstance(each._content, Packed)} <= {
        "Deployment"
    }


@pytest.mark.extended
async def test_memory_grows_by_less_than_three_times_the_file(tmp_path):
    async def measured(nodes):
        write(path := tmp_path / f"{nodes}.yaml", "yaml", nodes)
        tracemalloc.start()
        try:
            await (await Snapshot.load(path)).explain("pending")
            return tracemalloc.get_traced_memory()[1], path.stat().st_size
        finally:
            tracemalloc.stop()

    await measured(1)  # It imports the plugins.
    (small, small_file), (large, large_file) = await measured(4), await measured(10)
    assert large - small < 3 * (large_file - small_file)
