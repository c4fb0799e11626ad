"""DynamicResources: claims from the queue to the API server, with other pods and writers in between."""

import asyncio
import subprocess
import sys

import pytest

from kubesched import ApiError, Plugin, Status
from kubesched_plugins._dynamic_resources.objects import ResourceClaim
from tests.support.builders import enabling, manifest, node, pod, priority_class
from tests.support.devices import (
    API,
    FINALIZER,
    allocated,
    claim,
    consumer,
    device_class,
    gpus,
    held,
    request,
    resource_slice,
    templated,
)
from tests.support.rig import explained, scheduling, watching

pytestmark = pytest.mark.looptime

CLUSTER = node("n1"), device_class(), resource_slice("n1", gpus(1))
TWO_NODES = *CLUSTER, node("n2"), resource_slice("n2", gpus(1))
SLOW = {"labels": {"wait": "yes"}}


class Pause(Plugin):
    def permit(self, state, pod, node_name):
        return Status.wait(100) if "wait" in pod.labels else None

    def wake_on(self):
        return ()


async def resume(rig, name, *, allow=True):
    waiting = rig.engine.binder.waiting[rig.pod(name).uid]
    waiting.allow("Pause") if allow else waiting.reject("Pause", "no")
    await rig.settle()


def users(rig, name):
    return [each["name"] for each in rig.get(claim(name)).get("status", {}).get("reservedFor", ())]


def intercept(rig, handler):
    """Have `handler(request, send)` answer the requests about claims."""
    send = rig.cluster.send

    async def intercepted(request, guard=None):
        if request.kind.kind != "ResourceClaim":
            return await send(request, guard)
        return await handler(request, lambda: send(request, guard))

    rig.cluster.send = intercepted


def allocates(request):
    return "allocation" in (request.body or {}).get("status", {})


async def test_two_pods_in_flight_never_get_one_device():
    async with scheduling(*CLUSTER, claim("a"), claim("b"), consumer("a", **SLOW), plugins=[Pause]) as rig:
        await rig.patch(claim("a"), {"metadata": {"labels": {"newer": "version"}}})
        await rig.put(consumer("b"))
        assert "cannot allocate all claims" in rig.message("b")
        assert "status" not in rig.get(claim("a"))
        await resume(rig, "a")
        assert (rig.node_of("a"), rig.node_of("b"), rig.attempts("b")) == ("n1", None, 1)
        assert rig.get(claim("a"))["metadata"]["labels"] == {"newer": "version"}


async def test_profiles_see_each_others_allocations():
    profiles = [{"schedulerName": "default-scheduler", **enabling("Pause")}, {"schedulerName": "other"}]
    pods = consumer("a", **SLOW), consumer("b", schedulerName="other")
    async with scheduling(*CLUSTER, claim("a"), claim("b"), *pods, plugins=[Pause], profiles=profiles) as rig:
        assert "cannot allocate all claims" in rig.message("b")


async def test_a_crowd_gets_each_device_once():
    names = [f"p{number}" for number in range(40)]
    nodes = [each for name in "abc" for each in (node(name), resource_slice(name, gpus(8)))]
    shared = resource_slice("shared", gpus(4), allNodes=True)
    async with scheduling(*nodes, shared, device_class(), *map(claim, names), *map(consumer, names)) as rig:
        given = [held(rig.get(claim(name))) for name in names if rig.node_of(name)]
        assert len(given) == len(set(given)) == 28


@pytest.mark.parametrize("end", ["rejected", "pod deleted", "claim deleted"])
async def test_released_devices_wake_a_pod_that_wants_them(end):
    objects = *CLUSTER, claim("a"), claim("b"), consumer("a", **SLOW), consumer("b")
    async with scheduling(*objects, plugins=[Pause]) as rig:
        assert rig.node_of("b") is None
        if end == "rejected":
            await resume(rig, "a", allow=False)
        else:
            await rig.remove(consumer("a") if end == "pod deleted" else claim("a"))
        assert rig.node_of("b") == "n1"


