"""Runs in which objects arrive and pods finish."""

import json
import random
import re
from pathlib import Path

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import configuration, enabling, manifest, node, pod, workload
from tests.support.dumps import running
from tests.support.policy_objects import quota

ARRIVES, RUNS, BATCH = "kubesched/arrives-after", "kubesched/runs-for", "--preset=batch"
VOLCANO = "scheduling.volcano.sh/v1beta1"


def timed(given, after=None, runs=None):
    if after:
        given = merge(given, {"metadata": {"annotations": {ARRIVES: after}}})
    patch = {"metadata": {"annotations": {RUNS: runs}}} if runs else {}
    return merge(given, patch if given["kind"] == "Pod" or not runs else {"spec": {"template": patch}})


def gang(name, size, after=None, runs=None, **spec):
    group = manifest(VOLCANO, "PodGroup", name, "default", spec={"minMember": size, **spec})
    members = (
        pod(f"{name}-{each}", "4", annotations={"scheduling.k8s.io/group-name": name}) for each in range(size)
    )
    return [timed(group, after), *(timed(each, after, runs) for each in members)]


def times(report):
    return {
        each["pod"].partition("/")[2]: (each["arrived"], each["started"], each["finished"])
        for each in report["pods"]
    }


def starts(report, prefix=""):
    return sorted(started for name, (_, started, _) in times(report).items() if name.startswith(prefix))


def codes(report):
    return [(each["code"], each["object"]) for each in report["problems"]]


@pytest.mark.parametrize("flags", [(), (BATCH,)])
def test_a_pod_starts_when_an_earlier_one_finishes(simulate, flags):
    pods = [timed(pod("first", "4"), runs="1h"), timed(pod("second", "4"), "10m", "1m30s")]
    report = simulate([node("a"), *pods, timed(pod("third", "4"), "87600h")], *flags)
    assert times(report) == {
        "first": (0, 0, 3600),
        "second": (600, 3600, 3690),
        "third": (315_360_000, 315_360_000, None),
    }
    assert (report["verdict"], set(report["placed"].values())) == ("Fits.", {"a"})


def test_a_run_without_the_annotations_has_no_times(simulate):
    report = simulate([node("a"), pod("p")])
    assert "timing" not in report
    assert "started" not in report["pods"][0]


def test_a_pod_that_never_starts_fails_the_run_with_its_last_reason(simulate):
    pods = [timed(pod("brief", "4"), runs="1h"), timed(pod("large", "6"), "1m", "1h")]
    report = simulate([node("a"), *pods, timed(node("b"), "5h")])
    assert codes(report) == [("unschedulable", "Pod default/large")]
    assert report["pending"]["large"].startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert (times(report)["large"], report["timing"]["waits"]["neverStarted"]) == ((60, None, None), 1)


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
def test_a_job_runs_to_its_completions(simulate, mode):
    job = workload("Job", "train", parallelism=2, completions=5, completionMode=mode)
    report = simulate([node("a"), timed(job, "1m", "10s")])
    assert (starts(report), report["fits"]) == ([60, 60, 70, 70, 80], True)
    if mode == "Indexed":
        assert sorted(name.split("-")[1] for name in report["placed"]) == [*"01234"]


