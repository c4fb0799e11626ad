"""kubesched's metrics against kube-scheduler's, after both have done the same work in one cluster."""

import pytest

from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod, priority_class
from tests.support.endpoints import Endpoints

SCHEDULER = (
    "cache_size", "framework_extension_point_duration_seconds", "goroutines", "pending_pods",
    "plugin_execution_duration_seconds", "pod_scheduling_attempts", "pod_scheduling_sli_duration_seconds",
    "preemption_attempts", "preemption_victims", "queue_incoming_pods", "schedule_attempts",
    "scheduling_algorithm_duration_seconds", "scheduling_attempt_duration_seconds", "unschedulable_pods",
)  # fmt: skip
PROCESS = ("cpu_seconds", "max_fds", "open_fds", "resident_memory_bytes", "start_time_seconds")
SHARED = {
    *(f"scheduler_{name}" for name in SCHEDULER),
    *(f"process_{name}" for name in PROCESS),
    "leader_election_master_status",
    "rest_client_requests",
}
OURS_ALONE = {
    "kubesched_build_info",
    "kubesched_events_shed",
    "kubesched_event_loop_lag_seconds",
    "scheduler_config_last_reload_successful",
    "scheduler_config_reloads",
    # kube-scheduler has these two with the gate GenericWorkload, from 1.36.
    "scheduler_podgroup_schedule_attempts",
    "scheduler_podgroup_scheduling_algorithm_duration_seconds",
    "scheduler_pod_scheduled_after_flush",  # kube-scheduler has it from 1.36.
    # kube-scheduler shows this only once a pod has waited, and has no plugin that makes one wait.
    "scheduler_permit_wait_duration_seconds",
}


@pytest.fixture
async def both(plane, processes):
    """Endpoints by scheduler name."""
    started = {"original": Endpoints(), "ours": Endpoints()}
    delegation = [f"--{flag}-kubeconfig={plane.kubeconfig}" for flag in ("authentication", "authorization")]
    for name, endpoints in started.items():
        fields = {"command": [plane.bin / "kube-scheduler"]} if name == "original" else {}
        fields["profiles"] = [{"schedulerName": name}]
        fields["leaderElection"] = {"leaderElect": True, "resourceName": f"{name}-{endpoints.port}"}
        processes.append(plane.start_scheduler(*endpoints.flags, *delegation, **fields))
    for endpoints in started.values():
        await endpoints.wait_for("/readyz")
    return started


def values(family, label):
    return {sample.labels[label] for sample in family.samples if label in sample.labels}


def shape(family):
    labels = {(sample.name, *sorted(sample.labels)) for sample in family.samples}
    return family.type, labels, values(family, "le")


async def work(admin, name, scrape):
    """Bind, reject, gate and preempt, on a node of this scheduler's own."""

    def own(suffix, cpu, **spec):
        spec |= {"schedulerName": name, "nodeSelector": {"pool": name}, "terminationGracePeriodSeconds": 0}
        return pod(f"{name}-{suffix}", cpu, **spec)

    await admin.create(node(name, labels={"pool": name}, allocatable={"pods": "1000"}))
    await admin.bound(await admin.create(own("victim", "3")))
    await admin.bound(await admin.create(own("preemptor", "3", priorityClassName="urgent")))
    await admin.refusal(await admin.create(own("big", "8")))
    await admin.create(own("gated", "1", schedulingGates=[{"name": "example.com/later"}]))
    small = 0

    async def sampled():  # Plugins are timed in one cycle out of ten.
        nonlocal small
        await admin.bound(await admin.create(own(small := small + 1, None)))
        timed = (await scrape()).get("scheduler_plugin_execution_duration_seconds")
        return timed and "Filter" in values(timed, "extension_point")

    await eventually(sampled)


async def test_names_types_labels_and_buckets_are_kube_schedulers(plane, admin, both):
    await admin.create(priority_class("urgent", 1000))
    scrapes = {}
    for name, endpoints in both.items():

        async def scrape(endpoints=endpoints):
            return (await endpoints.get("/metrics", plane.token)).families()

        await work(admin, name, scrape)
        scrapes[name] = await scrape()
    original, ours = scrapes["original"], scrapes["ours"]
    assert ours.keys() - original.keys() <= OURS_ALONE
    assert ours.keys() & original.keys() >= SHARED
    for name in ours.keys() & original.keys():
        assert shape(ours[name]) == shape(original[name]), name
    for name, label in (
        ("cache_size", "type"),
        ("pending_pods", "queue"),
        ("schedule_attempts", "result"),
        ("scheduling_attempt_duration_seconds", "result"),
        ("framework_extension_point_duration_seconds", "extension_point"),
        ("framework_extension_point_duration_seconds", "status"),
    ):
        expected = values(original[f"scheduler_{name}"], label)
        assert values(ours[f"scheduler_{name}"], label) >= expected, name


async def test_health_check_metrics_are_kube_schedulers(plane, both):
    original, ours = [(await each.get("/metrics/slis", plane.token)).families() for each in both.values()]
    assert {name: shape(each) for name, each in ours.items()} == {
        name: shape(each) for name, each in original.items()
    }
    for label in ("type", "status"):
        assert values(ours["kubernetes_healthchecks"], label) & values(
            original["kubernetes_healthchecks"], label
        )
    assert [(await each.get("/metrics/slis")).status for each in both.values()] == [403, 403]


def container(name, requests, limits, **fields):
    return {"name": name, "image": "pause", "resources": {"requests": requests, "limits": limits}, **fields}


async def test_pod_resources_are_kube_schedulers(plane, admin, both):
    extended = {"hugepages-2Mi": "2Mi", "example.com/gpu": "1"}
    app = container("app", {"cpu": "250m", "memory": "1.1Gi"}, {"cpu": "2"})
    sidecar = container("sidecar", {"cpu": "100m"}, {"cpu": "1", "memory": "1Gi"}, restartPolicy="Always")
    setup = container("setup", {"cpu": "3", "ephemeral-storage": "1G"}, {"cpu": "3", **extended})
    overhead = {"podFixed": {"cpu": "10m", "memory": "1Mi"}}
    whole = {"requests": {"cpu": "1"}, "limits": {"cpu": "5", "memory": "4Gi"}}
    await admin.create(
        manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead),
        priority_class("urgent", 1000),
        pod("finished", on="a", status={"phase": "Succeeded"}),
        pod("nothing", "0"),
        pod("bound", containers=[app], on="a", priorityClassName="urgent"),
        pod("two", containers=[app, {**app, "name": "second"}], schedulerName="nobody"),
        pod("sidecar-first", containers=[app], initContainers=[sidecar, setup]),
        pod("sidecar-last", containers=[app], initContainers=[setup, sidecar]),
        pod("overhead", containers=[app], runtimeClassName="sandbox"),
        pod("last", containers=[app], resources=whole, runtimeClassName="sandbox"),
    )

    async def series(name):
        families = (await both[name].get("/metrics/resources", plane.token)).families().values()
        found = {(s.name, *sorted(s.labels.items())): s.value for each in families for s in each.samples}
        return any(("pod", "last") in key for key in found) and found

    expected = await eventually(lambda: series("original"))
    assert len(expected) > 25
    assert await eventually(lambda: series("ours")) == pytest.approx(expected, rel=1e-12)