async def test_unreserve_before_prebind_asks_nothing_of_the_api_server():
    async with scheduling(*CLUSTER, claim("a"), consumer("a", **SLOW), plugins=[Pause]) as rig:
        requests = []
        intercept(rig, lambda request, send: requests.append(request) or send())
        await resume(rig, "a", allow=False)
        assert requests == []


@pytest.mark.parametrize("first_is_bound", [True, False])
async def test_pods_share_an_allocation_in_flight(first_is_bound):
    pods = consumer("a", "c", **SLOW), consumer("b", "c", **SLOW)
    async with scheduling(*TWO_NODES, claim("c"), *pods, plugins=[Pause]) as rig:
        (where,) = {each.pod.node_name for each in rig.engine.binder.waiting.values()}
        await resume(rig, "a", allow=first_is_bound)
        await rig.put(claim("d"), consumer("d", nodeSelector={"kubernetes.io/hostname": where}))
        await resume(rig, "b")
        assert (rig.node_of("b"), rig.node_of("d")) == (where, None)
        assert users(rig, "c") == (["a", "b"] if first_is_bound else ["b"])


async def test_many_pods_share_a_claim_without_conflicts():
    names = [f"p{number}" for number in range(30)]
    async with scheduling(*TWO_NODES, claim("c")) as rig:
        verbs = []
        intercept(rig, lambda request, send: verbs.append(request.verb) or send())
        await rig.put(*(consumer(name, "c") for name in names))
        assert len({rig.node_of(name) for name in names} - {None}) == 1
        assert sorted(users(rig, "c")) == sorted(names)
        assert verbs == ["patch", "update"] + ["patch"] * 29


async def test_a_sharer_does_not_write_an_allocation_that_has_since_been_given_up():
    pods = consumer("a", "c"), consumer("b", "c", **SLOW)
    async with scheduling(*CLUSTER, claim("c"), claim("d"), *reversed(pods), plugins=[Pause]) as rig:
        await rig.remove(consumer("a"))
        await rig.patch(claim("c"), {"status": None})
        await rig.put(consumer("d"))
        await resume(rig, "b")
        assert (rig.node_of("d"), rig.node_of("b"), held(rig.get(claim("c")))) == ("n1", None, "")
        assert "claim default/c got deallocated in the meantime" in rig.message("b")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"status": allocated("a", "n2", "gpu-0")["status"]}, "got allocated elsewhere in the meantime"),
        ({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}, "got deleted in the meantime"),
    ],
)
async def test_prebind_yields_to_another_writer(change, error):
    objects = *CLUSTER, claim("a"), claim("b"), consumer("a", **SLOW), consumer("b")
    async with scheduling(*objects, plugins=[Pause]) as rig:
        await rig.patch(claim("a"), change)
        await resume(rig, "a")
        assert f"claim default/a {error}" in rig.message("a")
        assert (rig.node_of("a"), rig.node_of("b"), users(rig, "a")) == (None, "n1", [])


async def test_devices_stay_taken_until_a_lost_write_is_accounted_for():
    async with scheduling(*CLUSTER, claim("a"), claim("b")) as rig:
        claims = next(each for kind, each in rig.engine.reflectors.items() if kind.kind == "ResourceClaim")
        claims._on_change, down = lambda old, new: None, False  # The watch is behind.

        async def outage(request, send):
            nonlocal down
            if not down:
                reply = await send()
                if not (down := allocates(request)):
                    return reply
            raise ApiError(0, "no answer")

        intercept(rig, outage)
        await rig.put(consumer("a"), consumer("b"))
        await asyncio.sleep(30)
        assert (rig.node_of("b"), users(rig, "a")) == (None, ["a"])
        await rig.remove(consumer("a"))
        down = False
        await asyncio.sleep(400)
        assert (rig.node_of("b"), users(rig, "a"), held(rig.get(claim("a")))) == (None, [], "r=n1/gpu-0")


