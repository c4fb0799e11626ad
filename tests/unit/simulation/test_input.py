import io
import json

import pytest
import yaml

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import manifest, node, pod, workload
from tests.support.dumps import dumped, running

WEB = workload("Deployment", "web")


def pods(output):
    return [each["pod"] for each in json.loads(output)["pods"]]


def test_a_folder_is_read_with_its_subfolders(command):
    files = {
        "in/nodes.JSON": json.dumps(node("a")),
        "in/deep/er/p.yml": [pod("p")],
        "in/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
        "in/empty.yaml": "",
        "in/README.md": "# [",
        "in/.git/x.yaml": "[",
    }
    status, output, _ = command("simulate", "-f", "in", "-o=json", **files)
    assert (status, pods(output)) == (0, ["default/p"])


def test_helm_output_on_standard_input(command, monkeypatch):
    def chart(name, hook=None):
        annotations = {"helm.sh/hook": hook} if hook else None
        return merge(pod(name), {"metadata": {"namespace": None, "annotations": annotations}})

    documents = [
        chart("app"),
        chart("migrate", "pre-install,pre-upgrade"),
        chart("t", "test"),
        chart("d", "pre-delete"),
    ]
    text = "---\n# Source: empty.yaml\n" + "".join(
        f"---\n# Source: x.yaml\n{yaml.safe_dump(each)}" for each in documents
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    status, output, _ = command("simulate", "-f", "nodes", "-", "-n", "shop", "-o=json", nodes=[node("a")])
    assert (status, pods(output)) == (0, ["shop/migrate", "shop/app"])


def test_a_repeated_key_is_an_error_only_where_documents_have_run_together(command, caplog):
    text = yaml.safe_dump(pod("p", "9")).replace("cpu: '9'", "cpu: '9'\n        cpu: '1'")
    assert command("simulate", "-f", "a", "f", a=[node("a")], f=text)[0] == 0
    assert caplog.messages == ["f:14: duplicate key 'cpu'; the last counts"]
    assert "is a --- missing" in command("simulate", "-f", "f", f=text + text)[2]


def test_nothing_on_standard_input_is_not_a_pass(command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO()))
    assert command("simulate", "-f", "-") == (2, "", "kubesched: standard input: empty\n")
    assert command("simulate", "-f", "f", f="# Nothing.") == (2, "", "kubesched: f: empty\n")


@pytest.mark.parametrize(("flags", "status"), [(["-f", "f"], 0), (["-f", "f", "--live"], 2), ([], 2)])
def test_the_kubeconfig_is_read_only_without_files_or_when_asked(command, flags, status):
    result = command("simulate", *flags, f=[node("a")])
    assert (result[0], "no such kubeconfig" in result[2]) == (status, bool(status))


def test_an_object_without_a_name_is_found_by_its_position(command):
    listing = {"apiVersion": "v1", "kind": "List", "items": [node("b"), pod("")]}
    assert command("simulate", "-f", "f", f=[node("a"), listing])[2].endswith("(document 2) (items[1])\n")


def test_dumps_may_overlap_and_come_after_what_is_applied_over_them(simulate):
    dump = running(WEB, "a")
    assert len(simulate([workload("Deployment", "web", replicas=2), *dump, *dump, node("a")])["pods"]) == 1


