"""Gangs get their room, and keep it."""

import asyncio

import pytest

from tests.support import devices
from tests.support.admin import eventually
from tests.support.batch import gpu_nodes, job, member, pod_group
from tests.support.builders import REQUIRED, node, pod, priority_class, term
from tests.support.gangs import RACK, gpu_node, gpu_pod
from tests.support.groups import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, annotated, status_of

HIGH = {"priorityClassName": "high"}


def racks(**sizes):
    return [gpu_node(f"{rack}{index}", rack=rack) for rack, size in sizes.items() for index in range(size)]


def in_one_rack(manifests, key=REQUIRED_TOPOLOGY):
    return [annotated(each, {key: RACK}) if each["kind"] == "Pod" else each for each in manifests]


async def test_members_of_different_sizes_are_fitted_together(cluster):
    members = [member("g", index, gpus) for index, gpus in enumerate((4, 4, 8))]
    await cluster.create(*gpu_nodes("ab"), group := pod_group("g", 3), *members)
    first, second, large = [await cluster.bound(each) for each in members]
    assert first == second != large
    await status_of(cluster, group, phase="Running")


async def test_workers_with_rack_affinity_find_the_one_rack_that_is_free(cluster):
    affinity = {"podAffinity": {REQUIRED: [term(RACK, app="g")]}}
    await cluster.create(*racks(a=2, b=2, c=3, d=2), *job("g", 3, labels={"app": "g"}, affinity=affinity))
    await cluster.running(g=3)
    assert await cluster.where("g") == ["c0", "c1", "c2"]


async def test_the_tightest_domain_is_chosen_and_only_a_preferred_one_is_given_up(cluster):
    await cluster.create(*racks(a=3, b=2, c=1), *in_one_rack(job("tight", 2)))
    await cluster.running(tight=2)
    assert await cluster.where("tight") == ["b0", "b1"]
    required = await cluster.create(*in_one_rack(job("required", 4)))
    await cluster.create(*in_one_rack(job("preferred", 4), PREFERRED_TOPOLOGY))
    await cluster.running(preferred=4, required=0)
    assert (await cluster.refusal(required))["reason"] == "Unschedulable"


async def test_preemption_and_a_replacement_member_keep_to_the_domain(cluster):
    low = [gpu_pod(f"low-{name}", 8, on=name) for name in ("a0", "b0", "c0")]
    await cluster.create(*racks(a=1, b=2, c=1, d=1), *low, *(gang := in_one_rack(job("g", 2, **HIGH))))
    assert await cluster.terminating(1) == ["low-b0"]
    await cluster.end_terminations()
    await cluster.running(g=2)
    assert await cluster.where("g") == ["b0", "b1"]

    lost = await cluster.node_of(gang[1])
    await cluster.delete(node(lost), gang[1])
    await cluster.refusal(replacement := await cluster.create(*in_one_rack([member("g", 2, **HIGH)])))
    await cluster.create(gpu_node("b2", rack="b"))
    assert (await cluster.bound(replacement), await cluster.terminating()) == ("b2", [])


async def test_a_surplus_member_goes_first_and_then_one_whole_gang(cluster):
    running = *job("elastic", "abc", minimum=2), *job("rigid", "def")
    await cluster.create(*gpu_nodes("abcdef"), *running, gpu_pod("notebook-0", 8, **HIGH))
    (victim,) = await cluster.terminating(1)
    assert victim.startswith("elastic")
    await cluster.end_terminations()
    await cluster.running(notebook=1, elastic=2, rigid=3)

    await cluster.create(*job("urgent", 3, **HIGH))
    assert await cluster.terminating(3) == ["rigid-0", "rigid-1", "rigid-2"]
    await cluster.end_terminations()
    await cluster.running(notebook=1, elastic=2, rigid=0, urgent=3)


async def test_while_victims_terminate_the_gang_neither_spins_nor_loses_its_room(cluster, replicas):
    await cluster.create(*gpu_nodes("ab"), *(old := job("old", "ab")), *job("g", 2, **HIGH))
    await cluster.terminating(2)
    await cluster.delete(old[1])
    await cluster.refusal(await cluster.create(gpu_pod("small-0", 1)))
    before = await replicas.attempts()
    await asyncio.sleep(1)
    assert await replicas.attempts() - before <= 6
    await cluster.end_terminations()
    await cluster.running(g=2, small=0)


