"""examples/chart, with the real helm on a control plane that has an audit log."""

import json
import subprocess
from itertools import product
from types import SimpleNamespace

import pytest
import yaml

from kubesched import Configuration
from tests.support import binaries
from tests.support.admin import eventually
from tests.support.batch import job
from tests.support.builders import enabling, manifest, node, pod
from tests.support.configs import kubesched
from tests.support.controlplane import stop
from tests.support.crds import crd
from tests.support.deployment import CHART, DEPLOY, audited, kubectl, rendered, start_replica
from tests.support.endpoints import Endpoints, token_of
from tests.support.examples import EXAMPLES, confined

pytestmark = pytest.mark.extended

NAMESPACE, RELEASE, NAME = "scheduling", "blue", "blue-kubesched"  # None is a default.
NO_SPOT = f"--set-file=plugins.rules={EXAMPLES / 'plugins/rules.py'}"
HELMS_OWN = {f"app.kubernetes.io/{each}" for each in ("instance", "version", "managed-by")}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with audited(tmp_path_factory.mktemp("audit"), f"system:serviceaccount:{NAMESPACE}:{NAME}") as plane:
        restricted = yaml.safe_load((DEPLOY / "base/namespace.yaml").read_text())
        restricted["metadata"]["name"] = NAMESPACE
        operators = {"ServiceMonitor": "servicemonitors", "PrometheusRule": "prometheusrules"}
        kinds = [
            crd(SimpleNamespace(api_version="monitoring.coreos.com/v1", kind=kind, plural=plural), v1=True)
            for kind, plural in operators.items()
        ]
        kubectl(plane, "apply", "--filename=-", stdin=yaml.safe_dump_all([restricted, *kinds]))
        kubectl(plane, "apply", "--kustomize", DEPLOY / "batch/crds")
        kubectl(plane, "wait", "--for=condition=Established", "crd", "--all")
        yield plane


def helm(plane, *arguments, values=None, refused=False):
    program = binaries.install("helm", "kubernetes-helm") / "helm"
    command = [*confined(plane), program, *arguments, *(["--values=-"] if values else [])]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert bool(result.returncode) == refused, result.stdout + result.stderr
    if refused:
        return result.stderr
    assert result.stderr == ""  # Such as a warning of Pod Security, or about an unknown field.
    return result.stdout


def template(plane, values=None, *flags, name="kubesched"):
    text = helm(plane, "template", name, CHART, f"--namespace={name}", *flags, values=values)
    return [each for each in yaml.safe_load_all(text) if each]


