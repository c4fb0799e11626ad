import re
import shlex
from pathlib import Path

import msgspec
import pytest

from kubesched import InputError, Snapshot
from tests.support.builders import node, pod
from tests.support.examples import ROOT
from tests.support.planning import TYPE, owned

SESSIONS = re.findall(
    r"^```console\n\$ kubesched (.*?)\n(.*?)^```", (ROOT / "docs/plan.md").read_text(), re.M | re.S
)

CLUSTER = [
    *(node(name, zone=name, labels={TYPE: "m5.large"}) for name in "abc"),
    *(owned(f"web-{name}", "web", on=name) for name in "abc"),
]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["shrink", "--nodes=pool=none"], "no node has the name or the labels"),
        (["shrink", "--prices=missing"], "missing"),
        (["shrink", "--prices=other"], "no price for m5.large, the type of a; did you mean m5.xlarge?"),
        (["shrink", "--prices=words"], "the price of m5.large must be a number from 0 up, not 'cheap'"),
        (["shrink", "--prices=f"], "expected a price for each instance type"),
        (["shrink", "--allow=drain-budget"], "a plan cannot allow drain-budget"),
        (["shrink", "--html=nowhere/plan.html"], "no such folder"),
        (["grow", "--like=d"], "no node has the name or the labels"),
        (["grow", "--like=pod.yaml"], "only a Node can be copied"),
        (["room"], "name the pod"),
        (["room", "absent"], "no pending or running pod absent"),
        (["outage", "--by=instance-type"], f"did you mean {TYPE}?"),
    ],
)
def test_bad_input(command, arguments, cause):
    files = {"other": "m5.xlarge: 1", "words": "m5.large: cheap", "pod.yaml": [pod("p")]}
    status, output, errors = command("plan", *arguments, "-f", "f", f=CLUSTER, **files)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors


@pytest.mark.parametrize("flag", ["--headroom=100%", "--headroom=-1", "--headroom=nan", "--time-budget=0"])
def test_bad_flags(command, flag):
    with pytest.raises(SystemExit, match="2"):
        command("plan", "shrink", "-f", "f", flag, f=CLUSTER)


def test_names_stay_text_in_commands_and_on_the_page(command, plan):
    name = "-<script>$(x)\x1b"
    objects = [node("a"), pod("anchor", on="a"), node(name)]
    assert shlex.split(plan(objects, "shrink")["commands"][0]) == ["kubectl", "cordon", "--", name]
    _, output, _ = command("plan", "shrink", "-f", "f", "--html=plan.html")
    page = Path("plan.html").read_text()
    assert "\x1b" not in output + page
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "Verdict: 1 of 2 nodes can go." in page


async def test_python_gets_what_the_json_is_made_of():
    snapshot, steps = await Snapshot.load(*CLUSTER, pod("big", "4")), []
    room = await snapshot.plan_room("big", on_progress=lambda *step: steps.append(step))
    (move,) = room.moves
    with pytest.raises(InputError, match="takes a pod's name"):
        await snapshot.plan_room(pod("big", "4"))
    assert msgspec.to_builtins(move) == {"pod": move.pod, "from": move.from_node, "to": move.to_node}
    assert any("seed" in what for what, *_ in steps)
    assert [each.like for each in (await snapshot.plan_grow(node("large", "8"))).add] == ["large"]
    assert (await snapshot.plan_shrink(prices={"m5.large": 2})).saving == 4
    assert await snapshot.plan_outage("zone") == await snapshot.plan_outage("zone")
    with pytest.raises(InputError, match="headroom"):
        await snapshot.plan_shrink(headroom=15)


@pytest.mark.parametrize(("arguments", "output"), SESSIONS, ids=[each.split()[1] for each, _ in SESSIONS])
def test_the_guide_shows_what_is_printed(command, monkeypatch, arguments, output):
    monkeypatch.chdir(ROOT)
    assert command(*shlex.split(arguments))[1] == output
