"""The extension points, as a plugin's author meets them."""

import asyncio

import numpy as np
import pytest

from kubesched import Gang, Plan, Plugin, Rejection, Status
from kubesched.config._errors import InputError
from kubesched.decision._decide import nodes_to_find
from tests.support.builders import enabling, node, pod
from tests.support.rig import explained, scheduling, watching

pytestmark = pytest.mark.looptime

POINTS = [
    "pre_enqueue", "pre_filter", "filter", "pre_score", "score", "normalize_score", "reserve", "permit",
    "pre_bind", "bind", "post_bind",
]  # fmt: skip


def plugin(name="Mine", **methods):
    return type(name, (Plugin,), {key: staticmethod(value) for key, value in methods.items()})


def nodes(count):
    return [node(f"n{index:03}") for index in range(count)]


def first_at(point, *names):
    """A profile with these plugins everywhere, and ahead of the defaults at one point."""
    profile = enabling(*names)
    profile["plugins"][point] = {"enabled": [{"name": name} for name in names]}
    return profile


@pytest.mark.parametrize("awaited", [False, True])
async def test_the_points_run_in_order(awaited):
    calls = []

    def method(point):
        def plain(*arguments):
            calls.append(point)
            return {"score": 0, "normalize_score": arguments[-1], "bind": Status.skip()}.get(point)

        async def coroutine(*arguments):
            await asyncio.sleep(0)
            return plain(*arguments)

        return coroutine if awaited else plain

    mine = plugin(**{point: method(point) for point in [*POINTS, "post_filter", "unreserve"]})
    async with scheduling(*nodes(2), pod("p"), plugins=[mine], profile=first_at("bind", "Mine")) as rig:
        assert rig.node_of("p")
    assert list(dict.fromkeys(calls)) == POINTS


@pytest.mark.parametrize("point", [*POINTS[1:-1], "filter_nodes", "score_nodes", "post_filter"])
@pytest.mark.parametrize(
    "error", [ZeroDivisionError("oops"), TimeoutError("oops"), asyncio.CancelledError("oops")]
)
async def test_a_plugin_that_raises_costs_one_pod_one_attempt(point, error):
    broken = True

    async def method(state, pod, subject):
        if broken and pod.name == "unlucky":
            raise error
        zeros = {
            "score": 0,
            "score_nodes": np.zeros(2, int),
            "normalize_score": subject,
            "bind": Status.skip(),
        }
        return zeros.get(point)

    mine = plugin(**{"score": lambda *_: 0} if point == "normalize_score" else {}, **{point: method})
    unlucky = pod("unlucky", cpu="5" if point == "post_filter" else "1")
    profile = first_at("bind", "Mine") if point == "bind" else None
    async with scheduling(*nodes(2), unlucky, pod("other"), plugins=[mine], profile=profile) as rig:
        assert '"Mine"' in rig.message("unlucky")
        assert f"{type(error).__name__}: oops" in rig.message("unlucky")
        assert rig.pod("unlucky").condition("PodScheduled").reason == "SchedulerError"
        assert rig.node_of("other")
        assert not rig.engine.cache.assumed
        broken = False
        await rig.put(node("large", cpu="8") if point == "post_filter" else nodes(1)[0])
        assert not rig.node_of("unlucky")  # Backoff after an error is not cut short.
        await asyncio.sleep(1)
        assert rig.node_of("unlucky")


@pytest.mark.parametrize(
    ("methods", "complaint"),
    [
        ({"filter": lambda *_: False}, "returned bool instead of a Status or None"),
        ({"filter": lambda *_: Status.skip()}, "returned Skip, which means nothing here"),
        ({"filter": lambda *_: Status.error("no quota")}, 'running "Mine" filter plugin: no quota'),
        (
            {"filter_nodes": lambda *_: [Rejection(np.ones(9, bool), Status.unschedulable())]},
            "must be an array of 2 booleans",
        ),
        ({"filter_nodes": lambda *_: 3}, "instead of yielding or listing Rejections"),
        ({"filter_nodes": lambda *_: np.ones(2, bool)}, "instead of yielding or listing Rejections"),
        ({"filter_nodes": lambda *_: [Rejection([True, False], Status.unschedulable())]}, "must be an array"),
        ({"filter": lambda *_: Status("no room")}, "a Status takes a Code first"),
        ({"filter": lambda *_: Status.unschedulable(["no room"])}, "reasons must be strings"),
        ({"pre_filter": lambda *_: Status.wait("5s")}, "timeout must be seconds"),
        ({"pre_filter": lambda *_: ["n000"]}, "a set of node names"),
        ({"gang": lambda *_: Gang(name="g", members=[], min_members="2")}, "must be numbers"),
        ({"gang": lambda *_: Gang(name="g", members=["p"], min_members=2)}, 'Gang plugin "Mine"'),
        ({"score_nodes": lambda *_: np.ones(2)}, "not 2 of type float64"),
        ({"score": lambda *_: 101}, "gave n000 the score 101, not one from 0 to 100"),
        ({"score": lambda *_: -1}, "the score -1"),
        ({"score": lambda *_: 0.5}, "must give one integer for each node"),
        ({"score": lambda *_: Status.error("no data")}, "no data"),
        ({"pre_score": lambda *_: Status.unschedulable("late")}, 'running PreScore plugin "Mine": late'),
    ],
)
async def test_a_wrong_answer_is_named(methods, complaint):
    assert complaint in (await explained(*nodes(2), pod("p"), plugins=[plugin(**methods)])).message


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda: "n", "instead of a Plan"),
        (lambda: Plan(victims=["low"]), "victims must be a list of pods"),
        (lambda: Plan(nominated_node=1), "nominated_node is a node's name"),
        (lambda: Plan(writes=[None]), "writes must be a list of async functions"),
    ],
)
async def test_a_wrong_plan_is_named(answer, complaint):
    async with scheduling(node("n"), pod("p", "9"), plugins=[plugin(post_filter=lambda *_: answer())]) as rig:
        assert complaint in rig.message("p")