def the(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


@pytest.fixture
def install(plane, admin, processes):
    """Installs or upgrades the release, and runs one replica of it until that is ready."""

    async def install(values=None, *flags):
        helm(plane, "upgrade", "--install", RELEASE, CHART, "-n", NAMESPACE, *flags, values=values)
        endpoints = Endpoints()
        processes.append(await start_replica(plane, admin, endpoints, namespace=NAMESPACE))
        await endpoints.wait_for("/readyz")
        return endpoints

    before = len(plane.audit())
    yield install
    for process in processes:
        stop(process)
    helm(plane, "uninstall", RELEASE, "-n", NAMESPACE)
    kubectl(plane, "delete", "leases", "--all", "-n", NAMESPACE)
    decisions = [(each["annotations"], each["requestURI"]) for each in plane.audit()[before:]]
    assert decisions
    assert [uri for notes, uri in decisions if notes["authorization.k8s.io/decision"] != "allow"] == []


def grants(rules):
    return {
        grant
        for rule in rules
        for grant in product(
            rule.get("apiGroups", [None]),
            rule.get("resources") or rule["nonResourceURLs"],
            rule.get("resourceNames", [None]),
            rule["verbs"],
        )
    }


def without_helms_labels(value):
    if isinstance(value, dict):
        return {key: without_helms_labels(each) for key, each in value.items() if key not in HELMS_OWN}
    return [*map(without_helms_labels, value)] if isinstance(value, list) else value


def meaning(objects, folder):
    """By kind and name, with the configuration in force in place of the flags and files that spell it."""
    found = {(each["kind"], each["metadata"]["name"]): each for each in without_helms_labels(objects)}
    namespace = the("Deployment", objects)["metadata"]["namespace"]
    found.pop(("Namespace", namespace), None)  # Helm needs it before the chart.
    if extra := found.pop(("ClusterRole", "kubesched-batch"), None):  # An overlay cannot add to a role.
        found["ClusterRole", "kubesched"]["rules"] += extra["rules"]
        del found["ClusterRoleBinding", "kubesched-batch"]
    for each in found.values():
        if each["kind"].endswith("Role"):
            each["rules"] = grants(each["rules"])
        elif each["kind"] == "FlowSchema":  # kustomize takes it for a namespaced kind.
            each["metadata"].pop("namespace", None)
    spec = the("Deployment", found.values())["spec"]["template"]["spec"]
    folder.mkdir()
    for name, text in found.pop(("ConfigMap", spec["volumes"][0]["configMap"].pop("name")))["data"].items():
        (folder / name).write_text(text)
    flags = [each.replace("/etc/kubesched", str(folder)) for each in spec["containers"][0].pop("args")]
    assert kubesched(*flags, f"--write-config-to={folder / 'in-force'}")[0] == 0
    config = yaml.safe_load((folder / "in-force").read_text())
    if dry_run := "--dry-run" in flags:
        del config["leaderElection"]
    return {**found, "configuration": config, "dry run": dry_run}


@pytest.mark.parametrize(
    ("folder", "name", "values"),
    [
        ("base", "kubesched", {}),
        ("batch", "kubesched", {"preset": "batch"}),
        ("monitoring", "kubesched", {"monitoring": {"enabled": True}}),
        ("dry-run", "kubesched-dry-run", {"dryRun": True}),
    ],
)
def test_the_chart_and_the_kustomize_folders_install_the_same(plane, tmp_path, folder, name, values):
    helm(plane, "lint", "--strict", CHART, values=values)
    chart = meaning(template(plane, values, name=name), tmp_path / "chart")
    assert chart == meaning(rendered(plane, DEPLOY / folder), tmp_path / "kustomize")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"dryrun": True}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"preset": "gpu"}, "batch"),
        ({"schedulerName": "a b"}, "schedulerName"),
        ({"config": {"profile": []}}, "profile"),
        ({"plugins": {"rules.py": "x"}}, "rules.py"),
        ({"extraRules": [{"resources": ["secrets"]}]}, "verbs"),
        ({"preset": "batch", "config": {"parallelism": 4}}, "does not go with config"),
        ({"plugins": {"rules": "x"}, "config": {"parallelism": 4}}, "config.profiles enables them"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "set replicas to 1"),
    ],
)
def test_wrong_values_are_refused(plane, values, complaint):
    assert complaint in helm(plane, "template", CHART, values=values, refused=True)


def test_the_schema_has_every_value_and_every_field_of_a_configuration():
    known = json.loads((CHART / "values.schema.json").read_text())["properties"]
    assert known.keys() - {"global", "enabled"} == yaml.safe_load((CHART / "values.yaml").read_text()).keys()
    assert known["config"]["properties"].keys() == {f.alias for f in Configuration.model_fields.values()}


def test_a_plugins_source_arrives_unchanged_and_a_change_rolls_the_pods(plane):
    source = '\tx = "{{ .Release.Name }} é: #"  \r\n---\n\n' + "y = 1  " * 40 + "\n\n"
    before, after = (template(plane, {"plugins": {"_shared": each}}) for each in (source, source + "#"))
    assert the("ConfigMap", before)["data"] == {"_shared.py": source}
    assert "--plugin" not in str(the("Deployment", before))
    assert the("Deployment", before)["spec"]["template"] != the("Deployment", after)["spec"]["template"]


def test_no_quota_limits_the_clusters_own_pods(plane):
    assert "ResourceQuota" not in [each["kind"] for each in template(plane, name="kube-system")]


def test_a_replica_without_a_lease_is_replaced_and_never_doubled(plane):
    objects = template(plane, {"replicas": 1, "config": {"leaderElection": {"leaderElect": False}}})
    assert the("Deployment", objects)["spec"]["strategy"] == {"type": "Recreate"}


