"""examples/deploy on a control plane of its own, whose audit log shows what the ServiceAccount did."""

import json
from importlib.metadata import entry_points
from itertools import product

import aiohttp
import pytest
import yaml

from tests.support import devices, storage
from tests.support.admin import RequestError, eventually
from tests.support.builders import HOST, REQUIRED, enabling, manifest, node, pod, priority_class, term
from tests.support.deployment import DEPLOY, ROOT, audited, kubectl, start_replica
from tests.support.endpoints import Endpoints, token_of

ACCOUNT = "system:serviceaccount:kubesched:kubesched"
# One plugin sorts, batch has a role of its own, and this API server is older than declared features.
LEFT_OUT = {"PrioritySort", "JobSort", "VolcanoGangs", "FairQueues", "NodeDeclaredFeatures"}
GRANTED_BUT_NOT_EXERCISED = {
    # After a lost reply or a conflict.
    ("", "pods", "get"),
    ("", "persistentvolumes", "get"),
    ("", "persistentvolumeclaims", "get"),
    ("resource.k8s.io", "resourceclaims", "get"),
    # When a reservation is withdrawn.
    ("resource.k8s.io", "resourceclaims/status", "patch"),
    # When the API server takes a patch for a change to opaque parameters.
    ("resource.k8s.io", "resourceclaims", "update"),
    # Under the gates for extended resources and taint rules.
    ("resource.k8s.io", "resourceclaims", "create"),
    ("resource.k8s.io", "resourceclaims", "delete"),
    ("resource.k8s.io", "devicetaintrules", "list"),
    ("resource.k8s.io", "devicetaintrules", "watch"),
    # Asked for from Kubernetes 1.36 on.
    ("resource.k8s.io", "resourceclaims/binding", "patch"),
    ("resource.k8s.io", "resourceclaims/binding", "update"),
    # This Kubernetes version has no PodGroup of its own.
    ("scheduling.k8s.io", "podgroups", "watch"),
    ("scheduling.k8s.io", "workloads", "list"),
    ("scheduling.k8s.io", "workloads", "watch"),
    ("scheduling.k8s.io", "podgroups/status", "patch"),
    ("scheduling.x-k8s.io", "podgroups/status", "patch"),
}
CRITICAL_PODS_NEED_A_QUOTA = yaml.safe_load("""
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
""")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "admission").write_text(json.dumps(CRITICAL_PODS_NEED_A_QUOTA))
    with audited(folder, ACCOUNT, flags=[f"--admission-control-config-file={folder / 'admission'}"]) as plane:
        kubectl(plane, "apply", "--kustomize", DEPLOY)  # Warnings, as of Pod Security, are errors.
        kubectl(plane, "apply", "--filename", ROOT / "examples/gangs/crd.yaml")
        kubectl(plane, "wait", "--for=condition=Established", "crd", "--all")
        yield plane


def requests(plane, decision):
    found = set()
    for event in plane.audit():
        target = event.get("objectRef")
        if target and event["annotations"]["authorization.k8s.io/decision"] == decision:
            resource = "/".join(filter(None, (target["resource"], target.get("subresource"))))
            found.add((target.get("apiGroup", ""), resource, event["verb"]))
    return found


def granted():
    roles = yaml.safe_load_all((DEPLOY / "base/rbac.yaml").read_text())
    rules = [rule for role in roles for rule in role.get("rules", ())]
    return {each for r in rules for each in product(r["apiGroups"], r["resources"], r["verbs"])}