async def test_broken_queue_plugins_do_not_break_the_queue():
    def queue_sort(queued):
        return {"a": 1 / 1, "b": "text", "c": None}[queued.pod.name]

    def pre_enqueue(pod):
        return 1 / 0 if pod.name == "held" else None

    profile = enabling("Mine")
    profile["plugins"]["queueSort"] = {"disabled": [{"name": "PrioritySort"}]}
    mine = plugin(queue_sort=queue_sort, pre_enqueue=pre_enqueue)
    async with scheduling(
        node("n"), *map(pod, ["a", "b", "c", "d", "held"]), plugins=[mine], profile=profile
    ) as rig:
        assert [rig.node_of(name) for name in ("a", "b", "c", "d", "held")] == ["n"] * 4 + [None]
        assert 'PreEnqueue plugin "Mine": ZeroDivisionError' in (await rig.explain("held")).message


@pytest.mark.parametrize("point", ["filter", "score"])
@pytest.mark.parametrize(("fields", "expected"), [({}, 16), ({"parallelism": 3}, 3)])
async def test_sixteen_coroutines_run_at_once_and_never_seventeen(point, fields, expected):
    running, most = 0, 0

    async def method(state, pod, node):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(1 + int(node.name[1:]) % 3)
        running -= 1
        return 0 if point == "score" else None

    assert (await explained(*nodes(50), pod("p"), plugins=[plugin(**{point: method})], **fields)).node
    assert most == expected


async def test_a_failing_coroutine_stops_the_others():
    finished = []

    async def filter(state, pod, node):
        await asyncio.sleep(1 if node.name == "n003" else 2)
        finished.append(node.name)
        raise ValueError("no")

    await explained(*nodes(40), pod("p"), plugins=[plugin(filter=filter)])
    await asyncio.sleep(10)
    assert finished == ["n003"]


@pytest.mark.parametrize(
    ("size", "percentage", "expected"),
    [
        (50, 0, 50),
        (100, 10, 100),
        (150, 0, 100),
        (1000, 0, 420),
        (5000, 0, 500),
        (6000, 0, 300),
        (1000, 30, 300),
    ],
)
async def test_how_many_feasible_nodes_are_enough(size, percentage, expected):
    assert nodes_to_find(size, percentage) == expected


@pytest.mark.parametrize("awaited", [False, True])
async def test_the_sample_rotates_and_counts_feasible_nodes(awaited):
    scored, filtered = {}, {}

    def filter(state, pod, node):
        filtered.setdefault(pod.name, []).append(node.name)
        return Status.unschedulable("odd") if int(node.name[1:]) % 2 else None

    async def coroutine(*arguments):
        await asyncio.sleep(0)
        return filter(*arguments)

    def score(state, pod, node):
        scored.setdefault(pod.name, []).append(int(node.name[1:]))
        return 0

    mine = plugin(filter=coroutine if awaited else filter, score=score)
    async with scheduling(
        *nodes(300), pod("a"), pod("b"), plugins=[mine], percentageOfNodesToScore=10
    ) as rig:
        assert scored == {"a": [*range(0, 200, 2)], "b": [*range(200, 300, 2), *range(0, 100, 2)]}
        assert len(filtered["a"]) <= 199 + 32
        await rig.put(pod("c", schedulingGates=[{"name": "x"}]))
    explanation = await explained(*nodes(300), pod("a"), plugins=[mine], percentageOfNodesToScore=10)
    assert sum(each.feasible for each in explanation.nodes.values()) == 150