async def test_a_refused_write_frees_the_devices():
    async def refuse(request, send):
        if request.name == "a":
            raise ApiError(403, "forbidden")
        return await send()

    async with scheduling(*CLUSTER, claim("a"), claim("b")) as rig:
        intercept(rig, refuse)
        await rig.put(consumer("a"), consumer("b"))
        assert "add reservation to claim default/a: forbidden" in rig.message("a")
        assert rig.node_of("b") == "n1"


async def test_a_pod_deleted_during_prebind_leaves_no_reservation():
    async def slowly(request, send):
        reply = await send()
        await asyncio.sleep(5 if allocates(request) else 0)
        return reply

    async with scheduling(*CLUSTER, claim("a"), claim("b")) as rig:
        intercept(rig, slowly)
        await rig.put(consumer("a"), consumer("b"))
        await rig.remove(consumer("a"))
        await asyncio.sleep(20)
        assert (users(rig, "a"), held(rig.get(claim("a"))), rig.node_of("b")) == ([], "r=n1/gpu-0", None)


async def test_unreserve_ends_if_the_claim_was_replaced():
    async def replaced(request, send):
        if allocates(request) and request.body["metadata"]["uid"] != "new":
            rig.cluster.remove(claim("p"))
            rig.cluster.put(claim("p", metadata={"uid": "new"}))
        return await send()

    async with scheduling(*CLUSTER, claim("p")) as rig:
        intercept(rig, replaced)
        await rig.put(consumer("p"))
        await asyncio.sleep(10)
        assert (rig.node_of("p"), users(rig, "p")) == ("n1", ["p"])


async def test_a_failed_bind_removes_only_its_own_reservation():
    seen = []

    class Refuse(Plugin):
        def pre_bind(self, state, pod, node_name):
            seen.extend(
                each.name for each in self.handle.store(ResourceClaim).get("c", "default").status.reserved_for
            )
            return Status.unschedulable("no")

        def wake_on(self):
            return ()

    shared = allocated("c", "n1", "gpu-0", users=["other"])
    async with scheduling(*CLUSTER, shared, consumer("p", "c"), plugins=[Refuse]) as rig:
        assert seen == ["pod-other", "p"]
        assert (rig.node_of("p"), users(rig, "c")) == (None, ["pod-other"])


async def test_a_claim_listed_twice_is_allocated_once():
    async with scheduling(*CLUSTER, claim("c"), consumer("p", "c", "c")) as rig:
        assert (rig.node_of("p"), users(rig, "c")) == ("n1", ["p"])
        assert rig.get(claim("c"))["metadata"]["finalizers"] == [FINALIZER]


async def test_a_full_claim_takes_no_more_pods():
    full = allocated("c", "n1", "gpu-0", users=map(str, range(256)))
    async with scheduling(*CLUSTER, full, consumer("p", "c")) as rig:
        assert "resourceclaim in use" in rig.message("p")
        await rig.patch(full, {"status": {"reservedFor": full["status"]["reservedFor"][1:]}})
        assert rig.node_of("p") == "n1"


async def test_explain_proposes_a_deallocation_and_makes_none():
    stray = allocated("c", "gone", "gpu-0")
    async with watching(*CLUSTER, stray, consumer("p", "c")) as rig:
        assert (await rig.explain("p")).message.endswith("deallocation of ResourceClaim completed")
        await rig.settle()
        assert held(rig.get(stray)) == "r=gone/gpu-0"


async def test_an_allocation_stays_if_it_is_not_what_keeps_the_pod_out():
    mine = allocated("c", "n1", "gpu-0")
    async with scheduling(*TWO_NODES, mine, consumer("p", "c", cpu="100")) as rig:
        assert "dealloc" not in rig.message("p")
        assert held(rig.get(mine)) == "r=n1/gpu-0"


async def test_nobody_is_preempted_for_a_device():
    busy = allocated("x", "n1", "gpu-0", users=["x"]), consumer("x", on="n1"), priority_class("high", 10)
    result = await explained(*CLUSTER, *busy, claim("p"), consumer("p", priorityClassName="high"))
    assert (result.nominated_node, result.victims) == (None, [])