async def test_nothing_is_evicted_for_a_gang_that_a_protected_job_keeps_out(cluster):
    group, *members = job("safe", "a")
    protected = annotated(group, {"volcano.sh/preemptable": "false"}), *members
    await cluster.create(*gpu_nodes("ab"), *protected, gpu_pod("low", 8, on="b"))
    last = await cluster.create(*job("g", 2, **HIGH))

    async def says_why():
        return "are not volcano.sh/preemptable" in (await cluster.refusal(last))["message"]

    await eventually(says_why)
    assert await cluster.terminating() == []


async def test_devices_are_preempted_and_the_claim_controller_frees_them(cluster):
    def asking(name, count, **spec):
        return devices.claim(name, devices.request(count=count)), devices.consumer(name, **spec)

    await cluster.create(node("n"), devices.device_class(), devices.resource_slice("n", devices.gpus(2)))
    await cluster.create(*asking("old-0", 2), pod("bystander-0"))
    await cluster.running(old=1, bystander=1)
    await cluster.create(*asking("small-0", 1), *asking("urgent-0", 2, **HIGH))
    assert await cluster.terminating(1) == ["old-0"]
    await cluster.end_terminations()
    await cluster.running(urgent=1, small=0, bystander=1)


@pytest.mark.parametrize("failover", [False, pytest.param(True, marks=pytest.mark.extended)])
async def test_a_large_job_holds_the_nearest_nodes_against_later_pods(cluster, replicas, failover):
    busy = [gpu_pod(f"busy-{name}", gpus, on=name) for name, gpus in (("b", 1), ("c", 6))]
    await cluster.refusal(await cluster.create(*gpu_nodes("abc"), *busy, *job("large", 2)))
    await asyncio.sleep(1)  # Creation times are whole seconds.
    if failover:
        await replicas.terminate()
    await cluster.create(*(gpu_pod(f"small-{index}", 2) for index in range(2)))
    if failover:
        replicas.start()
    await cluster.running(small=1)
    (kept_out,) = [each for each in await cluster.pods("small") if "nodeName" not in each["spec"]]
    assert "2 node(s) were held for an earlier job" in (await cluster.refusal(kept_out))["message"]
    if not failover:
        names = "large-0", kept_out["metadata"]["name"]
        holder, later = await asyncio.gather(*(cluster.command("explain", each) for each in names))
        assert "against later ones: a, b" in holder
        assert "held for PodGroup default/large" in later
    await cluster.delete(busy[0])
    await cluster.running(large=2, small=1)


@pytest.mark.extended
async def test_the_next_leader_finishes_a_gang_that_sigterm_cut_short(cluster, replicas):
    await replicas.terminate()
    replicas.start("--kube-api-qps=5", "--kube-api-burst=5")  # Too slow to finish before it exits.
    await cluster.create(priority_class("patient", 9, preemptionPolicy="Never"))  # Admission caches these.
    await cluster.create(*gpu_nodes("abcde", gpus=60), *job("g", 300, 1))
    await eventually(lambda: cluster.where("g"))
    await replicas.terminate()
    assert len(await cluster.where("g")) < 300
    patient = {"priorityClassName": "patient", "preemptionPolicy": "Never"}
    await cluster.create(gpu_pod("next-0", 1, **patient))
    replicas.start()
    await cluster.running(g=300, next=0)


async def test_a_new_leader_says_so_if_the_rest_of_a_gang_does_not_fit(cluster, replicas):
    await replicas.terminate()
    await cluster.create(gpu_node("a"), pod_group("g", 2), member("g", 0, on="a"), pod("other-0"))
    left_out = await cluster.create(member("g", 1))
    replicas.start()

    async def told():
        return "GroupPartlyBound" in [each["reason"] for each in await cluster.events(left_out)]

    await eventually(told)
    await cluster.running(g=1, other=1)


async def test_a_waiting_gang_is_not_tried_whole_at_each_exit(cluster, replicas):
    group, *members = job("g", 100, 1)
    await cluster.create(gpu_node("n"), gpu_pod("blocker", 1, on="n"))
    await asyncio.gather(*map(cluster.create, members))
    await cluster.create(group)

    async def all_refused():
        messages = [str(each["status"].get("conditions")) for each in await cluster.pods("g")]
        return all("needed pods fit" in each for each in messages)

    await eventually(all_refused)
    before = await replicas.attempts()
    for index in range(10):
        await cluster.bound(passing := await cluster.create(gpu_pod(f"passing-{index}", 1)))
        await cluster.delete(passing)
        await asyncio.sleep(0.1)
    assert 10 <= await replicas.attempts() - before <= 20
