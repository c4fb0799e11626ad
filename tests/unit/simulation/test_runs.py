"""Time, repeatability and output."""

import json
import os
import pty
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from tests.support.builders import HOST, REQUIRED, configuration, enabling, node, pod, term, workload
from tests.support.controlplane import KUBESCHED, free_port
from tests.support.dumps import running

pytestmark = pytest.mark.timeout(60)  # The waits in here would take many minutes.

PLUGIN = """
import asyncio, time
from kubesched import Plugin, Status

class Own(Plugin):
    calls = 0
"""
APPROVED_LATER = """
    def permit(self, state, pod, node_name):
        async def approve():
            await {}
            self.handle.waiting_pods[pod.uid].allow(self.name)
        self.task = asyncio.ensure_future(approve())
        return Status.wait(600)
"""
FAILS_AT_FIRST = """
    def pre_bind(self, state, pod, node_name):
        self.calls += 1
        assert self.calls > {}, "broken"
"""
SPINS = """
    def filter(self, state, pod, node):
        self.handle.activate([pod])
        return Status.unschedulable("no")
"""


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (APPROVED_LATER.format("asyncio.sleep(599)"), None),
        (APPROVED_LATER.format("asyncio.to_thread(time.sleep, 0.1)"), None),
        (APPROVED_LATER.format("asyncio.Future()"), "timeout after waiting 10m0s"),
        (
            FAILS_AT_FIRST.format(2),
            None,
        ),
        (FAILS_AT_FIRST.format(10**9), "broken"),
    ],
    ids=["slow approval", "approval from a thread", "no approval", "two errors", "errors for ever"],
)
def test_waits_take_no_time_and_end(simulate, body, reason):
    slow = configuration(podInitialBackoffSeconds=300, podMaxBackoffSeconds=300, profiles=[enabling("Own")])
    report = simulate(
        [node("a"), pod("p")], "--plugin=own.py", "--config=c", c=[slow], **{"own.py": PLUGIN + body}
    )
    assert reason in report["pending"]["p"] if reason else report["placed"] == {"p": "a"}


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("    async def filter(self, state, pod, node):\n        await asyncio.Future()", "has not answered"),
        (
            SPINS,
            "100 times",
        ),
    ],
    ids=["hangs", "spins"],
)
def test_a_plugin_cannot_keep_it_running(simulate, monkeypatch, body, note):
    monkeypatch.setattr("kubesched.simulation.scenarios._driver._STALL_SECONDS", 0.05)
    report = simulate([node("a"), pod("p")], "--plugin=own.py", **{"own.py": PLUGIN + body})
    assert not report["fits"]
    assert note in report["notes"][0]


class OnlyB(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        threading.Event().wait(0.05)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"NodeNames": ["b"]}).encode())

    def log_message(self, *_):
        pass


def extended_by(port):
    extender = {"urlPrefix": f"http://127.0.0.1:{port}", "filterVerb": "filter", "nodeCacheCapable": True}
    return [configuration(extenders=[extender])]


def test_an_extender_is_waited_for(simulate):
    with HTTPServer(("127.0.0.1", 0), OnlyB) as server:
        threading.Thread(target=server.handle_request).start()
        report = simulate(
            [node("a", "99"), node("b"), pod("p")], "--config=c", c=extended_by(server.server_port)
        )
    assert report["placed"] == {"p": "b"}


def test_an_extender_that_is_down_is_the_reason(simulate):
    port = free_port()
    assert str(port) in simulate([node("a"), pod("p")], "--config=c", c=extended_by(port))["pending"]["p"]