async def test_ties_are_broken_at_random():
    assert len({(await explained(*nodes(4), pod("p"), seed=seed)).node for seed in range(30)}) == 4


@pytest.mark.parametrize(
    ("profile", "expected"), [(None, "NodeResourcesFit"), (first_at("filter", "Mine"), "Mine")]
)
async def test_a_reason_comes_from_the_first_plugin_in_profile_order(profile, expected):
    mine = plugin(filter=lambda *_: Status.unschedulable("never"))
    answer = await explained(
        node("small", "1"), node("large", "8"), pod("p", "2"), plugins=[mine], profile=profile
    )
    assert (answer.nodes["small"].plugin, answer.nodes["large"].plugin) == (expected, "Mine")


async def test_pre_filter_narrows_and_skips():
    narrow = plugin("Narrow", pre_filter=lambda *_: {"n001", "gone"})
    skip = plugin(
        "Skip", pre_filter=lambda *_: Status.skip(), filter=lambda *_: Status.unschedulable("asked")
    )
    answer = await explained(*nodes(3), pod("p"), plugins=[narrow, skip])
    assert answer.node == "n001"
    assert answer.nodes["n000"].reasons == ("node(s) didn't satisfy plugin(s) [Narrow]",)

    other = plugin("Other", pre_filter=lambda *_: {"n002"})
    answer = await explained(*nodes(3), pod("p"), plugins=[narrow, other])
    assert "node(s) didn't satisfy plugin(s) [Narrow Other] simultaneously." in answer.message


async def test_nobody_is_preempted_for_a_pod_that_pre_filter_rejects():
    mine = plugin(pre_filter=lambda *_: Status.unschedulable("over quota"))
    answer = await explained(node("n", "1"), pod("low", on="n"), pod("p", priority=9), plugins=[mine])
    assert answer.message.startswith("0/1 nodes are available: over quota.")
    assert answer.victims == []


async def test_a_plan_is_carried_out_by_the_scheduler_and_never_by_explain():
    written = []

    async def write():
        written.append(True)

    mine = plugin(post_filter=lambda *_: Plan(writes=[write]))
    await explained(node("n", "1"), pod("p", "2"), plugins=[mine])
    assert written == []
    async with scheduling(node("n", "1"), pod("p", "2"), plugins=[mine]):
        assert written == [True]


async def test_unreserve_runs_in_reverse_for_all():
    calls = []

    def reserver(name, answer=None):
        return plugin(
            name,
            reserve=lambda *_: calls.append(f"+{name}") or answer,
            unreserve=lambda *_: calls.append(f"-{name}") or 1 / 0,
        )

    plugins = [reserver("A"), reserver("B", Status.unschedulable("taken")), reserver("C")]
    async with scheduling(node("n"), pod("p"), plugins=plugins) as rig:
        assert calls == ["+A", "+B", "-C", "-B", "-A"]
        assert rig.message("p") == "0/1 nodes are available: 1 taken."
        assert rig.engine.cache.pod_count == 0


def waiters(**timeouts):
    return [plugin(name, permit=lambda *_, t=timeout: Status.wait(t)) for name, timeout in timeouts.items()]


def waiting(rig):
    return next(iter(rig.engine.profiles["default-scheduler"].plugins["A"].handle.waiting_pods.values()))


async def test_permit_waits_for_every_plugin_and_holds_the_room():
    async with scheduling(node("n", "1"), pod("p"), pod("q"), plugins=waiters(A=5, B=60)) as rig:
        assert "Insufficient cpu" in rig.message("q")
        waiting(rig).allow("A")
        await asyncio.sleep(30)
        assert (rig.node_of("p"), waiting(rig).pending_plugins) == (None, ("B",))
        waiting(rig).allow("B")
        await rig.settle()
        assert rig.node_of("p") == "n"


async def test_a_rejected_waiter_frees_its_room_for_others_and_does_not_wake_itself():
    async with scheduling(node("n", "1"), pod("p"), plugins=waiters(A=60)) as rig:
        waiting(rig).reject("A", "not approved")
        await rig.settle()
        assert (rig.message("p"), rig.attempts("p")) == ("0/1 nodes are available: 1 not approved.", 1)
        assert rig.engine.cache.pod_count == 0


@pytest.mark.parametrize(("timeout", "seconds", "text"), [(90, 90, "1m30s"), (7200, 900, "15m0s")])
async def test_permit_times_out(timeout, seconds, text):
    async with scheduling(node("n"), pod("p"), plugins=waiters(A=timeout)) as rig:
        await asyncio.sleep(seconds - 1)
        assert rig.message("p") is None
        await asyncio.sleep(1)
        assert f"1 rejected due to timeout after waiting {text} at plugin A" in rig.message("p")


