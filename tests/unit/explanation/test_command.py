"""`kubesched explain` on files: which pods it takes, and what it prints."""

import json
import re
import shlex

import pytest
import yaml

from kubesched import Plugin, Status
from kubesched.cli._main import main
from kubesched.cli.explain._summary import Subject
from kubesched.cli.explain._text import screen
from tests.support.builders import HOST, REQUIRED, manifest, node, pod, term
from tests.support.devices import consumer
from tests.support.examples import ROOT
from tests.support.rig import watching


@pytest.fixture
def explain(capsys, tmp_path, monkeypatch):
    """Runs the command, with the objects as a file, and returns status, output and errors."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("COLUMNS", "110")
    monkeypatch.setenv("LINES", "40")
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def run(*arguments, objects=()):
        (path := tmp_path / "objects.yaml").write_text(yaml.safe_dump_all(objects))
        return main(["explain", *(["-f", str(path)] if objects else []), *arguments]), *capsys.readouterr()

    return run


def documented():
    pages = "".join((ROOT / page).read_text() for page in ("README.md", "docs/explain.md"))
    return re.findall(r"^\$ kubesched explain (.*)\n((?:(?!\$|```).*\n)+)", pages, re.M)


@pytest.mark.parametrize(("arguments", "shown"), documented(), ids=[each for each, _ in documented()])
def test_the_docs_show_real_output(explain, arguments, shown):
    status, output, errors = explain(*shlex.split(arguments))
    assert (status, output, errors) == (0, shown, "kubesched: decided as Kubernetes 1.34 (the default)\n")


def test_the_docs_have_every_field_of_the_json(explain):
    table = (ROOT / "docs/reference/output.md").read_text().partition("| Field of a pod |")[2]
    cells = re.findall(r"(?m)^\| (.*?) \|", table.partition("\n\n")[0])
    (real,) = json.loads(explain("web-4", "-f", "examples/pending.yaml", "-o", "json")[1])["pods"]
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == real.keys()


def deployment(name, replicas, cpu):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod("", cpu)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest("apps/v1", "Deployment", name, spec=spec)


SHOP = [
    node("n"),
    pod("db", on="n", namespace="shop"),
    pod("cart", namespace="shop"),
    deployment("web", 3, "5"),
]


@pytest.mark.parametrize(
    ("arguments", "headline"),
    [
        ("cart -n shop", "shop/cart goes to n. It fits 1 of 1 node."),
        ("shop/db", "shop/db is on n, which ranks 1 of the 1 node that it fits."),
        ("-n shop pod/cart", "shop/cart goes to n."),
        ("deploy/web", r"default/web-\S+ fits no node."),
        ("web", r"default/web-\S+ fits no node."),
    ],
)
def test_ways_to_name_a_pod(explain, arguments, headline):
    status, output, _ = explain(*arguments.split(), objects=SHOP)
    assert (status, bool(re.match(headline, output))) == (0, True), output


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("cart", "namespace default has no pending or running pod cart; did you mean -n shop?"),
        ("shop/kart", "did you mean cart?"),
        ("sts/web", "no pending or running pod of StatefulSet web"),
        ("shop/cart --node m", "there is no node m"),
    ],
)
def test_a_wrong_name_gets_one_line(explain, arguments, complaint):
    status, output, errors = explain(*arguments.split(), objects=SHOP)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors


def test_preemptions_obstacles_are_counted(explain):
    nodes = [node("small", "1"), node("equal"), node("equal-too"), node("mixed")]
    running = [pod(name, "3", on=name, priority=1) for name in ("equal", "equal-too", "mixed")]
    objects = [*nodes, *running, pod("low", on="mixed"), pod("p", "2", priority=1)]
    (answer,) = json.loads(explain("-o", "json", objects=objects)[1])["pods"]
    assert answer["preemptionObstacles"] == {"unresolvable": 1, "noVictims": 2, "tooFewVictims": 1}


def test_one_pod_stands_for_a_workload(explain):
    assert "It is one of 3 such pods of ReplicaSet web-" in explain("-l", "app=web", objects=SHOP)[1]
    assert len(json.loads(explain("-o", "json", objects=SHOP)[1])["pods"]) == 2


REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "the queue is closed"}]}
LEAVING = pod("x", "4", on="n", status={"conditions": [
    {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
]})  # fmt: skip
LEAVING["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([pod("x", "4", on="n"), pod("p", priority=1)], "Preemption makes room on n, by evicting default/x."),
        ([pod("x", "4", on="n"), pod("p")], "no pod in its way has a priority below 0."),
        (
            [pod("x", "3", on="n", priority=5), pod("y", on="n"), pod("p", "2", priority=1)],
            "evicting every pod with a priority below 1 is not enough.",
        ),
        ([pod("p", "5")], "each node has a cause that evicting cannot cure."),
        ([pod("x", "4", on="n"), pod("p", priority=1, preemptionPolicy="Never")], "preemptionPolicy=Never"),
        (
            [LEAVING, pod("p", priority=1, status={"nominatedNodeName": "n"})],
            "waits for its victims to leave n.",
        ),
        ([LEAVING, pod("p")], "- wait for the terminating pod default/x to leave n\n"),
        ([pod("p", schedulerName="other")], "It asks for the scheduler other. These are the default rules"),
        ([pod("p", status=REFUSED)], "Its scheduler last said otherwise: the queue is closed"),
        ([pod("p", "5", on="n")], "is on n, but would not fit there now."),
        ([consumer("p", on="n")], "is on n. If it were pending: could not find ResourceClaim"),
        ([pod("p", on="gone")], "is on gone, but that node is gone."),
        ([pod("p", schedulingGates=[{"name": "quota"}])], "- remove the scheduling gate quota: fits n"),
    ],
)
def test_what_it_says(explain, objects, expected):
    assert expected in explain("p", objects=[node("n"), *objects])[1]


class Moody(Plugin):
    def filter(self, state, pod, node):
        reason = f"{node.name} is \x1b[2J not\nin the mood " + "at all " * 50
        return Status.unresolvable(reason) if pod.name == "stuck" else None


async def test_it_fits_a_screen_when_every_node_has_a_reason_of_its_own():
    names = [f"ip-10-0-{each}-{'long-' * 12}{each}.internal" for each in range(300)]
    nodes = [
        node(
            name,
            f"{2000 + at}m",
            labels={"rack": f"r{at}"},
            taints=[{"key": name, "effect": "NoSchedule"}][: at % 2],
        )
        for at, name in enumerate(names)
    ]
    others = [pod(f"db-{at}", on=name, labels={"app": "db"}) for at, name in enumerate(names) if at % 3]
    wants = {f"label-{each}": "yes" for each in range(20)}
    avoiding = {"podAntiAffinity": {REQUIRED: [term(HOST, app="db")]}}
    pods = pod("stuck", "9", nodeSelector=wants, affinity=avoiding), pod("big", "3"), pod("easy", "500m")
    async with watching(*nodes, *others, *pods, plugins=[Moody]) as rig:
        for name in ("stuck", "big", "easy", "db-1", "db-2"):
            answer = await rig.explain(name)
            assert len(answer.causes) < 30
            for width, height in ((80, 24), (110, 40), (60, 30)):
                lines = screen(Subject(answer, rig.pod(name)), width, height)
                assert len(lines) < height, "\n".join(lines)
                assert [each for each in lines if len(each) > width or not each.isprintable()] == []


def test_one_node_in_full_leaves_nothing_out(explain):
    wants = {f"label-{each}": "yes" for each in range(50)}
    output = explain("p", "--node", "n", objects=[node("n"), pod("p", nodeSelector=wants)])[1]
    assert all(f"{label}=yes" in output for label in wants)


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_missing_claim_template_is_named(explain, output):
    trainer = deployment("trainer", 1, "1")
    trainer["spec"]["template"]["spec"]["resourceClaims"] = [
        {"name": "gpu", "resourceClaimTemplateName": "one-gpu"}
    ]
    status, _, errors = explain("-o", output, objects=[node("n"), trainer])
    assert (status, errors.splitlines()[0]) == (
        0,
        "kubesched: The ResourceClaimTemplate default/one-gpu is not in the input.",
    )
