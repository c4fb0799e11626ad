"""Which pods a namespace's policies refuse, in `simulate` and in a real API server. And a live cluster's."""

import asyncio
import json
import subprocess

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.admin import RequestError
from tests.support.builders import HOST, REQUIRED, manifest, node, pod, term, workload
from tests.support.in_process import run_command
from tests.support.policy_objects import autoscaler, enforcing, limit_range, quota
from tests.support.releases import RESTRICTED


def variant(context=None, container=None, **spec):
    """A pod that meets the restricted level, but for these changes."""
    own = {"name": "main", "image": "app", "securityContext": merge(RESTRICTED, context or {})}
    return pod("p", containers=[own | (container or {})], **spec)


def sized(requests=None, limits=None, **spec):
    return variant(container={"resources": {"requests": requests or {}, "limits": limits or {}}}, **spec)


SECURITY = [
    variant(),
    *(variant(**{field: True}) for field in ("hostNetwork", "hostPID", "hostIPC")),
    *(variant({field: None}) for field in RESTRICTED),
    variant(
        {"runAsNonRoot": None, "seccompProfile": None},
        securityContext={"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    ),
    variant(securityContext={"runAsNonRoot": False}),
    variant(securityContext={"seccompProfile": {"type": "Unconfined"}}),
    variant({"runAsUser": 0}),
    variant({"appArmorProfile": {"type": "Unconfined"}}),
    variant({"procMount": "Unmasked"}, hostUsers=False),
    variant({"runAsNonRoot": None}, hostUsers=False),
    variant(
        {"allowPrivilegeEscalation": None, "capabilities": None, "seccompProfile": None},
        os={"name": "windows"},
    ),
    *(variant({"capabilities": {"add": [name]}}) for name in ("NET_BIND_SERVICE", "CHOWN", "NET_RAW")),
    *(
        variant({"seLinuxOptions": each})
        for each in ({"type": "container_engine_t"}, {"type": "spc_t"}, {"user": "u"})
    ),
    *(
        variant(securityContext={"sysctls": [{"name": name, "value": "1"}]})
        for name in ("net.ipv4.tcp_rmem", "net.ipv4.tcp_keepalive_time", "net.core.somaxconn")
    ),
    *(
        variant(volumes=[{"name": "v", **source}])
        for source in ({"hostPath": {"path": "/"}}, {"nfs": {"server": "s", "path": "/"}}, {"emptyDir": {}})
    ),
    variant(container={"ports": [{"containerPort": 80, "hostPort": 80}]}),
    variant(container={"livenessProbe": {"tcpSocket": {"port": 80, "host": "example.com"}}}),
    variant(initContainers=[{"name": "init", "image": "app"}]),
]
SIDECAR = {"name": "side", "image": "app", "restartPolicy": "Always", "resources": {"limits": {"cpu": "1"}}}
SIZES = [
    sized(),
    sized({"cpu": "1"}),
    sized({"cpu": "200m"}, {"cpu": "1"}),
    sized({"memory": "1Gi"}, {"cpu": "3"}),
    sized(limits={"cpu": "1500m", "example.com/gpu": "1"}),
    sized(limits={"cpu": "1500m"}, initContainers=[SIDECAR]),
    sized(resources={"limits": {"cpu": "1"}}),
    sized({"cpu": "1"}, activeDeadlineSeconds=5),
    sized(affinity={"podAntiAffinity": {REQUIRED: [{**term(HOST, a="b"), "namespaces": ["other"]}]}}),
]
CLASSES = [
    {"matchExpressions": [{"scopeName": "PriorityClass", **each}]}
    for each in ({"operator": "NotIn", "values": ["gold"]}, {"operator": "Exists"})
]
POLICIES = [
    *(
        (enforcing(level, version), SECURITY)
        for level in ("baseline", "restricted")
        for version in ("latest", "v1.22", "v1.30")
    ),
    *(
        (limit_range(kind, **{bound: {"cpu": "2"}}), SIZES)
        for kind in ("Container", "Pod")
        for bound in ("min", "max", "maxLimitRequestRatio")
    ),
    (limit_range(default={"cpu": "500m"}), SIZES),
    *((quota({name: "2"}), SIZES) for name in ("cpu", "limits.cpu", "requests.memory")),
    (quota({"requests.example.com/gpu": "0"}), SIZES),
    *(
        (quota({"pods": "0"}, scopes=[scope]), SIZES)
        for scope in (
            "Terminating",
            "NotTerminating",
            "BestEffort",
            "NotBestEffort",
            "CrossNamespacePodAffinity",
        )
    ),
    *((quota({"pods": "0"}, scopeSelector=each), SIZES) for each in CLASSES),
]


async def simulate(tmp_path, objects, *flags):
    path = tmp_path / "objects.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    _, output, errors = await asyncio.to_thread(run_command, "simulate", "-o=json", "-f", path, *flags)
    assert output, errors
    return json.loads(output)


async def test_the_same_pods_are_refused(admin, tmp_path):
    policies, pods = [], []
    for number, (policy, variants) in enumerate(POLICIES):
        # Each pod has a quota to itself, since a dry run uses none of it up.
        for index, own in enumerate(
            [[each] for each in variants] if policy["kind"] == "ResourceQuota" else [variants]
        ):
            name = f"policy-{number}-{index}"
            if policy["kind"] == "Namespace":
                policies.append(merge(policy, {"metadata": {"name": name}}))
            else:
                policies += [
                    manifest("v1", "Namespace", name),
                    merge(policy, {"metadata": {"namespace": name}}),
                ]
            pods += [
                merge(each, {"metadata": {"name": f"p{n}", "namespace": name}}) for n, each in enumerate(own)
            ]
    for policy in policies:
        hard = policy.get("spec", {}).get("hard")
        await admin.create(
            policy | ({"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}} if hard else {})
        )
    report = await simulate(tmp_path, [*policies, *pods])

    async def refusal(each):
        namespace, name = each["metadata"]["namespace"], each["metadata"]["name"]
        try:
            await admin.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", each)
        except RequestError as error:
            return f"Pod {namespace}/{name}", str(error)

    theirs = dict(filter(None, await asyncio.gather(*map(refusal, pods))))
    ours = {each["object"]: each["text"] for each in report["problems"] if each["code"] != "unschedulable"}
    assert {key: (ours | theirs)[key] for key in ours.keys() ^ theirs.keys()} == {}
    assert len(pods) / 3 < len(ours) < 2 * len(pods) / 3


async def test_a_live_clusters_autoscalers_and_daemon_sets_act(plane, admin, tmp_path):
    await admin.create(node("a", "9"), workload("DaemonSet", "logs"), autoscaler(3, 5))
    report = await simulate(
        tmp_path,
        [workload("Deployment", "web"), node("given")],
        f"--kubeconfig={plane.kubeconfig}",
        "--add-nodes=1:a",
    )
    placed = [(each["workload"], each["node"]) for each in report["pods"]]
    assert sorted(node for name, node in placed if "logs" in name) == ["a-new-1", "given"]
    assert len(placed) == 5


async def test_a_role_without_the_policy_kinds_still_gets_an_answer_which_names_them(plane, admin, tmp_path):
    core = "limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods services"
    groups = ["apps", "node.k8s.io", "policy", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io"]
    rules = [
        {"apiGroups": [""], "resources": [*core.split(), "replicationcontrollers"], "verbs": ["list"]},
        {"apiGroups": groups, "resources": ["*"], "verbs": ["list"]},
    ]
    rbac, subject = (
        "rbac.authorization.k8s.io/v1",
        {"kind": "ServiceAccount", "name": "older", "namespace": "default"},
    )
    await admin.create(
        node("a"),
        manifest("v1", "ServiceAccount", "older", "default"),
        manifest(rbac, "ClusterRole", "older", rules=rules),
        manifest(
            rbac,
            "ClusterRoleBinding",
            "older",
            subjects=[subject],
            roleRef={"kind": "ClusterRole", "name": "older"},
        ),
    )
    path = "/api/v1/namespaces/default/serviceaccounts/older/token"
    token = (await admin.request("POST", path, {"spec": {}}))["status"]["token"]
    flag = f"--kubeconfig={plane.write_kubeconfig('older', {'token': token})}"
    report = await simulate(tmp_path, [workload("Deployment", "web")], flag)
    assert (report["fits"], {each["code"] for each in report["problems"]}) == (True, {"forbidden"})
    for plural in ("resourcequotas", "horizontalpodautoscalers", "mutatingwebhookconfigurations"):
        assert any(f"resources: [{plural}]" in note for note in report["notes"])
    assert not (await simulate(tmp_path, [workload("Deployment", "web")], flag, "--strict"))["fits"]


@pytest.mark.parametrize("output", ["json", "yaml"])
async def test_kubectls_cluster_info_dump_is_read(plane, admin, tmp_path, output):
    await admin.create(node("a"), pod("waiting"))
    command = [
        plane.bin / "kubectl",
        f"--kubeconfig={plane.kubeconfig}",
        f"--cache-dir={tmp_path}",
        "cluster-info",
        "dump",
        "-o",
        output,
    ]
    dump = await asyncio.to_thread(subprocess.check_output, command)
    assert b"==== START logs" in dump
    (tmp_path / "dump").write_bytes(dump)
    report = await simulate(tmp_path, [], tmp_path / "dump")
    assert [(each["pod"], each["node"]) for each in report["pods"]] == [("default/waiting", "a")]