async def test_a_plugin_file_and_then_a_configuration(admin, install, processes):
    await admin.create(node("spot", labels={"spot": "true"}))
    await install({"schedulerName": "blue"}, NO_SPOT)
    assert await admin.bound(await admin.create(pod("web", schedulerName="blue"))) == "spot"
    database = await admin.create(pod("db", labels={"tier": "db"}, schedulerName="blue"))
    assert "databases stay off spot nodes" in (await admin.refusal(database))["message"]
    stop(processes[0])

    election = {"resourceName": "other", "resourceNamespace": "default"}
    profiles = [{}, {"schedulerName": "careful", **enabling("NoSpot")}]
    config = {"leaderElection": election, "profiles": profiles, "podMaxBackoffSeconds": 1_000_000}
    await install({"schedulerName": "blue", "config": config}, NO_SPOT)
    assert await admin.bound(database) == "spot"
    careful = await admin.create(pod("db-2", labels={"tier": "db"}, schedulerName="careful"))
    assert "databases stay off spot nodes" in (await admin.refusal(careful))["message"]
    assert await admin.get(manifest("coordination.k8s.io/v1", "Lease", "other", "default"))


async def test_the_batch_preset_with_everything_else(plane, admin, install):
    extras = {
        "image": {"repository": "registry.example.com/kubesched", "digest": "sha256:" + "0" * 64},
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"team": "platform"},
        "env": [{"name": "TZ", "value": "UTC"}],
        "extraVolumes": [{"name": "token", "secret": {"secretName": "token"}}],
        "extraVolumeMounts": [{"name": "token", "mountPath": "/token"}],
        "extraArgs": ["--kube-api-qps=200"],
        "featureGates": {"StorageCapacityScoring": True},
        "monitoring": {"enabled": True, "labels": {"release": "prometheus"}},
        "dashboard": {"enabled": True},
    }
    endpoints = await install({"preset": "batch", **extras})
    group, *members = job("train", 2, gpus=0, cpu="3", schedulerName="kubesched")
    await admin.create(node("a"), group, *members)
    assert "train" in (await admin.refusal(members[0]))["message"]
    await admin.create(node("b"))
    assert {await admin.bound(each) for each in members} == {"a", "b"}

    assert '"qps":200' in (await endpoints.get("/configz", plane.token)).text.replace(" ", "")
    reader = await token_of(admin, f"{NAME}-metrics-reader", NAMESPACE)
    assert [(await endpoints.get(path, reader)).status for path in ("/metrics", "/configz")] == [200, 403]
    (service,) = await admin.list("v1", "Service", NAMESPACE)
    (alerts,) = await admin.list("monitoring.coreos.com/v1", "PrometheusRule", NAMESPACE)
    assert alerts["metadata"]["labels"]["release"] == "prometheus"
    for alert in alerts["spec"]["groups"][0]["rules"]:
        assert f'job="{service["metadata"]["name"]}"' in alert["expr"]
    dashboard = await admin.get(manifest("v1", "ConfigMap", f"{NAME}-dashboard", NAMESPACE))
    assert dashboard["data"] == {"kubesched.json": (CHART / "files/dashboard.json").read_text()}


async def test_a_dry_run_judges_and_can_only_read(admin, install, processes):
    rule = {"apiGroups": ["example.com"], "resources": ["freezes"], "verbs": ["*"]}
    await admin.create(node("a"))
    web = await admin.create(pod("web"))
    await install({"dryRun": True, "preset": "batch", "extraRules": [rule]})
    await eventually(lambda: "Judging" in processes[0].log.read_text())
    binding = manifest("v1", "Binding", "web", "default", target={"kind": "Node", "name": "a"})
    await admin.request("POST", f"{await admin.path(web)}/binding", binding)
    await eventually(lambda: "default/web on a: feasible" in processes[0].log.read_text())
    role = await admin.get(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", NAME))
    beyond = {(what, verb) for _, what, _, verb in grants(role["rules"]) if verb not in ("list", "watch")}
    assert beyond == {("freezes", "get"), ("tokenreviews", "create"), ("subjectaccessreviews", "create")}
