"""Loading plugins, catching their mistakes, and the harness that their authors test with."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
import yaml
from prometheus_client import Counter
from pydantic import BaseModel

from kubesched import InputError, Node, Plugin, Scheduler, Status, WakeOn
from kubesched.cli._main import main
from kubesched.objects import Object
from kubesched.runtime import _hook
from kubesched.testing import Harness, explain, node, pod, schedule
from tests.support.builders import configuration, enabling, manifest
from tests.support.rig import explained, scheduling

RULES = """\
from kubesched import Plugin, Status

class NoSpot(Plugin):
    def filter(self, state, pod, node):
        if pod.labels.get("tier") == "db" and node.labels.get("spot") == "true":
            return Status.unschedulable("databases stay off spot nodes")
"""


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    cluster = [node("spot", labels={"spot": "true"}), pod("db", labels={"tier": "db"})]
    Path("cluster.yaml").write_text(yaml.safe_dump_all(cluster))
    Path("rules.py").write_text(RULES)
    return lambda *arguments: (main(list(arguments)), *capsys.readouterr())


@pytest.mark.parametrize("command", ["explain", "simulate"])
def test_a_file_is_enabled_without_a_configuration(cli, command):
    assert "databases stay off spot nodes" in cli(command, "-f", "cluster.yaml", "--plugin", "rules.py")[1]


def test_a_module_and_a_file_named_like_the_standard_library(cli, tmp_path):
    Path("queue.py").write_text(RULES.replace("NoSpot", "Second"))
    Path("site_rules").mkdir()
    Path("site_rules/__init__.py").write_text("from site_rules.spot import NoSpot")
    Path("site_rules/spot.py").write_text(RULES)
    sys.path.append(str(tmp_path))
    cli("run", "--plugin", "site_rules", "--plugin", "queue.py", "--write-config-to", "out.yaml")
    enabled = yaml.safe_load(Path("out.yaml").read_text())["profiles"][0]["plugins"]["multiPoint"]["enabled"]
    assert [each["name"] for each in enabled[-2:]] == ["NoSpot", "Second"]
    assert hasattr(sys.modules["queue"], "Queue")


@pytest.mark.parametrize(("names", "expected"), [(["NoSpot"], None), ([], "spot")])
def test_with_a_configuration_the_file_decides(cli, caplog, names, expected):
    Path("config.yaml").write_text(json.dumps(configuration(profiles=[enabling(*names)])))
    output = cli(
        "explain", "-f", "cluster.yaml", "--plugin", "rules.py", "--config", "config.yaml", "-o", "json"
    )[1]
    assert json.loads(output)["pods"][0]["node"] == expected
    assert ("NoSpot has no effect" in caplog.text) == (not names)
    assert cli("config", "check", "config.yaml", "--plugin", "rules.py")[0] == 0


@pytest.mark.parametrize(
    ("source", "text", "complaint"),
    [
        ("missing.py", None, "--plugin missing.py: no such file"),
        ("missing.module", None, "no such file or installed module"),
        ("bad.py", "def f(:", "bad.py:1: SyntaxError"),
        (
            "bad.py",
            "\nimport nothing_like_it",
            "bad.py:2: ModuleNotFoundError: No module named 'nothing_like_it'",
        ),
        ("bad.py", "from kubesched import Plugin", "it defines no subclass of kubesched.Plugin"),
        ("bad.py", RULES.replace("def filter", "def fliter"), "fliter is never called; did you mean filter?"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line(cli, source, text, complaint):
    if text:
        Path(source).write_text(text)
    status, _, errors = cli("explain", "-f", "cluster.yaml", "--plugin", source)
    assert (status, errors.count("\n")) == (2, 1)
    assert complaint in errors


def fits(self, state, pod, node):
    return None


async def declares(self):
    return None


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ({"prefilter": fits}, "did you mean pre_filter?"),
        ({"filter": fits, "PreBind": lambda self, context, state, pod, node: None}, "did you mean pre_bind?"),
        ({"filter": fits, "EventsToRegister": lambda self: None}, "did you mean wake_on?"),
        (
            {"filter": lambda self, pod, node: None},
            "filter must be a method that takes (self, state, pod, node)",
        ),
        ({"filter": fits, "score": 5}, "score must be a method"),
        ({"filter": fits, "normalize_score": fits}, "normalize_score needs score"),
        ({"filter": fits, "wake_on": declares}, "wake_on is a declaration and cannot be async"),
        ({"filter": fits, "wake_on": lambda self: [Node]}, "wake_on must give WakeOn objects"),
        ({"filter": fits, "wake_on": lambda self: [WakeOn(Node, print)]}, "write hint=..."),
        (
            {"filter": fits, "wake_on": lambda self: [WakeOn(Node, hint=lambda new: 1)]},
            "takes (pod, old, new)",
        ),
        ({"filter": fits, "watches": Node}, "watches must be a tuple"),
        ({"filter": fits, "Args": dict}, "Args must be a pydantic model"),
        ({"filter": fits, "__init__": lambda self, limit: None}, "declare Args, or pass an instance"),
        ({"filter": fits, "start": lambda self: 1 / 0}, 'running Start plugin "Mine": ZeroDivisionError'),
        ({"filter": fits, "args": BaseModel}, "must be called Args"),
        ({"filter": fits, "name": 5}, "name must be a string"),
        ({"filter": fits, "timeout": "5s"}, "timeout must be a positive number"),
        ({"helper": fits}, "it implements no extension point"),
    ],
)
def test_mistakes_are_caught_before_any_pod(members, complaint):
    with pytest.raises(InputError) as caught:
        schedule(plugins=[type("Mine", (Plugin,), members)])
    assert complaint in str(caught.value)


def test_helpers_may_resemble_hooks():
    helpers = {"filter": fits, "filters": fits, "scores": lambda self: [], "started": lambda self, pod: True}
    assert schedule(node("n"), pod("p"), plugins=[type("Mine", (Plugin,), helpers)]) == {"p": "n"}


def test_what_is_not_a_plugin():
    with pytest.raises(InputError, match="neither a subclass"):
        schedule(plugins=[dict])


class Limit(Plugin):
    class Args(BaseModel):
        most: int = 1

    def filter(self, state, pod, node):
        return Status.unschedulable("full") if len(node.pods) >= self.args.most else None


def test_arguments_come_from_the_configuration():
    objects = node("n"), pod("a"), pod("b", namespace="other")
    assert schedule(*objects, plugins=[Limit]) == {"a": "n", "other/b": None}
    config = {"profiles": [enabling("Limit", Limit={"most": 2})]}
    assert schedule(*objects, plugins=[Limit], config=config) == {"a": "n", "other/b": "n"}
    with pytest.raises(InputError, match=r"args\.most"):
        schedule(plugins=[Limit], config={"profiles": [enabling("Limit", Limit={"most": "many"})]})


def test_plugins_come_in_a_list():
    for take in (schedule, Scheduler):
        with pytest.raises(InputError, match="plugins must be a list"):
            take(plugins=Limit)


@pytest.mark.parametrize("run", [schedule, explain])
def test_a_pod_that_no_profile_takes_does_not_pass_for_a_rejected_one(run):
    with pytest.raises(
        AssertionError, match="default/p: no profile has the schedulerName 'default-scheduler'"
    ):
        run(node("n"), pod("p"), config={"profiles": [{"schedulerName": "mine"}]})


def test_a_broken_pre_enqueue_does_not_pass_for_a_strict_one():
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        schedule(node("n"), pod("p"), plugins=[type("Mine", (Plugin,), {"pre_enqueue": lambda *_: 1 / 0})])


def test_a_builder_refuses_a_field_that_would_be_passed_over():
    with pytest.raises(TypeError, match="nodeSelector, not node_selector"):
        pod("p", node_selector={"disk": "ssd"})


def test_a_prefix_begins_with_a_slash():
    with pytest.raises(InputError, match="begin with a slash"):
        Scheduler(prefix="scheduler")


def test_an_instance_serves_one_profile():
    profiles = [{"schedulerName": name, **enabling("Limit")} for name in "ab"]
    with pytest.raises(InputError, match="an instance can serve only one profile"):
        schedule(plugins=[Limit()], config={"profiles": profiles})


def test_a_binder_and_a_queue_sort_take_the_defaults_place():
    class Mine(Plugin):
        def queue_sort(self, queued):
            return -len(queued.pod.name)

        async def bind(self, state, pod, node_name):
            order.append(pod.name)
            await self.handle.api.bind(pod, node_name)

    order = []
    schedule(node("n"), pod("a", priority=9), pod("ccc"), pod("bb"), plugins=[Mine])
    assert order == ["ccc", "bb", "a"]


@pytest.mark.parametrize("run", [schedule, explain])
def test_the_harness_does_not_let_a_broken_plugin_pass_for_a_strict_one(run):
    with pytest.raises(AssertionError, match="KeyError: 'missing'"):
        run(
            node("n"),
            pod("p"),
            plugins=[type("Mine", (Plugin,), {"filter": lambda s, _, p, n: p.labels["missing"]})],
        )


class Quota(Object, frozen=True):
    api_version, kind, plural = "example.com/v1", "Quota", "quotas"
    spec: dict[str, int] = {}


async def test_a_custom_resource_events_and_metrics():
    class Quotas(Plugin):
        watches = (Quota,)

        def setup(self):
            self.refusals = self.handle.metric(Counter, "quota_refusals", "Refusals.")

        def pre_filter(self, state, pod, nodes):
            quota = self.handle.store(Quota).get("cpu", pod.namespace)
            if quota and quota.spec["millicores"] >= pod.requests["cpu"]:
                return None
            self.refusals.inc()
            self.handle.record_event(pod, "OverQuota", "ask for more", warning=True)
            return Status.unresolvable("over quota")

        def wake_on(self):
            return [WakeOn(Quota)]

    async with Harness(node("n"), pod("p"), plugins=[Quotas]) as cluster:
        await cluster.apply(node("m"))
        assert "over quota" in cluster.message("p")
        assert (cluster.metric("quota_refusals_total"), cluster.events("OverQuota")) == (1, ["ask for more"])
        await cluster.apply(manifest("example.com/v1", "Quota", "cpu", spec={"millicores": 1000}))
        assert cluster.node_of("p")


async def test_by_default_any_change_wakes_a_plugins_pods_and_bound_pods_can_be_explained():
    async with Harness(node("n"), pod("a"), pod("b"), plugins=[Limit]) as cluster:
        await cluster.apply(pod("a", labels={"new": "label"}))
        assert (cluster.node_of("a"), (await cluster.explain("a")).node, cluster.node_of("b")) == (
            "n",
            "n",
            None,
        )
        await cluster.delete(pod("a"))
        assert cluster.node_of("b") == "n"


async def test_the_harness_returns_while_a_pod_waits_in_permit():
    class Hold(Plugin):
        def permit(self, state, pod, node_name):
            return Status.wait(600)

    hold = Hold()
    async with Harness(node("n"), pod("p"), plugins=[hold]) as cluster:
        assert cluster.message("p") == "waiting in Permit for Hold"
        for waiting in hold.handle.waiting_pods.values():
            waiting.allow("Hold")
        await cluster.settle()
        assert cluster.node_of("p") == "n"


@pytest.mark.looptime
@pytest.mark.parametrize(("members", "limit"), [({}, "10s"), ({"timeout": 90}, "1m30s")])
async def test_an_awaited_call_has_a_timeout(members, limit):
    async def filter(self, state, pod, node):
        await asyncio.Event().wait()

    answer = await explained(
        node("n"), pod("p"), plugins=[type("Mine", (Plugin,), {"filter": filter, **members})]
    )
    assert answer.message == f'running "Mine" filter plugin: no answer within its timeout of {limit}'


@pytest.mark.parametrize("point", ["pre_enqueue", "pre_filter", "filter", "score", "reserve"])
@pytest.mark.parametrize("awaited", [False, True])
def test_a_plugin_that_blocks_the_loop_is_named_once(point, awaited, monkeypatch, caplog):
    now = 0.0
    for module in ("runtime._hook", "decision._node_walk", "decision._scoring"):
        monkeypatch.setattr(f"kubesched.{module}.perf_counter", lambda: now)

    def plain(self, *_):
        nonlocal now
        now += 2 * _hook.BLOCKING_SECONDS
        return 0 if point == "score" else None

    async def coroutine(self, *_):
        await asyncio.sleep(0)
        return plain(self)

    slow = type("Slow", (Plugin,), {point: coroutine if awaited else plain})
    schedule(node("n"), node("m"), *map(pod, "abc"), plugins=[slow])
    assert [message.partition(" blocked the event loop")[0] for message in caplog.messages] == ["Plugin Slow"]


@pytest.mark.looptime
async def test_async_queue_plugins():
    order, open = [], False

    class Awaited(Plugin):
        async def pre_enqueue(self, pod):
            answer = None if open or pod.name != "held" else Status.unresolvable("closed")
            await asyncio.sleep(1)
            return answer

        async def queue_sort(self, queued):
            return queued.pod.name

        def reserve(self, state, pod, node_name):
            order.append(pod.name)

    async with scheduling(node("n"), *map(pod, ["c", "a", "held", "b", "gone"]), plugins=[Awaited]) as rig:
        await rig.remove(pod("gone"))
        open = True
        await rig.put(node("m"))  # It comes while the old answer is on its way.
        await asyncio.sleep(5)
        assert order == ["a", "b", "c", "held"]
        assert rig.engine.idle


async def test_an_index_or_observer_that_raises_does_not_end_the_watch(caplog):
    def by_limit(quota):
        return [quota.spec["millicores"]]

    class Indexed(Plugin):
        watches = (Quota,)

        def setup(self):
            self.handle.observe(Quota, lambda old, new: by_limit(new))

        def pre_filter(self, state, pod, nodes):
            return None if self.handle.store(Quota).lookup(by_limit, 1) else Status.unschedulable("none")

    async with Harness(node("n"), pod("p"), plugins=[Indexed]) as cluster:
        await cluster.apply(manifest("example.com/v1", "Quota", "empty"))
        await cluster.apply(manifest("example.com/v1", "Quota", "one", spec={"millicores": 1}))
        assert cluster.node_of("p") == "n"
    assert len(set(caplog.messages)) == 2
