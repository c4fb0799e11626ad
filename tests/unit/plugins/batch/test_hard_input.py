"""Objects that are huge, malformed, missing or forbidden stop only the work that depends on them."""

import asyncio

import pytest

from kubesched import ApiError
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config.v1._schema import Configuration
from kubesched_plugins._batch.queues.accounting.tree import Queue
from kubesched_plugins._gangs.readers.volcano_phase import PodGroup
from tests.support.batch import BATCH, QUEUE_NAME, batch, evicted, job, profile, queue, where, work
from tests.support.builders import pod
from tests.support.gangs import GPU, gpu_node
from tests.support.groups import annotated

pytestmark = pytest.mark.looptime


@pytest.fixture(autouse=True)
def no_plugin_breaks(caplog):
    yield
    assert [each.getMessage() for each in caplog.get_records("call") if each.exc_info] == []


def entitled(rig, name):
    labels = {"queue": name, "resource": GPU}
    return rig.engine.metrics.registry.get_sample_value("kubesched_queue_entitled", labels)


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"capability": {GPU: "many"}}, "many"),
        ({"capability": {GPU: "-1"}}, "negative"),
        ({"deserved": {GPU: "-8"}}, "negative"),
        ({"guarantee": {GPU: "-8"}}, "negative"),
        ({"capability": {GPU: "0"}}, "capability of 0"),
        ({"weight": 0}, "weight"),
        ({"parent": "a"}, "cycle"),
        ({"deserved": {f"example.com/r{index}": "1" for index in range(5000)}}, "more than 64"),
    ],
)
async def test_a_bad_queue_stops_its_own_work(spec, why):
    async with batch(gpu_node("x"), queue("a", **spec), queue("b"), *work("a", 1), *work("b", 8)) as rig:
        await asyncio.sleep(3)
        assert why in rig.message("a-0")
        assert len(where(rig, "b")) == 8


@pytest.mark.parametrize(
    "spec",
    [
        {"minMember": 2**31 - 1},
        {"minResources": {GPU: "lots"}},
        {"minResources": {GPU: "9e99"}},
        {"minResources": {f"example.com/r{index}": "1" for index in range(5000)}},
        {"minTaskMember": {f"role-{index}": 1 for index in range(5000)}},
    ],
)
async def test_a_bad_group_keeps_nobody_else_out(spec):
    bad = job("bad", 2, 1, group={"queue": "a", **spec})
    async with batch(gpu_node("x"), queue("a", capability=8), *bad) as rig:
        await asyncio.sleep(3)
        await rig.put(*work("a", 8))
        await asyncio.sleep(3)
        assert (len(where(rig, "a")), where(rig, "bad")) == (8, [])


async def test_a_pod_that_asked_for_too_much_leaves_no_error_in_the_shares():
    async with batch(gpu_node("x"), queue("a"), queue("b"), *(huge := work("a", 1, 10**18, 99))) as rig:
        await rig.put(*work("b", 8), *work("a", 3))
        await rig.remove(*huge)
        await asyncio.sleep(5)
        assert (entitled(rig, "a"), entitled(rig, "b"), len(where(rig, "a"))) == (3, 5, 3)


async def test_made_up_resources_do_not_hide_real_ones():
    def made_up(number, count):
        requests = {f"example.com/r{number}-{index}": "1" for index in range(count)}
        return annotated(pod(f"odd-{number}", requests=requests), {QUEUE_NAME: "b"})

    odd = [made_up(number, count) for number, count in enumerate((30, 30, 30, 5000))]
    async with batch(gpu_node("x"), queue("a"), queue("b"), *odd) as rig:
        await rig.put(*work("a", 2))
        await asyncio.sleep(3)
        assert "at most 32 resources" in rig.message("odd-3")
        assert entitled(rig, "a") == 2


@pytest.mark.parametrize("tree", [[], [queue("a"), queue("child", parent="a")]], ids=["deleted", "a parent"])
async def test_pods_whose_queue_takes_no_work_any_more_yield_to_priority(tree):
    async with batch(gpu_node("x"), *tree, queue("b"), *work("a", 1, 8, on="x"), *work("b", 1)) as rig:
        assert evicted(rig) == []
        await rig.put(*work("b", 1, first=1, priority=9))
        assert evicted(rig) == ["a-0"]


async def test_a_profile_without_queues_is_left_alone_and_a_reload_brings_them():
    plain = {"schedulerName": "plain", **profile("JobSort", "VolcanoGangs")}
    profiles = [{"schedulerName": "default-scheduler", **profile(*BATCH)}, plain]
    theirs = work("a", 3, first=10, schedulerName="plain")
    objects = gpu_node("x"), queue("a", capability=2), *theirs, *work("a", 3)
    async with batch(*objects, profiles=profiles) as rig:
        assert len(where(rig, "a")) == 5
        both = [profiles[0], plain | profile(*BATCH)]
        await rig.engine.reconfigure(Configuration.model_validate({"profiles": both}))
        await rig.put(*work("a", 1, first=20, schedulerName="plain"))
        assert "capability" in rig.message("a-20")
        neither = [plain | {"schedulerName": "default-scheduler"}, plain]
        await rig.engine.reconfigure(Configuration.model_validate({"profiles": neither}))
        await asyncio.sleep(3)
        assert (len(where(rig, "a")), entitled(rig, "a")) == (7, None)


@pytest.mark.parametrize(("kind", "waiting"), [(Queue, "a-0"), (PodGroup, "g-0")])
async def test_a_forbidden_kind_stops_only_the_pods_that_need_it(kind, waiting, monkeypatch):
    async def refusing(self, asked, token=""):
        if asked is kind:
            raise ApiError(403, f'{kind.plural} is forbidden: User "u" cannot list resource "{kind.plural}"')
        return await listing(self, asked, token)

    listing = MemoryCluster.list
    monkeypatch.setattr(MemoryCluster, "list", refusing)
    async with batch(gpu_node("x"), queue("a"), *work("a", 1), *job("g", 1, 1), pod("plain")) as rig:
        await asyncio.sleep(3)
        assert [each for each in ("a-0", "g-0", "plain") if not rig.node_of(each)] == [waiting]
        assert kind.plural in rig.box.why_pending(rig.pod(waiting))


async def test_a_finished_group_reserves_nothing_once_its_pods_are_deleted():
    group, done = job("g", 1, 8, group={"queue": "a", "minResources": {GPU: "8"}})
    async with batch(gpu_node("x"), queue("a", capability=8), group, done) as rig:
        await rig.patch(done, {"status": {"phase": "Succeeded"}})
        await asyncio.sleep(3)
        await rig.remove(done)
        await asyncio.sleep(5)
        await rig.put(*work("a", 1))
        assert (rig.get(group)["status"]["phase"], rig.node_of("a-0")) == ("Completed", "x")