async def test_a_pod_with_a_claim_preempts_only_where_its_devices_are():
    cluster = (
        *CLUSTER,
        node("n2"),
        pod("v1", "4", on="n1"),
        pod("v2", "4", on="n2"),
        priority_class("high", 10),
    )
    result = await explained(*cluster, claim("p"), consumer("p", priorityClassName="high"))
    assert (result.nominated_node, result.victims) == ("n1", ["default/v1"])


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([consumer("p", "c")], 'could not find ResourceClaim "default/c"'),
        ([claim("c", namespace="other"), consumer("p", "c")], 'could not find ResourceClaim "default/c"'),
        ([claim("c", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}), consumer("p", "c")],
         'resourceclaim "c" is being deleted'),
        ([templated("p")], 'pod "default/p": ResourceClaim not created yet'),
        ([claim("c"), templated("p", resourceClaimName="c")],
         "ResourceClaim default/c was not created for pod default/p (pod is not owner)"),
    ],
)  # fmt: skip
async def test_a_pod_without_its_claims_stays_out_of_the_queue(objects, reason):
    async with scheduling(*CLUSTER, *objects) as rig:
        assert (rig.attempts("p"), rig.message("p")) == (0, None)
        assert reason in (await rig.explain("p")).message


async def test_a_claim_from_a_template():
    async with scheduling(*CLUSTER, templated("p")) as rig:
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": rig.pod("p").uid, "controller": True}
        await rig.patch(templated("p"), {"status": templated("p", resourceClaimName="c")["status"]})
        assert rig.node_of("p") is None
        await rig.put(claim("c", metadata={"ownerReferences": [owner]}))
        assert (rig.node_of("p"), users(rig, "c")) == ("n1", ["p"])


async def test_a_template_may_turn_out_to_need_no_claim():
    async with scheduling(node("n1"), templated("p", resourceClaimName=None)) as rig:
        assert rig.node_of("p") == "n1"


@pytest.mark.parametrize(("devices", "bound"), [(3, 3), (2, 0)])
async def test_a_gang_gets_distinct_devices_and_one_shared_claim_or_nothing(devices, bound):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", "default", spec={"minMember": 3})
    members = [consumer(name, name, "link", labels={"scheduling.x-k8s.io/pod-group": "g"}) for name in "abc"]
    link = (
        device_class("link", 'device.driver == "link.example.com"'),
        resource_slice("link", gpus(1), driver="link.example.com", allNodes=True),
        claim("link", request(of="link")),
    )
    cluster = node("n1"), device_class(), resource_slice("n1", gpus(devices)), *link, *map(claim, "abcd")
    profile = enabling("Coscheduling")
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    async with scheduling(*cluster, group, *members, profile=profile) as rig:
        assert len({held(rig.get(claim(name))) for name in "abc"} - {""}) == len(users(rig, "link")) == bound
        await rig.put(consumer("d"))
        assert rig.node_of("d") == (None if bound else "n1")


async def test_without_the_api_only_pods_that_need_it_wait():
    async with watching(node("n1")) as rig:
        rig.cluster.unserved.add(API)
        await rig.engine.watches.catch_up()
        loop = asyncio.create_task(rig.engine.schedule())
        await rig.put(pod("plain"), consumer("p"))
        reason = f"the API server does not serve resourceclaims of {API}"
        assert rig.node_of("plain") == "n1"
        assert reason in rig.message("p")
        assert reason in rig.events("FailedScheduling")[0]["note"]

        rig.cluster.unserved.clear()
        await rig.put(allocated("p", "n1", "gpu-0"))
        await asyncio.sleep(120)
        assert rig.node_of("p") == "n1"
        loop.cancel()


def test_pods_without_claims_do_not_load_the_interpreter():
    program = """
import asyncio, sys
from tests.support.builders import node, pod
from tests.support.devices import device_class, gpus, resource_slice
from tests.support.rig import explained
assert asyncio.run(explained(node("n"), device_class(), resource_slice("n", gpus(1)), pod("p"))).node == "n"
assert "kubesched_plugins._dynamic_resources" in sys.modules and "cel_expr_python" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=__file__.rpartition("tests")[0])
