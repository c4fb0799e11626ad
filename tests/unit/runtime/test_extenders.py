"""HTTP extenders. They are real servers on loopback, so these tests run in real time."""

import asyncio

import pytest
from aiohttp import web

from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod
from tests.support.extender import extender
from tests.support.rig import explained, scheduling, watching

NODES = [node("a"), node("b"), node("c")]
FULL = [*NODES, *(pod(f"on-{name}", "4", on=name, priority=rank) for rank, name in enumerate("abc"))]
URGENT = pod("urgent", priority=10)
FPGA = "example.com/fpga"


async def judged(entry, *manifests):
    return await explained(*(manifests or (*NODES, pod("web"))), extenders=[entry])


def feasible(answer):
    return sorted(name for name, verdict in answer.nodes.items() if verdict.feasible)


async def never(request):
    await asyncio.Event().wait()


FAULTS = {
    "slow": (never, "no answer in time"),
    "failing": (lambda _: web.Response(status=503, text="busy"), "HTTP 503"),
    "not JSON": (lambda _: web.Response(text="<html>"), "JSON is malformed"),
    "empty": (lambda _: web.Response(), "truncated"),
    "a string": ("fine", "expected"),
}


def impatient(fake, **fields):
    return fake.entry(httpTimeout="50ms" if never in fake.replies.values() else "1m", **fields)


# Filter


async def test_an_extender_gets_the_whole_pod_and_the_whole_nodes_that_the_plugins_passed():
    async with extender(filter=lambda asked: {"Nodes": {"items": asked["Nodes"]["items"][:1]}}) as fake:
        nodes = node("a", podCIDR="10.1.0.0/24"), node("b"), node("small", cpu="500m")
        answer = await judged(fake.entry(nodeCacheCapable=False), *nodes, pod("web", hostname="www"))
    (asked,) = fake.asked["filter"]
    assert asked["Pod"]["spec"]["hostname"] == "www"
    assert [each["metadata"]["name"] for each in asked["Nodes"]["items"]] == ["a", "b"]
    assert asked["Nodes"]["items"][0]["spec"]["podCIDR"] == "10.1.0.0/24"
    assert asked["NodeNames"] is None
    assert answer.node == "a"


async def test_an_extender_with_a_node_cache_gets_names():
    async with extender(filter={"NodeNames": ["b"]}) as fake:
        assert feasible(await judged(fake.entry(urlPrefix=fake.url + "/"))) == ["b"]
    (asked,) = fake.asked["filter"]
    assert (asked["NodeNames"], asked["Nodes"]) == (["a", "b", "c"], None)


@pytest.mark.parametrize(
    "reply",
    [
        {"nodenames": ["b"], "failedNodes": {"a": "hot"}, "error": ""},
        {"NODENAMES": ["b"], "FAILEDNODES": {"a": "hot"}, "Nodes": None},
        {"nodes": {"Items": [{"Metadata": {"Name": "b"}}]}, "failednodes": {"a": "hot", "b": "kept anyway"}},
    ],
)
async def test_reply_keys_are_read_in_any_letter_case(reply):
    async with extender(filter=reply) as fake:
        answer = await judged(fake.entry())
    assert (feasible(answer), answer.nodes["a"].reasons) == (["b"], ("hot",))
    assert answer.nodes["a"].plugin == fake.url


async def test_the_reasons_reach_the_message_and_only_failed_nodes_are_tried_for_preemption():
    reply = {"FailedNodes": {"a": "hot", "b": "hot"}, "FailedAndUnresolvableNodes": {"b": "no FPGA"}}
    async with extender(filter=reply) as fake:
        answer = await judged(fake.entry())
    assert answer.message == (
        "0/3 nodes are available: 1 hot, 1 no FPGA. preemption: 0/3 nodes are available: "
        "1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling."
    )


async def test_each_extender_sees_what_the_last_one_kept_and_ignorable_ones_come_last():
    async with (
        extender(filter={"NodeNames": ["c"]}) as optional,
        extender(filter={"NodeNames": ["b", "c"]}) as required,
    ):
        answer = await explained(
            *NODES, pod("web"), extenders=[optional.entry(ignorable=True), required.entry()]
        )
    assert (optional.asked["filter"][0]["NodeNames"], answer.node) == (["b", "c"], "c")


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        *FAULTS.values(),
        ({"Error": "out of order"}, "out of order"),
        ({"NodeNames": ["z"]}, "'z', which it was not offered"),
        ({"NodeNames": [["a"]]}, "which it was not offered"),
        ({"NodeNames": "a"}, "NodeNames must be a list"),
        ({"FailedNodes": {"a": 5}}, "not a string"),
    ],
)
async def test_a_failed_filter_costs_the_attempt_unless_the_extender_is_ignorable(reply, why):
    async with extender(filter=reply) as fake:
        answer = await judged(impatient(fake))
        assert answer.node is None
        assert answer.message.startswith(f"calling filter of extender {fake.url}: ")
        assert why in answer.message
        assert feasible(await judged(impatient(fake, ignorable=True))) == ["a", "b", "c"]


