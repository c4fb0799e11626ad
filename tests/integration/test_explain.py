"""`kubesched explain` on a real API server, with nothing but the role that the docs give."""

import json

import pytest
import yaml

from tests.integration.test_live_input import kubesched
from tests.support import devices, storage
from tests.support.builders import manifest, node, pod, priority_class
from tests.support.examples import blocks

RBAC = "rbac.authorization.k8s.io"
(ROLE,) = [each for each in map(yaml.safe_load, blocks("reference/input.md", "yaml")) if "rules" in each]
WRITTEN_BY_SCHEDULERS = [
    ("v1", "Pod"),
    ("v1", "PersistentVolume"),
    ("v1", "PersistentVolumeClaim"),
    ("events.k8s.io/v1", "Event"),
    (devices.API, "ResourceClaim"),
]


async def account(plane, admin, role):
    """A kubeconfig that has this role and no other."""
    name = role["metadata"]["name"]
    binding = manifest(
        f"{RBAC}/v1", "ClusterRoleBinding", name,
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    )  # fmt: skip
    await admin.create(role, binding, manifest("v1", "ServiceAccount", name, "default"))
    path = f"/api/v1/namespaces/default/serviceaccounts/{name}/token"
    token = (await admin.request("POST", path, {"spec": {}}))["status"]["token"]
    return plane.write_kubeconfig(name, {"token": token})


def needing_all(name, **spec):
    wanted = storage.user(name, name, cpu="3", **spec)
    wanted["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    return storage.claim(name), devices.claim(name), wanted


@pytest.fixture
async def cluster(admin):
    await admin.create(
        node("full"), node("no-disk"), node("no-gpu"), priority_class("gold", 10),
        storage.local_class(), storage.volume("v1", on="full"), storage.volume("v2", on="no-gpu"),
        devices.device_class(),
        *(devices.resource_slice(each, devices.gpus(1)) for each in ("full", "no-disk")),
        pod("low", "2", on="full"), *needing_all("db", priorityClassName="gold", schedulerName="another"),
    )  # fmt: skip


async def test_it_needs_only_to_list_and_changes_nothing(plane, admin, cluster):
    async def written():
        return [await admin.list(*kind) for kind in WRITTEN_BY_SCHEDULERS]

    async def explain(*arguments, given=()):
        status, output, errors = await kubesched("explain", "--kubeconfig", config, *arguments, given=given)
        version = "kubesched: decided as Kubernetes 1.34 (from the API server)\n"
        assert (status, errors) == (0, "" if "json" in arguments else version)
        return output

    assert {verb for rule in ROLE["rules"] for verb in rule["verbs"]} == {"list"}
    config, before = await account(plane, admin, ROLE), await written()

    (answer,) = json.loads(await explain("db", "-o", "json"))["pods"]
    assert (answer["node"], answer["nominatedNode"], answer["victims"]) == (None, "full", ["default/low"])
    assert {each["plugin"]: each["nodes"] for each in answer["causes"]} == {
        "NodeResourcesFit": ["full"],
        "VolumeBinding": ["no-disk"],
        "DynamicResources": ["no-gpu"],
    }
    assert [each["changes"] for each in answer["fixes"]] == [
        ["lower the CPU request to 2"],
        ["remove pod default/low from full"],
    ]

    assert (await explain("low")).startswith("default/low is on full, which ranks 1 of the 3 nodes")

    assert await explain("-n", "kube-system") == "No pod is pending.\n"

    *claims, new = needing_all("new", priorityClassName="silver")
    template = {"metadata": {"labels": {"app": "new"}}, "spec": new["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "new"}}, "template": template}
    unapplied = [priority_class("silver", 5), *claims, manifest("apps/v1", "Deployment", "new", spec=spec)]
    assert "Preemption makes room on full, by evicting default/low." in await explain(
        "-f", "-", given=unapplied
    )

    assert await written() == before


async def test_a_missing_permission_gives_the_rule_to_add(plane, admin):
    rules = [
        {**each, "resources": [it for it in each["resources"] if it != "csinodes"]} for each in ROLE["rules"]
    ]
    config = await account(plane, admin, {**ROLE, "metadata": {"name": "almost"}, "rules": rules})
    status, output, errors = await kubesched("explain", "web", "--kubeconfig", config)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert errors.endswith('{apiGroups: ["storage.k8s.io"], resources: [csinodes], verbs: [list]}\n')