async def test_profiles_are_routed_by_scheduler_name_and_share_the_cache():
    packing = enabling(NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}})
    profiles = [{"schedulerName": "spread"}, {"schedulerName": "pack", **packing}]
    async with scheduling(
        node("empty"), node("busy"), pod("old", "2", on="busy", requests={"memory": "8Gi"}), profiles=profiles
    ) as rig:
        await rig.put(*(pod(name, "100m", schedulerName=name) for name in ("spread", "pack", "foreign")))
        assert [rig.node_of(name) for name in ("spread", "pack", "foreign")] == ["empty", "busy", None]
        assert {event["reportingController"] for event in rig.events("Scheduled")} == {"spread", "pack"}


async def test_a_cycle_sees_one_snapshot_and_what_arrives_meanwhile_counts():
    sizes = []

    async def pre_filter(state, pod, nodes):
        await asyncio.sleep(1)
        sizes.append(len(handle.nodes))

    async with scheduling(node("small", "1"), plugins=[plugin(pre_filter=pre_filter)]) as rig:
        handle = rig.engine.profiles["default-scheduler"].plugins["Mine"].handle
        await rig.put(pod("p", "2"))
        await rig.put(node("large"))
        await asyncio.sleep(2)
        assert (sizes, rig.node_of("p")) == ([1, 2], "large")


async def test_a_pod_deleted_during_its_cycle_is_not_bound_under_its_namesake():
    async def pre_filter(state, pod, nodes):
        await asyncio.sleep(1)

    async with scheduling(node("n"), pod("p"), plugins=[plugin(pre_filter=pre_filter)]) as rig:
        await rig.remove(pod("p"))
        await rig.put(pod("p", cpu="9"))
        await asyncio.sleep(3)
        assert (rig.node_of("p"), rig.engine.cache.pod_count) == (None, 0)


async def test_an_urgent_pod_does_not_wait_behind_a_whole_backlog():
    order = []

    async def bind(state, pod, node_name):
        order.append(pod.name)
        await asyncio.sleep(1)
        return Status.skip()

    backlog = [pod(f"p{index}", cpu="0") for index in range(400)]
    async with scheduling(
        *nodes(5), *backlog, plugins=[plugin(bind=bind)], profile=first_at("bind", "Mine")
    ) as rig:
        assert len(rig.engine.cache.assumed) == 128
        await rig.put(pod("urgent", priority=9))
        await asyncio.sleep(5)
        assert order.index("urgent") == 128
        assert rig.engine.cache.pod_count == 401


async def test_pods_that_wait_in_permit_do_not_count_as_a_backlog():
    backlog = [pod(f"p{index}", cpu="0") for index in range(200)]
    async with scheduling(*nodes(2), *backlog, plugins=waiters(A=60)) as rig:
        assert len(rig.engine.binder.waiting) == 200


def referring(asked, answer):
    """A column filter that refers the nodes with odd numbers."""

    async def check(node):
        asked.append(node.name)
        return answer(node.name)

    def filter_nodes(state, pod, nodes):
        return [Rejection(np.array([int(node.name[-1]) % 2 == 1 for node in nodes]), check)]

    return plugin(filter_nodes=filter_nodes)


async def test_referred_nodes_are_asked_about_only_as_far_as_the_search_goes():
    asked = []
    mine = referring(asked, lambda name: Status.error("broken") if name == "n299" else None)
    async with scheduling(*nodes(300), pod("p"), plugins=[mine], percentageOfNodesToScore=1) as rig:
        assert rig.node_of("p")
    assert asked == [f"n{number:03}" for number in range(1, 100, 2)]


async def test_a_referred_node_gets_its_reason_from_the_first_plugin():
    asked = []
    mine = referring(asked, lambda name: Status.unschedulable("odd") if name == "n001" else None)

    class Last(Plugin):
        def filter_nodes(self, state, pod, nodes):
            return [Rejection(np.ones(len(nodes), bool), Status.unschedulable("late"))]

    answer = await explained(*nodes(4), node("n005", cpu="0"), pod("p"), plugins=[mine, Last])
    assert "1 Insufficient cpu, 1 odd, 3 late" in answer.message


async def test_a_plugin_defines_one_form():
    both = plugin(filter=lambda *_: None, filter_nodes=lambda *_: [])
    with pytest.raises(InputError, match="both filter and filter_nodes"):
        async with watching(plugins=[both]):
            pass


async def test_two_schedulers_share_a_process():
    async with scheduling(node("a"), pod("p")) as one, scheduling(node("b"), pod("p"), pod("q")) as other:
        assert (one.node_of("p"), other.node_of("p")) == ("a", "b")
        labels = {"profile": "default-scheduler", "result": "scheduled"}
        counts = [
            rig.engine.metrics.registry.get_sample_value("scheduler_schedule_attempts_total", labels)
            for rig in (one, other)
        ]
        assert counts == [1, 2]