async def test_the_parts_refer_to_each_other(plane, admin):
    (deployment,) = await admin.list("apps/v1", "Deployment", "kubesched")
    (budget,) = await admin.list("policy/v1", "PodDisruptionBudget", "kubesched")
    template = deployment["spec"]["template"]
    assert budget["spec"]["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert deployment["spec"]["replicas"] > budget["spec"]["maxUnavailable"] > 0
    # The API server asks for a quota that covers the pod's priority class, as GKE's does.
    with pytest.raises(RequestError, match="insufficient quota to match these scopes"):
        await admin.create(pod("uncovered", priorityClassName=template["spec"]["priorityClassName"]))
    (quota,) = await admin.list("v1", "ResourceQuota", "kubesched")
    hard = quota["spec"]["hard"]
    assert int(hard["pods"]) >= 2 * deployment["spec"]["replicas"] + 1
    await admin.patch(
        quota, {"status": {"hard": hard, "used": {"pods": "0"}}}, "status"
    )  # A controller's job.
    await admin.create(manifest("v1", "Pod", "replica", "kubesched", spec=template["spec"]))  # Is admitted.


async def test_lease_renewals_do_not_share_a_priority_level_with_lists(plane, admin):
    levels = await admin.list("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration")
    names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels}
    headers = {"Authorization": f"Bearer {await token_of(admin, 'kubesched', 'kubesched')}"}
    async with aiohttp.ClientSession(plane.url, headers=headers) as session:

        async def level(path):
            async with session.get(path, ssl=plane.ssl_context()) as reply:
                return names[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

        assert (
            await level("/apis/coordination.k8s.io/v1/namespaces/kubesched/leases/kubesched")
            == "leader-election"
        )
        assert await level("/api/v1/pods") == "workload-high"


async def test_its_account_can_do_what_every_plugin_needs_and_little_else(plane, admin, processes):
    def ours(made, profile="kubesched"):
        made["spec"] |= {"schedulerName": profile, "terminationGracePeriodSeconds": 0}
        return made

    async def until(made, check):
        async def met():
            return check(await admin.get(made))

        await eventually(met)

    everything = enabling(
        *(entry.name for entry in entry_points(group="kubesched.plugins") if entry.name not in LEFT_OUT),
        RequestedToCapacityRatio={"shape": [{"utilization": 0, "score": 0}]},
    )
    everything["plugins"]["multiPoint"]["disabled"] = [{"name": "*"}]
    shipped, extended = Endpoints(), Endpoints()
    processes.append(leader := await start_replica(plane, admin, shipped))
    (deployment,) = await admin.list("apps/v1", "Deployment", "kubesched")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        await shipped.wait_for(container[probe]["httpGet"]["path"])

    anti_affinity = {"podAntiAffinity": {REQUIRED: [{**term(HOST, app="web"), "namespaceSelector": {}}]}}
    await admin.create(node("a"), node("b"), priority_class("urgent", 1000))
    web = [await admin.create(ours(pod(n, "3", labels={"app": "web"}, affinity=anti_affinity))) for n in "xy"]
    assert {await admin.bound(each) for each in web} == {"a", "b"}
    await admin.bound(await admin.create(ours(pod("preemptor", "3", priorityClassName="urgent"))))

    big = await admin.create(ours(pod("big", "8")))
    await admin.refusal(big)
    await admin.patch(big, {"metadata": {"labels": {"try": "again"}}})  # A repeated Event is patched.

    volume = await admin.create(storage.local_class(), storage.volume("disk", on="a"))
    claim = await admin.create(storage.storage_class("dynamic"), storage.claim("new", of="dynamic"))
    await admin.create(storage.claim("old"), ours(storage.user("database", "old", "new")))
    await until(volume, lambda now: "claimRef" in now["spec"])
    await until(claim, lambda now: storage.SELECTED_NODE in now["metadata"].get("annotations", ()))

    await admin.create(devices.device_class(), devices.resource_slice("b", devices.gpus(1)))
    assert await admin.bound(await admin.create(devices.claim("gpu"), ours(devices.consumer("gpu")))) == "b"
    assert (await shipped.get("/debug/cache", plane.token)).json()["comparison"]["consistent"]
    await eventually(lambda: ("events.k8s.io", "events", "patch") in requests(plane, "allow"))

    # As in an upgrade: a standby with every installed plugin becomes ready, and then takes over.
    gates = "--feature-gates=GenericWorkload=true,GangScheduling=true"
    profiles = [{"schedulerName": "everything", **everything}]
    processes.append(await start_replica(plane, admin, extended, gates, profiles=profiles))
    await extended.wait_for("/readyz")
    leader.terminate()
    await admin.create(manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "gang", spec={"minMember": 2}))
    label = {"scheduling.x-k8s.io/pod-group": "gang"}
    for member in [await admin.create(ours(pod(n, "10m", labels=label), "everything")) for n in "pq"]:
        await admin.bound(member)

    assert (await extended.get("/readyz")).status == 200
    assert requests(plane, "forbid") == set()
    assert granted() - requests(plane, "allow") <= GRANTED_BUT_NOT_EXERCISED <= granted()