def test_members_that_have_succeeded_count_for_their_gang(simulate):
    job = workload("Job", "train", parallelism=2, completions=3)
    job["spec"]["template"]["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "train"}
    report = simulate([node("a"), gang("train", 2)[0], timed(job, runs="1h")], BATCH)
    assert starts(report) == [0, 0, 3600]


def test_a_deployments_pods_are_not_replaced_when_they_finish(simulate):
    report = simulate([node("a"), timed(workload("Deployment", "web", replicas=2), "5s", "1m")])
    assert list(times(report).values()) == [(5, 5, 65)] * 2


def test_a_late_node_gets_daemons_and_waiting_pods(simulate):
    report = simulate([timed(node("a"), "2m"), workload("DaemonSet", "agent"), pod("p")])
    assert (starts(report), report["notes"]) == ([120, 120], [])


def test_a_late_manifest_rolls_out_over_a_dump(simulate):
    new = timed(workload("Deployment", "web", {"cpu": "2"}, replicas=1), "1h")
    report = simulate([node("a"), *running(workload("Deployment", "web", replicas=1), "a"), new])
    assert (starts(report), [each["cause"] for each in report["removed"]]) == ([3600], ["updated"])


def test_a_victim_takes_its_grace_period_and_is_replaced(simulate):
    job = workload("Job", "low", {"cpu": "4", "terminationGracePeriodSeconds": 45})
    report = simulate([node("a"), timed(job, runs="1h"), timed(pod("high", "4", priority=9), "10m", "5m")])
    assert times(report).pop("high") == (600, 645, 945)
    assert (starts(report, "low"), report["timing"]["seconds"]) == ([945], 4545)
    assert codes(report) == [("preempted", "Job default/low")]


def test_preemptions_add_up_against_a_jobs_backoff_limit(simulate):
    job = timed(workload("Job", "low", {"cpu": "4"}, backoffLimit=1), runs="9h")
    high = [timed(pod(f"high-{hour}", "4", priority=9), f"{hour}h", "1m") for hour in (1, 2)]
    assert ("pod-lost", "Job default/low") not in codes(simulate([node("a"), job, high[0]]))
    assert ("pod-lost", "Job default/low") in codes(simulate([node("a"), job, *high]))


def test_a_plugins_timer_fires_after_the_last_event(simulate):
    low = pod("low", "4", annotations={"volcano.sh/cooldown-time": "2h"})
    report = simulate([node("a"), low, timed(pod("high", "4", priority=9), "1m")], BATCH)
    assert 7230 <= times(report)["high"][1] <= 7232


def test_another_authors_plugin_sees_the_time_and_is_asked_every_five_minutes(simulate):
    plugin = (
        "from datetime import datetime\nfrom kubesched import Plugin, Status\n"
        "class Later(Plugin):\n"
        "    def pre_filter(self, state, pod, nodes):\n"
        "        age = self.handle.now() - datetime.fromisoformat(pod.metadata.creation_timestamp)\n"
        "        return Status.unresolvable('too young') if age.total_seconds() < 3500 else None\n"
    )
    report = simulate([node("a"), timed(pod("p"), "24h")], "--plugin=own.py", **{"own.py": plugin})
    assert times(report)["p"][1] == 25 * 3600


def test_quota_comes_free_when_pods_finish(simulate):
    job = timed(workload("Job", "train", parallelism=3, completions=3), "2s", "1m")
    report = simulate([node("a"), timed(quota({"pods": "2"}), "1s"), job, timed(pod("bare"), "30s")])
    assert (starts(report), codes(report)) == ([2, 2, 62], [("quota", "Pod default/bare")])


def test_a_kubelet_judges_a_pod_when_it_arrives(simulate):
    pods = [timed(pod(name, "4", on="a"), after, "1h") for name, after in (("early", "1m"), ("late", "2h"))]
    report = simulate([node("a"), timed(pod("first", "4"), runs="1h"), *pods])
    assert codes(report) == [("kubelet-refusal", "Pod default/early")]
    assert times(report)["late"] == (7200, 7200, 10800)


def test_a_gang_is_not_starved_by_a_stream_of_small_pods(simulate):
    small = [timed(pod(f"small-{each}", "1"), f"{each}m", "3m30s") for each in range(60)]
    report = simulate([node("a"), node("b"), *small, *gang("large", 2, "10m30s", "5m")], BATCH)
    assert (starts(report, "large"), report["fits"]) == ([810, 810], True)


@pytest.mark.parametrize("seed", range(3))
def test_without_the_periodic_retry_the_first_job_in_line_never_waits_while_it_fits(simulate, seed):
    rng, objects, jobs = random.Random(seed), [node(name) for name in "abcd"], []
    for number in range(50):
        name, after, runs = f"job{number:02}", f"{number * 600}s", f"{rng.randrange(600, 6000)}s"
        size, cpus = rng.choice([(1, 1), (1, 1), (1, 2), (1, 4), (2, 4), (3, 4)])
        lone = [timed(pod(f"{name}-0", str(cpus)), after, runs)]
        objects += gang(name, size, after, runs) if size > 1 else lone
        jobs.append((name, size, cpus))
    report = simulate(objects, BATCH)
    spans, cpus_of, waited = times(report), {name: cpus for name, _, cpus in jobs}, 0
    for moment in (finished + 2 for *_, finished in spans.values()):
        free = dict.fromkeys("abcd", 4)
        for name, (_, started, finished) in spans.items():
            free[report["placed"][name]] -= cpus_of[name[:5]] * (started <= moment < finished)
        assert min(free.values()) >= 0
        waiting = [each for each in jobs if spans[f"{each[0]}-0"][0] <= moment < spans[f"{each[0]}-0"][1]]
        for _, size, cpus in waiting[:1]:
            assert sum(each >= cpus for each in free.values()) < size
            waited += 1
    assert waited > 10


def workday():
    queues = [manifest(VOLCANO, "Queue", name, spec={"weight": 1}) for name in ("red", "blue")]
    jobs = [*gang("one", 2, runs="1h", queue="red"), *gang("two", 1, "30m", "1h", queue="blue")]
    return [node("a"), node("b"), *(merge(each, {"spec": {"reclaimable": False}}) for each in queues), *jobs]


def test_waits_and_utilisation(simulate):
    timing = simulate(workday(), BATCH)["timing"]
    waits = {
        each["name"]: (each["jobs"], each["mean"]) for each in timing["waitsByQueue"] + timing["waitsBySize"]
    }
    assert waits == {"blue": (1, 1800), "red": (1, 0), "up to 4": (1, 1800), "up to 8": (1, 0)}
    assert timing["utilisation"] == [{"resource": "cpu", "mean": 0.75, "series": [1] * 60 + [0.5] * 60}]
    assert timing["waitingPods"] == [0] * 30 + [1] * 30 + [0] * 60


def test_the_text_and_the_page_give_them(command):
    _, output, _ = command("simulate", "-f", "f", BATCH, "--html=page.html", f=workday())
    rows = [line.split() for line in output.splitlines()]
    assert ["blue", "1", "30.0m", "30.0m", "30.0m", "30.0m", "0"] in rows
    assert ["cpu", "75%", "100%", "100%", "100%", "50%", "50%", "50%"] in rows
    data = re.search(r'type="application/json">(.*?)</script>', Path("page.html").read_text())
    assert json.loads(data[1])["verdict"]["timing"]["seconds"] == 7200


def test_a_comparison_sets_the_waits_side_by_side(command):
    objects = [node("a"), node("b"), timed(pod("p"), runs="1h"), *gang("pair", 2, "30m", "10m")]
    files = {"plain": [configuration()], "gangs": [configuration(profiles=[enabling("VolcanoGangs")])]}
    _, output, _ = command("simulate", "-f", "f", "--compare", *files, f=objects, **files)
    assert ["up", "to", "8", "0s", "0s", "0", "30.0m", "30.0m", "0"] in map(str.split, output.splitlines())


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([timed(pod("p"), "soon")], "Pod p: kubesched/arrives-after: 'soon' is not a duration"),
        ([timed(node("n"), 5)], "Node n: kubesched/arrives-after: 5 is not a duration"),
        ([timed(workload("Job", "j"), runs="-1s")], "Job j: kubesched/runs-for: '-1s' is not between 0s"),
        ([timed(pod("p"), runs="9" * 400 + "h")], "Pod p: kubesched/runs-for: '999"),
        ([pod("p"), timed(pod("p"), "1s")], "Pod p: already defined in f"),
        ([timed(pod("p", "much"), "1h")], "f: Pod p: "),
        ([timed(workload("Job", "j", completions=10**9), runs="1s")], "and the limit is 1,000,000"),
    ],
)
def test_bad_input_is_named(command, objects, message):
    status, output, errors = command("simulate", "-f", "f", f=[node("a"), *objects])
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize(
    "patch",
    [
        {"metadata": {"annotations": {RUNS: "1h"}}},
        {"metadata": {"annotations": {"kubesched/arrive-after": "1h"}}},
        {"spec": {"template": {"metadata": {"annotations": {ARRIVES: "1h"}}}}},
    ],
)
def test_a_misplaced_or_misspelt_annotation_is_named(simulate, patch):
    report = simulate([node("a"), merge(workload("Job", "j"), patch)])
    assert codes(report) == [("unknown-field", "Job default/j")]


