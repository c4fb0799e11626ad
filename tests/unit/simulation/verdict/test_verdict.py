"""Problems, `--strict` and `--allow`, in the text, the JSON and the page."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from kubesched.simulation._problems import CODES
from tests.support.builders import configuration, manifest, node, pod, workload
from tests.support.dumps import dumped, running
from tests.support.examples import ROOT, blocks
from tests.support.policy_objects import ADMISSION, namespace, quota, rule, webhook

WEB = workload("Deployment", "web")
PROMETHEUS = manifest("monitoring.coreos.com/v1", "Prometheus", "metrics", spec={"replicas": 2})


def test_the_report_ends_with_the_verdict_what_is_wrong_and_what_was_not_simulated(command):
    objects = [node("a"), PROMETHEUS, workload("Deployment", "web", {"cpu": "3"}, replicas=3)]
    status, output, _ = command("simulate", "-f", "f", f=objects)
    assert (status, output.splitlines()[-7:-1]) == (
        1,
        [
            "Verdict: Does not fit.",
            "",
            "What is wrong",
            "  [unschedulable] Deployment default/web: 2 of 3 pods would not start: "
            "needs 3 CPU; 1 of 4 is free (1 node).",
            "",
            "What was not simulated",
        ],
    )
    assert output.splitlines()[-1].startswith("  [unknown-kind] Prometheus default/metrics")


def test_the_json_has_the_problems_and_notes_has_their_texts_after_its_remarks(simulate):
    report = simulate([PROMETHEUS, pod("p")])
    assert [(each["code"], each["object"], each["severity"]) for each in report["problems"]] == [
        ("unschedulable", "Pod default/p", "error"),
        ("unknown-kind", "Prometheus default/metrics", "not-simulated"),
    ]
    assert report["notes"][0].startswith("The input has no nodes")
    assert report["notes"][1:] == [each["text"] for each in report["problems"]]


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        ([PROMETHEUS], "unknown-kind"),
        ([webhook(), WEB], "webhook"),
        ([dumped(pod("low", "4", on="a")), pod("high", priority=9)], "preempted"),
        ([workload("Deployment", "web", {"schedulerName": "kubeshed"})], "unknown-scheduler"),
        ([workload("Deployment", "web", {"nodeSelecter": {"a": "b"}})], "unknown-field"),
        ([pod("p", labels={"scheduling.x-k8s.io/pod-group": "g"})], "gang-marking"),
        ([pod("p", requests={"example.com/gpu": "1"})], "missing-limit"),
        ([manifest("autoscaling/v2beta2", "HorizontalPodAutoscaler", "web")], "unknown-kind"),
        ([{**WEB, "metadata": {"name": "web", "labels": {"kueue.x-k8s.io/queue-name": "q"}}}], "queue"),
    ],
)
def test_only_strict_fails_for_these_unless_they_are_allowed(simulate, objects, code):
    objects = [node("a", allocatable={"example.com/gpu": "1"}), *objects]
    runs = [simulate(objects, *flags) for flags in ([], ["--strict"], ["--strict", "--allow", code])]
    assert [(each["fits"], each["codes"]) for each in runs] == [
        (True, [code]),
        (False, [code]),
        (True, [code]),
    ]


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("metrics", True),
        ("default/metrics", True),
        ("prometheus/metrics", True),
        ("Prometheus", True),
        ("met", False),
    ],
)
def test_an_allowed_problem_is_one_objects_and_is_still_printed(command, name, allowed):
    status, output, _ = command(
        "simulate", "-f", "f", "--strict", f"--allow=unknown-kind={name}", f=[node("a"), PROMETHEUS]
    )
    assert (status, f"[unknown-kind{', allowed' * allowed}] Prometheus" in output) == (not allowed, True)


@pytest.mark.parametrize(("flag", "error"), [("webhok", "did you mean webhook"), ("webhook=", "no name")])
def test_a_mistaken_allowance_is_refused(command, capsys, flag, error):
    with pytest.raises(SystemExit, match="2"):
        command("simulate", "--allow", flag)
    assert error in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"rules": [rule("*", "*", "*")]}, True),
        ({"rules": [rule("deployments", "apps")]}, True),
        ({"rules": [rule("pods/exec"), rule(operation="DELETE"), rule("services")]}, False),
        ({"namespaceSelector": {"matchLabels": {"inject": "yes"}}}, True),
        ({"namespaceSelector": {"matchLabels": {"inject": "no"}}}, False),
        ({"objectSelector": {"matchLabels": {"app": "web"}}}, True),
        ({"objectSelector": {"matchLabels": {"app": "db"}}}, False),
    ],
)
def test_only_webhooks_that_would_touch_the_pods_are_named(simulate, fields, named):
    hook = webhook(kind="ValidatingWebhookConfiguration", **fields)
    assert simulate([node("a"), namespace({"inject": "yes"}), hook, WEB])["codes"] == ["webhook"] * named


@pytest.mark.parametrize(("action", "codes"), [("Deny", ["admission-policy"]), ("Warn", [])])
def test_an_admission_policy_is_named_if_it_can_deny(simulate, action, codes):
    policy = manifest(
        ADMISSION, "ValidatingAdmissionPolicy", "p", spec={"matchConstraints": {"resourceRules": [rule()]}}
    )
    spec = {"policyName": "p", "validationActions": [action]}
    binding = manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", "b", spec=spec)
    assert simulate([node("a"), policy, binding, WEB])["codes"] == codes


def test_a_scheduler_is_known_by_its_pods_or_its_profile(simulate):
    release = [node("a"), workload("Deployment", "web", {"schedulerName": "own"})]
    assert simulate([*release, dumped(pod("p", on="a", schedulerName="own"))])["codes"] == []
    assert (
        simulate(release, "--config=c", c=[configuration(profiles=[{"schedulerName": "own"}])])["codes"] == []
    )


def test_a_dumps_own_refusals_do_not_fail_a_question_about_something_else(simulate):
    cluster = [node("a"), quota({"pods": "0"}), *running(WEB)]
    assert simulate(cluster)["codes"] == ["quota"]
    assert simulate([*cluster, pod("p", namespace="other")], "--strict")["fits"]


def test_the_page_holds_the_verdict_and_the_problems(simulate):
    report = simulate([node("a"), quota({"pods": "0"}), WEB], "--html=page")
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', Path("page").read_text())[1])
    assert data["verdict"] == {"fits": False, "text": "Does not fit.", "problems": report["problems"]}


def test_the_manual_has_every_code_under_its_severity():
    table = (ROOT / "docs/reference/output.md").read_text().partition("### Problems")[2].partition("\n## ")[0]
    sections = re.split(r"\| \*\*.*\n", table)[1:]
    documented = {
        code: severity
        for severity, section in zip(("error", "risk", "not-simulated"), sections, strict=True)
        for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
        for code in re.findall(r"`(.*?)`", cell)
    }
    assert documented == CODES


def test_the_manuals_ci_job_gates_a_release(command):
    steps = yaml.safe_load(blocks("simulate.md", "yaml")[0])["jobs"]["simulate"]["steps"]
    (line,) = [
        each["run"].partition("| kubesched")[2] for each in steps if "| kubesched" in each.get("run", "")
    ]
    arguments = shlex.split(re.sub(r"--kubeconfig \S+ -f -", "-f f", line))
    for name, status in (("istio-sidecar-injector", 0), ("another", 1)):
        assert command(*arguments, f=[node("a"), webhook(name), WEB])[0] == status
