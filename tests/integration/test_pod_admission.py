"""Offline commands fill in a pod as the API server would."""

import copy
import random
from collections import defaultdict

import msgspec
import pytest

from kubesched.objects import Pod
from kubesched.objects._object import without_nulls
from kubesched.simulation.admission._pods import admit_pod
from tests.support.admin import RequestError, eventually
from tests.support.builders import manifest, pod, priority_class
from tests.support.generator import FEATURES, Generator, fixtures


def essence(manifest):
    """All that scheduling reads of a pod."""
    decoded = Pod.from_manifest(manifest)
    spec = msgspec.structs.asdict(decoded.spec)
    containers = spec.pop("containers") + spec.pop("init_containers")
    for summed_up in ("resources", "overhead", "priority_class_name"):
        del spec[summed_up]
    return spec | {
        "tolerations": set(spec["tolerations"]),
        "ports": [each.ports for each in containers],
        "requests": decoded.requests,
        "scoring requests": decoded.scoring_requests,
        "containers' requests": decoded.with_spec(resources=None).scoring_requests,
    }


async def check(admin, others, pods):
    by_kind = defaultdict(list)
    for each in others:
        by_kind[each["kind"]].append(each)
        if not await admin.get(each):
            await admin.create(each)

    async def stored(given):
        try:
            path = f"/api/v1/namespaces/{given['metadata']['namespace']}/pods?dryRun=All"
            return await admin.request("POST", path, given)
        except RequestError as error:
            if error.status != 403:  # Otherwise the server has yet to see a class.
                raise

    for given in pods:
        admit_pod(ours := without_nulls(copy.deepcopy(given)), by_kind)
        assert essence(ours) == essence(await eventually(lambda given=given: stored(given))), given


def containers(*resources):
    return [
        {"name": f"c{index}", "image": "pause", "resources": each} for index, each in enumerate(resources)
    ]


async def test_generated_pods(admin):
    generator = Generator(random.Random(0), FEATURES)
    generator.populate(3, 0)
    pods = [generator.pending() for _ in range(150)]
    for each in pods:
        each["spec"].pop("priority", None)
        each["spec"].pop("preemptionPolicy", None)
    await check(admin, fixtures(), pods)


async def test_defaults_and_classes(admin):
    spot = {"key": "spot", "operator": "Exists"}
    scheduling = {"nodeSelector": {"runtime": "kata"}, "tolerations": [spot]}
    overhead = {"podFixed": {"cpu": "250m"}}
    others = [
        priority_class("usual", 7, globalDefault=True, preemptionPolicy="Never"),
        manifest(
            "node.k8s.io/v1", "RuntimeClass", "kata", handler="kata", overhead=overhead, scheduling=scheduling
        ),
    ]
    listening = [{"name": "c", "image": "pause", "ports": [{"containerPort": 80}]}]
    unready = {"key": "node.kubernetes.io/not-ready", "operator": "Equal", "value": "x"}
    huge = {"limits": {"hugepages-2Mi": "4Mi", "cpu": "1"}}
    specs = [
        {"priorityClassName": "usual"},
        {},
        {"priorityClassName": "system-node-critical"},
        {"schedulerName": ""},
        {"runtimeClassName": "kata", "nodeSelector": {"disk": "ssd"}, "tolerations": [spot]},
        {"runtimeClassName": "kata", "resources": {"limits": {"cpu": "2"}}},
        {"containers": listening, "hostNetwork": True},
        {"containers": listening},
        {"tolerations": [unready]},
        {"tolerations": [unready | {"effect": "NoSchedule"}]},
        {"tolerations": [{"operator": "Exists"}]},
        {"containers": containers({"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "0.0001"}})},
        {"containers": containers({}), "initContainers": containers({}, {"limits": {"cpu": "3"}})[1:]},
        {"containers": containers({}, {"limits": {"cpu": "1"}}), "resources": {"limits": {"memory": "1Gi"}}},
        {"containers": containers(huge, {}), "resources": {"requests": {"memory": "1Gi"}}},
        {"containers": containers(huge), "resources": {"limits": {"hugepages-2Mi": "8Mi", "cpu": "2"}}},
    ]
    await check(admin, others, [pod("p", **spec) for spec in specs])


@pytest.mark.parametrize(
    ("namespace", "limits"),
    [
        (
            "with-defaults",
            [{"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"memory": "1Gi"}}],
        ),
        ("with-bounds", [{"type": "Container", "max": {"cpu": "2"}, "min": {"cpu": "10m", "memory": "5Mi"}}]),
        (
            "with-pod-bounds",
            [{"type": "Pod", "min": {"cpu": "0"}}, {"type": "Container", "default": {"cpu": "1"}}],
        ),
    ],
)
async def test_limit_ranges(admin, namespace, limits):
    others = [
        manifest("v1", "Namespace", namespace),
        manifest("v1", "LimitRange", "range", namespace, spec={"limits": limits}),
    ]
    specs = [
        {"containers": containers({})},
        {
            "containers": containers(
                {"limits": {"cpu": "500m"}}, {"requests": {"cpu": "100m", "memory": "2Gi"}}
            )
        },
        {"containers": containers({}), "initContainers": containers({}, {})[1:]},
        {"containers": containers({}), "resources": {"limits": {"cpu": "2", "memory": "4Gi"}}},
    ]
    await check(admin, others, [pod("p", namespace=namespace, **spec) for spec in specs])