def crowded():
    """Pods that several plugins reject, that preempt, and that wake each other."""
    objects = [node(f"n{number}", str(2 + number % 3), zone=f"z{number % 3}") for number in range(12)]
    objects += running(workload("Deployment", "old", replicas=12), *(f"n{number}" for number in range(12)))
    for number in range(6):
        rules = {
            "podAntiAffinity": {REQUIRED: [term(HOST, app=f"w{number}")]},
            "podAffinity": {REQUIRED: [term(HOST, app=f"w{number + 1}")] * (number % 2 == 0)},
        }
        objects.append(
            workload("Deployment", f"w{number}", {"affinity": rules, "priority": number // 2}, replicas=7)
        )
    return objects


def test_a_seed_repeats_a_run_byte_for_byte(tmp_path):
    (tmp_path / "f").write_text(yaml.safe_dump_all(crowded()))

    def run(seed, hash_seed):
        command = [
            *KUBESCHED,
            "simulate",
            "-f",
            "f",
            "-o=json",
            "--drain=n0",
            f"--seed={seed}",
            "--html=page",
        ]
        environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
        assert (done.returncode, done.stderr) == (1, b"")
        return done.stdout, (tmp_path / "page").read_bytes()

    assert run(1, 1) == run(1, 2) != run(2, 2)


def test_the_bar_is_drawn_on_a_terminal_and_erased(command, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr("sys.stderr", stream)
        command("simulate", "-f", "f", f=[node("a"), pod("p"), pod("q")])
        drawn = os.read(screen, 4000)
    os.close(screen)
    assert b"Placing pods" in drawn
    assert b" 1 of 2" in drawn
    assert drawn.partition(b"kubesched: decided")[0].endswith(b"\x1b[2K")  # Erase the line.


def test_a_large_report_stays_short(command):
    nodes = [node(f"n{number}", "1", zone=f"z{number % 5}") for number in range(200)]
    apps = [
        workload("Deployment", f"w{number}", {"nodeSelector": {"x": "y"}} if number < 3 else {}, replicas=5)
        for number in range(50)
    ]
    lines = command(
        "simulate", "-f", "f", f=json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes + apps})
    )[1].splitlines()
    assert (len(lines) < 55, "200 of 250 pods placed." in lines) == (True, True)


def test_names_cannot_steer_the_terminal(command):
    objects = [
        node("a\x1b[2J", zone="\x1b"),
        pod("p\x1b"),
        pod("q\x1b", "9", schedulingGates=[{"name": "\x1b"}]),
    ]
    assert "\x1b" not in command("simulate", "-f", "f", "--copies-of=p\x1b", f=objects)[1]


def test_the_page_shows_the_result_without_the_copies(command):
    command(
        "simulate",
        "-f",
        "f",
        "--html=page",
        "--copies-of=small",
        f=[node("a"), pod("small"), pod("huge", "9")],
    )
    page = Path("page").read_text(encoding="utf-8")
    assert ("huge" in page, "small-copy" in page) == (True, False)


ROOT = Path(__file__).parents[3]
SHOWN = re.findall(
    r"^\$ kubesched (simulate [^|\n]*)(?:\| tail -(\d+))?\n(.*?)^```",
    (ROOT / "docs/simulate.md").read_text(),
    re.MULTILINE | re.DOTALL,
)


@pytest.mark.parametrize("example", range(3))
def test_the_manual_shows_real_output(command, monkeypatch, example):
    arguments, tail, shown = SHOWN[example]
    monkeypatch.chdir(ROOT)
    assert command(*arguments.split())[1].splitlines()[-int(tail or 0) :] == shown.splitlines()


def test_workloads_that_wait_for_the_same_reason_are_each_named(command):
    sets = [
        workload("StatefulSet", name, {"cpu": "9"}, replicas=2, podManagementPolicy="Parallel")
        for name in "ab"
    ]
    output = command("simulate", "-f", "f", f=[node("n"), *sets])[1]
    for name in "ab":
        assert f"StatefulSet default/{name}: 2 of 2 pods would not start: needs 9 CPU" in output


def test_the_report_knows_zones_by_their_old_label_as_the_page_does(simulate):
    report = simulate([node("n", labels={"failure-domain.beta.kubernetes.io/zone": "east"})])
    assert [zone["name"] for zone in report["zones"]] == ["east"]