async def test_an_extender_is_named_without_its_password():
    async with extender(filter={"NodeNames": ["a"]}) as fake:
        entry = fake.entry(urlPrefix=fake.url.replace("//", "//scheduler:secret@"))
        async with watching(*NODES, pod("web"), extenders=[entry]) as rig:
            assert (await rig.explain("web")).nodes["b"].plugin == fake.url
            fake.replies["filter"] = lambda _: web.Response(status=401)
            assert (await rig.explain("web")).message == f"calling filter of extender {fake.url}: HTTP 401"


async def test_a_pod_is_tried_again_after_a_failed_filter_and_others_go_on():
    def answer(asked):
        return {"Error": "not yet"} if len(fake.asked["filter"]) == 1 else {"NodeNames": ["a"]}

    async with (
        extender(filter=answer) as fake,
        scheduling(*NODES, pod("first"), extenders=[fake.entry()]) as rig,
    ):
        await eventually(lambda: rig.message("first"))
        assert rig.pod("first").condition("PodScheduled").reason == "SchedulerError"
        await rig.put(pod("second"))
        await eventually(lambda: rig.node_of("first") == rig.node_of("second") == "a")


# Managed resources


def container(**resources):
    return [{"name": "other", "image": "pause", "resources": resources}]


@pytest.mark.parametrize(
    ("spec", "asked"),
    [
        ({}, False),
        ({"requests": {"example.com/gpu": "0"}}, False),
        ({"requests": {FPGA: "1"}}, True),
        ({"containers": container(limits={FPGA: "1"})}, True),
        ({"initContainers": container(requests={FPGA: "1"})}, True),
    ],
)
async def test_an_extender_with_managed_resources_hears_only_of_pods_that_use_them(spec, asked):
    async with extender(filter={"NodeNames": ["a", "b"]}, prioritize=[]) as fake:
        entry = fake.entry(managedResources=[{"name": FPGA, "ignoredByScheduler": True}])
        answer = await judged(entry, *NODES, pod("web", **spec))
    assert set(fake.asked) == ({"filter", "prioritize"} if asked else set())
    assert feasible(answer) == (["a", "b"] if asked else ["a", "b", "c"])


async def test_a_managed_resource_must_fit_unless_it_is_ignored_by_the_scheduler():
    async with extender(filter={"NodeNames": ["a"]}) as fake:
        entry = fake.entry(managedResources=[{"name": FPGA}])
        answer = await judged(entry, *NODES, pod("web", requests={FPGA: "1"}))
    assert answer.nodes["a"].reasons == (f"Insufficient {FPGA}",)
    assert not fake.asked


# Prioritize


async def test_scores_are_weighted_and_scaled_to_those_of_plugins():
    scores = [("b", 7), ("c", 1), ("c", 2), ("elsewhere", 10)]
    async with extender(prioritize=[{"host": host, "SCORE": score} for host, score in scores]) as fake:
        answer = await judged(fake.entry(weight=3))
    assert {name: each.scores[fake.url] for name, each in answer.nodes.items()} == {"a": 0, "b": 210, "c": 90}
    assert answer.node == "b"


async def test_extenders_score_at_the_same_time():
    both = asyncio.Barrier(2)

    async def together(asked):
        await both.wait()
        return [{"Host": "c", "Score": 1}]

    async with extender(prioritize=together) as one, extender(prioritize=together) as other:
        answer = await explained(*NODES, pod("web"), extenders=[one.entry(), other.entry()])
    assert answer.nodes["c"].score - answer.nodes["a"].score == 20


@pytest.mark.parametrize(
    "reply",
    [
        *(reply for reply, _ in FAULTS.values()),
        *(
            [{"Host": "b", "Score": 5}, {"Host": "a", "Score": bad}]
            for bad in (1.5, "9", True, 1 << 62, 1 << 70)
        ),
    ],
)
async def test_a_failed_prioritize_is_ignored(reply, caplog):
    async with extender(prioritize=reply) as fake:
        answer = await judged(impatient(fake))
    assert answer.node
    assert {each.scores[fake.url] for each in answer.nodes.values()} == {0}
    assert "calling prioritize of extender" in caplog.text


# Preempt


def keeping(*names):
    return lambda asked: {"nodeNameToMetaVictims": {n: asked["NodeNameToMetaVictims"][n] for n in names}}


@pytest.mark.parametrize(("kept", "chosen"), [("abc", "a"), ("cb", "b"), ("c", "c")])
async def test_the_cheapest_candidate_that_the_extender_keeps_is_nominated(kept, chosen):
    async with extender(preempt=keeping(*kept)) as fake:
        answer = await judged(fake.entry(), *FULL, URGENT)
    assert (answer.nominated_node, answer.victims) == (chosen, [f"default/on-{chosen}"])
    assert fake.asked["preempt"][0]["NodeNameToVictims"] is None