def test_devices_come_free_and_stay_listed(simulate):
    api, request = "resource.k8s.io/v1", {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    pool = {"name": "a", "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": "d.io", "nodeName": "a", "pool": pool, "devices": [{"name": "x"}]}
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    objects = [
        node("a"),
        manifest(api, "DeviceClass", "gpu", spec={}),
        timed(manifest(api, "ResourceSlice", "a", spec=offer), "1m"),
        manifest(api, "ResourceClaimTemplate", "one", spec={"spec": {"devices": {"requests": [request]}}}),
        *(timed(pod(name, resourceClaims=claims), "1s", "1h") for name in "pq"),
    ]
    report = simulate(objects, BATCH)
    assert (starts(report), [each["devices"] for each in report["pods"]]) == ([60, 3660], [["d.io/a/x"]] * 2)
    assert (report["timing"]["sizedBy"], report["timing"]["utilisation"][0]["mean"]) == ("devices", 1)


def test_an_operators_gang_arrives_and_finishes(simulate):
    template = timed(workload("Job", "t", {"cpu": "4"}), runs="1h")["spec"]["template"]
    roles = {"Worker": {"replicas": 2, "template": template}}
    job = manifest("kubeflow.org/v1", "PyTorchJob", "train", spec={"pytorchReplicaSpecs": roles})
    report = simulate([node("a"), node("b"), timed(pod("p"), runs="2h"), timed(job, "1h")], BATCH)
    assert (starts(report, "train"), report["verdict"]) == ([7200, 7200], "Fits.")


def test_a_queue_takes_back_what_it_has_lent(simulate):
    def job(queue, after):
        made = timed(workload("Job", queue, {"cpu": "4"}, parallelism=2, completions=2), after, "10h")
        made["spec"]["template"]["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = queue
        return [manifest(VOLCANO, "Queue", queue, spec={"weight": 1}), made]

    report = simulate([node("a"), node("b"), *job("red", None), *job("blue", "1h")], BATCH)
    assert (starts(report, "blue")[0], len(report["victims"]), report["pending"]) == (3630, 1, {})


def test_a_victim_is_replaced_once_although_its_job_goes_on_meanwhile(simulate):
    job = timed(workload("Job", "low", {"cpu": "2"}, parallelism=2, completions=2), runs="100s")
    early = timed(pod("early", "2", priority=9), runs="20s")  # So the Job's pods start at 0 and 20.
    report = simulate([node("a"), job, early, timed(pod("high", "2", priority=9), "85s", "1s")])
    assert [each["cause"] for each in report["removed"]] == ["preempted"]
    assert starts(report, "low") == [0, 115]
