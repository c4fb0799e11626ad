"""Files as people save them, and files meant to exhaust the reader."""

import codecs
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubesched.config import _yaml
from kubesched.config._documents import read_document, read_documents
from kubesched.config._errors import InputError
from kubesched.config.v1._writing import to_yaml

TEXT = "# Größe\nkind: Pod\nspec:\n  ports: [80]\n"
DATA = {"kind": "Pod", "spec": {"ports": [80]}}


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_documents):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + TEXT.encode(),
        *(TEXT.replace("\n", "\r\n").encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r"),
        f"---\n# nothing\n---\n{TEXT}...\n---\n",
        json.dumps(DATA, indent="\t"),
        json.dumps(DATA).encode("utf-16"),
        '{"kind": "Pod", "spec": {"ports": [80.0]}}',
        json.dumps(DATA, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        '{"kind": "Pod", "spec": {"ports": [80]},\r\n}',
        '{"kind": "Pod",\n  # A comment.\n  "spec": {"ports": [80]}}',
        "{kind: Pod, spec: {ports: [80]}}",
        "<<: [{kind: Node, spec: {ports: [80]}}, {spec: 1}]\nkind: Pod",
    ],
)
def test_every_way_to_save_it_reads_the_same(read, content):
    assert read(content) == [DATA]
    assert read(content, read_document).data == DATA


def test_json_that_yaml_cannot_read(read):
    data = {"note": "\N{ROCKET}", "k" * 2000: 1}
    assert read(json.dumps(data)) == [data]
    assert read(json.dumps(data), read_document).data == data


def test_duplicate_keys_in_json(read, caplog):
    text = '{"a": {"b": 1,\n"b": 2}}'
    positions = read(text, read_document).positions
    assert (positions.duplicates, positions.lines["a", "b"], caplog.messages) == ([(("a", "b"), 1)], 2, [])
    assert read(text) == [{"a": {"b": 2}}]
    assert caplog.messages[0].endswith("file: duplicate key 'b'; the last counts")


def test_an_anchor_may_be_defined_again(read):
    assert read("- &x 1\n- *x\n- &x 2\n- *x") == [[1, 1, 2, 2]]


@pytest.mark.parametrize("start", ["{a: ", '{"a": '])
def test_the_nesting_limit_is_exact(read, start):
    assert read(start * 100 + "1" + "}" * 100)
    with pytest.raises(InputError, match="nested more than 100"):
        read(start * 101 + "1" + "}" * 101)


def test_joined_files(read):
    assert read(f"\ufeff{TEXT}---\n\ufeff{TEXT}") == [DATA, DATA]
    assert read(json.dumps(DATA) + "\n" + json.dumps(DATA, indent=2)) == [DATA, DATA]
    assert read(json.dumps(DATA) + "\n---\n" + TEXT) == [DATA, DATA]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e3", 1000), ("4.0", 4), ("0.5", 0.5), ("0644", 420), ("0x1F", 31), ("1_000", 1000), ("-3", -3)],
        *[
            ("yes", True),
            ("Off", False),
            ("~", None),
            ("", None),
            ("'1'", "1"),
            ("!!str 1", "1"),
            ("!!int '1'", 1),
        ],
        *[
            (same, same)
            for same in ("1:30", "2024-01-02", ".inf", "1e999", "100m", "1.2.3", "=", "-.", "9" * 5000)
        ],
    ],
    ids=lambda each: str(each)[:12],
)
def test_scalars_are_read_as_kubernetes_reads_them(read, text, value):
    (document,) = read(f"80: {text}")
    assert document == {"80": value}
    assert type(document["80"]) is type(value)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(10**18), 10**18) | st.text("ab :#-\n'\"é{<"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("ab1 :<"), inner),
        max_leaves=20,
    ),
    st.booleans(),
)
def test_it_reads_what_pyyaml_writes(value, flow):
    data = {"first": value, "aliased": value}
    text = yaml.safe_dump(data, default_flow_style=flow)
    assert [
        [each for each, _ in _yaml.Loader("f", text.encode(), locate=locate).documents()]
        for locate in (True, False)
    ] == [[data]] * 2


def test_what_is_written_reads_back_the_same(read):
    data = {"text": ["1e3", "0o17", "1.10", "y", "no", "Größe"], "numbers": [1, 0.5, -3]}
    assert read(to_yaml(data)) == [data]
    assert "'y'" in to_yaml(data)


def bomb(levels=12):
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", ":3: duplicate key 'a'"),
        ('{"a": 1,}', ":1: bad JSON"),
        ('{"a": 1\n"b": 2}', ":2: bad JSON: Expecting ','"),
        ("größe:\r\n\tb: 1", ":2: bad YAML at '\\t'"),
        ("a: 1\n\x1a", ":2: bad YAML: control characters"),
        ("a: 1\nb: {{ .Values.b }}", ":2: a key must be plain text; is this a template"),
        ("a: 1\nb: \x07", ":2: bad YAML"),
        ("a: 1\nb: Größe".encode("cp1252"), ":2: not UTF-8"),
        ("```yaml\na: 1\n```", ":1: bad YAML at '`'"),
        ("a:\xa01\nb: 2", ":2: bad YAML"),
        ("a: !secret b", "unknown tag !secret"),
        ("a: &a [*a]", "no complete anchor"),
        ("<<: 1", "only mappings can be merged"),
        (bomb(), "aliases expand"),
        ("[" * 200 + "]" * 200, "nested more than 100"),
        ("[" * 1_000_000, "nest"),  # Newer versions of libyaml stop it themselves.
        ('{"a":' * 200 + "1" + "}" * 200, "nested more than 100"),
        ('{"a":' * 1_000_000, "nested more than 100"),
        (
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
            "nested more than 100",
        ),
        ('{"a": ' + "1" * 5000 + "}", "number is too long"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_refusal_names_the_cause(read, content, message):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert message in str(refusal.value)


def test_many_objects_may_share_an_anchor(read):
    spec = {f"key{n}": "value" for n in range(30)}
    text = f"- &spec {spec}\n" + "- {name: some-name, spec: *spec}\n" * 30_000
    assert read(text)[0][-1]["spec"] == spec


def test_size_limits(read, tmp_path):
    with pytest.raises(InputError, match="limit of 4 MiB"):
        read("#" * (5 << 20), read_document)
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(InputError, match="limit of 1024 MiB"):
        read_documents(tmp_path / "sparse")