async def test_an_extender_can_refuse_every_candidate():
    async with extender(preempt=keeping()) as fake:
        answer = await judged(fake.entry(), *FULL, URGENT)
    assert answer.message.endswith("preemption: no candidate node for preemption")
    assert (answer.nominated_node, answer.victims) == (None, [])


async def test_without_a_node_cache_the_extender_gets_whole_victims_and_may_add_some():
    def answer(asked):
        (victim,) = asked["NodeNameToVictims"]["a"]["Pods"]
        uids = victim["metadata"]["uid"], "holder", "holder"
        return {"NodeNameToMetaVictims": {"a": {"Pods": [{"uid": uid} for uid in uids]}}}

    holder = pod("holder", None, on="a")
    holder["metadata"]["uid"] = "holder"
    selector = {"matchLabels": {"app": "db"}}
    budget = manifest("policy/v1", "PodDisruptionBudget", "db", "default", spec={"selector": selector})
    guarded = pod("db", "4", on="a", labels={"app": "db"}, hostname="primary")
    async with extender(preempt=answer) as fake:
        result = await judged(fake.entry(nodeCacheCapable=False), node("a"), holder, budget, guarded, URGENT)
    offered = fake.asked["preempt"][0]["NodeNameToVictims"]["a"]
    assert (offered["Pods"][0]["spec"]["hostname"], offered["NumPDBViolations"]) == ("primary", 1)
    assert result.victims == ["default/db", "default/holder"]


async def test_the_extender_has_the_last_word_on_broken_budgets():
    def answer(asked):
        offered = asked["NodeNameToMetaVictims"]
        return {"NodeNameToMetaVictims": offered | {"a": offered["a"] | {"NumPDBViolations": 1}}}

    async with extender(preempt=answer) as fake:
        assert (await judged(fake.entry(), *FULL, URGENT)).nominated_node == "b"


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        *FAULTS.values(),
        ({"NodeNameToMetaVictims": {"z": {}}}, "'z', which it was not offered"),
        ({"NodeNameToMetaVictims": {"c": {"Pods": [{"UID": "other"}]}}}, "not on the node 'c'"),
    ],
)
async def test_a_failed_preempt_evicts_nobody_unless_the_extender_is_ignorable(reply, why):
    async with extender(preempt=reply) as fake:
        answer = await judged(impatient(fake), *FULL, URGENT)
        assert why in answer.message
        assert answer.victims == []
        assert (await judged(impatient(fake, ignorable=True), *FULL, URGENT)).victims == ["default/on-a"]


async def test_a_candidate_without_victims_is_an_error_or_is_dropped():
    def answer(asked):
        return {"NodeNameToMetaVictims": asked["NodeNameToMetaVictims"] | {"a": {"Pods": []}}}

    async with extender(preempt=answer) as fake:
        assert "it chose no victim on the node 'a'" in (await judged(fake.entry(), *FULL, URGENT)).message
        assert (await judged(fake.entry(ignorable=True), *FULL, URGENT)).nominated_node == "b"


# Bind


async def test_an_extender_binds_the_pods_that_concern_it_in_place_of_the_bind_plugins():
    async with extender(bind={"error": ""}) as fake:
        entry = fake.entry(managedResources=[{"name": FPGA, "ignoredByScheduler": True}])
        async with scheduling(
            node("a"), pod("web"), pod("job", requests={FPGA: "1"}), extenders=[entry]
        ) as rig:
            await eventually(lambda: len(rig.events("Scheduled")) == 2)
            assert (rig.node_of("web"), rig.node_of("job")) == ("a", None)  # This extender only says so.
            binding = {"PodName": "job", "PodNamespace": "default", "PodUID": rig.pod("job").uid, "Node": "a"}
    assert fake.asked["bind"] == [binding]


@pytest.mark.parametrize(("reply", "why"), [*FAULTS.values(), ({"Error": "no slot"}, "no slot")])
async def test_a_failed_bind_costs_the_attempt_unless_the_extender_is_ignorable(reply, why):
    async with extender(bind=reply) as fake:
        backoff = {"podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600}
        async with scheduling(node("a"), pod("web"), extenders=[impatient(fake)], **backoff) as rig:
            assert why in await eventually(lambda: rig.message("web"))
            assert (rig.node_of("web"), rig.engine.cache.pod_count) == (None, 0)
        async with scheduling(node("a"), pod("web"), extenders=[impatient(fake, ignorable=True)]) as rig:
            assert await eventually(lambda: rig.node_of("web")) == "a"


async def test_a_pod_that_an_extender_rejected_is_woken_by_any_change():
    async with (
        extender(filter={"FailedNodes": {"a": "hot"}}) as fake,
        scheduling(node("a"), pod("web"), extenders=[fake.entry()]) as rig,
    ):
        await eventually(lambda: rig.message("web"))
        fake.replies["filter"] = {"NodeNames": ["a"]}
        await rig.patch(node("a"), {"metadata": {"annotations": {"example.com/temperature": "20"}}})
        assert await eventually(lambda: rig.node_of("web")) == "a"