def test_a_pod_is_made_anew_only_if_its_spec_differs(simulate):
    cluster = [node("a"), dumped(pod("p", "1", on="a"))]
    assert simulate([*cluster, pod("p", "1000m")])["pods"] == []
    assert simulate([*cluster, pod("p", "4")])["placed"] == {"p": "a"}


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (workload("Deployment", "w", replicas="3"), "Expected `int`, got `str` - at `spec.replicas`"),
        (workload("Deployment", "w", replicas=-1), "at `spec.replicas`"),
        (workload("Job", "w", parallelism=10**9), "<= 150000 - at `spec.parallelism`"),
        (workload("Job", "w", completionMode="Indexed"), "spec.completions is missing"),
        (
            workload("DaemonSet", "w", {"cpu": "lots"}),
            "at `spec.template.spec.containers[0].resources.requests`",
        ),
        (
            workload("StatefulSet", "w", {"priorityClassName": "gold"}),
            "spec.template.spec.priorityClassName: there is no",
        ),
        (workload("Deployment", "w", {"containers": []}), "spec.template.spec.containers is empty"),
        (workload("ReplicaSet", "w", {"labels": {"app": "other"}}), "spec.selector does not match"),
        (
            workload("Job", "w", {"volumes": [{"name": "v", "ephemeral": {}}]}),
            "spec.template.spec.volumes[0].ephemeral",
        ),
        (workload("ReplicationController", "w") | {"spec": {"template": 5}}, "at `spec.template`"),
        (
            manifest(
                "storage.k8s.io/v1", "CSINode", "w", spec={"drivers": [{"name": "d", "topologyKeys": 5}]}
            ),
            "at `spec.drivers[0].topologyKeys`",
        ),
        (
            workload("Deployment", "w") | {"apiVersion": "extensions/v1beta1"},
            "did you mean Deployment of apps/v1?",
        ),
        (workload("Deployment", "w", selector=None), "spec.selector is missing"),
        (
            workload("Deployment", "w", template=None) | {"spec": {}},
            "missing required field `template` - at `spec`",
        ),
        (
            workload("Deployment", "w", strategy={"rollingUpdate": {"maxSurge": "a"}}),
            "spec.strategy.rollingUpdate.maxSurge",
        ),
        (
            workload("StatefulSet", "w", volumeClaimTemplates=[{"metadata": {}}]),
            "at `spec.volumeClaimTemplates[0]`",
        ),
    ],
)
def test_a_bad_manifest_is_named_with_its_file_and_field(command, bad, complaint):
    status, output, errors = command("simulate", "-f", "f", f=[node("a"), bad])
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert errors.startswith(f"kubesched: f: {bad['kind']} w: ")
    assert complaint in errors


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--drain=wroker"], "did you mean worker?"),
        (["--drain=a=b=c"], "no node has the name or the labels 'a=b=c'"),
        (["--drain="], "no node has"),
        (["--add-nodes=2:pool=gpu"], "no node has"),
        (["--copies-of=webb"], "did you mean web?"),
        (["--compare", "a", "b", "--config=c"], "does not go with --compare"),
        (["--html=missing/page.html"], "missing/page.html: No such file"),
    ],
)
def test_a_question_that_cannot_be_answered_gets_one_line(command, flags, complaint):
    status, _, errors = command("simulate", "-f", "f", *flags, f=[node("worker"), WEB])
    assert (status, errors.count("\n")) == (2, 1)
    assert complaint in errors


@pytest.mark.parametrize("content", ['{"gitVersion": "v1.34.3"}', '[{"groupVersion": "v1"}]', "replicas: 3"])
def test_a_folders_other_files_are_passed_over_with_a_warning(command, caplog, content):
    files = {"bundle/nodes.yaml": [node("a")], "bundle/other.json": content}
    assert command("simulate", "-f", "bundle", "--strict", **files)[0] == 0
    assert caplog.messages == [
        "bundle/other.json: passed over, since it has neither an apiVersion nor a kind"
    ]
    assert command("simulate", "-f", "bundle/other.json")[0] == 2


@pytest.mark.parametrize("content", ['{"gitVersion": ', "kind: Pod", '[{"metadata": {"name": "p"}}]'])
def test_a_folders_broken_files_stay_bad_input(command, content):
    assert command("simulate", "-f", "d", **{"d/nodes.yaml": [node("a")], "d/other.json": content})[0] == 2


def test_a_cluster_info_dump_is_read_without_its_logs(command):
    nodes, listed = (
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [each]}) for each in (node("a"), pod("p"))
    )
    start, end = (f"==== {word} logs for container c of pod default/p ====\n" for word in ("START", "END"))
    dump = f'{nodes}\n{start}{{"kind": "Pod"}}\n---\nno newline{end}{listed}\n'
    status, output, _ = command("simulate", "-f", "f", "-o=json", f=dump)
    assert (status, pods(output)) == (0, ["default/p"])
    assert "--output-directory" in command("simulate", "-f", "f", f=f"{nodes}\n{start}cut short")[2]
