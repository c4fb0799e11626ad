import asyncio

from kubesched import Plugin, Status
from tests.support.admin import RequestError, eventually
from tests.support.builders import manifest, node, pod


def reserved(engine, node_name):
    return engine.cache.node(node_name).requested["cpu"]


async def test_a_bound_pod_gets_a_scheduled_event(admin, run_engine):
    await run_engine()
    web = await admin.create(node("a"), pod("web"))
    assert await admin.bound(web) == "a"
    (event,) = await eventually(lambda: scheduled(admin, web))
    assert (event["type"], event["action"]) == ("Normal", "Binding")
    assert event["note"] == "Successfully assigned default/web to a"
    assert event["reportingController"] == "default-scheduler"


async def scheduled(admin, created):
    return [event for event in await admin.events(created) if event["reason"] == "Scheduled"]


async def test_a_pod_that_does_not_fit_says_why_and_repeats_fold_into_a_series(admin, run_engine):
    big = await admin.create(node("a", cpu="1"), pod("big", cpu="2"))
    engine = await run_engine()
    condition = await admin.refusal(big)
    message = (
        "0/1 nodes are available: 1 Insufficient cpu. "
        "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    )
    assert (condition["reason"], condition["message"]) == ("Unschedulable", message)
    assert condition["observedGeneration"] == 1

    engine.queue.activate(big["metadata"]["uid"])

    async def series():
        return [event for event in await admin.events(big) if "series" in event]

    await eventually(series)
    (event,) = await admin.events(big)
    assert (event["type"], event["reason"], event["note"]) == ("Warning", "FailedScheduling", message)
    assert event["series"]["count"] == 2


async def test_a_refused_binding_releases_its_reservation_and_the_pod_is_bound_later(admin, run_engine):
    group = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    validation = {"expression": "object.metadata.name != 'first'", "message": "not yet"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    enforcement = {"policyName": "hold", "validationActions": ["Deny"]}
    enforced = await admin.create(
        manifest(group, "ValidatingAdmissionPolicy", "hold", spec=policy),
        manifest(group, "ValidatingAdmissionPolicyBinding", "hold", spec=enforcement),
    )
    first = await admin.create(node("a", cpu="1"), pod("first"))

    async def denied():
        binding = manifest("v1", "Binding", "first", target={"name": "a"})
        try:
            await admin.request("POST", f"{await admin.path(first)}/binding?dryRun=All", binding)
        except RequestError as error:
            return "not yet" in str(error)

    await eventually(denied)
    await run_engine(podMaxBackoffSeconds=1)
    condition = await admin.refusal(first)
    assert condition["reason"] == "SchedulerError"
    assert condition["message"].startswith('running Bind plugin "DefaultBinder": ')
    assert "not yet" in condition["message"]

    second = await admin.create(pod("second"))
    assert await admin.bound(second) == "a"  # There is room for only one.
    await admin.delete(enforced, second)
    assert await admin.bound(first) == "a"


async def test_a_slow_binding_does_not_hold_up_the_next_cycle(admin, run_engine):
    entered, release = asyncio.Event(), asyncio.Event()

    class Slow(Plugin):
        async def bind(self, state, pod, node_name):
            if pod.name == "slow":
                entered.set()
                await release.wait()
            return Status.skip()

    order = {"enabled": [{"name": "Slow"}, {"name": "DefaultBinder"}], "disabled": [{"name": "*"}]}
    await run_engine(Slow, profile={"plugins": {"bind": order}})
    slow = await admin.create(node("a"), pod("slow"))
    await entered.wait()
    assert await admin.bound(await admin.create(pod("quick"))) == "a"
    assert await admin.node_of(slow) is None
    release.set()
    assert await admin.bound(slow) == "a"


async def test_a_pod_deleted_while_it_waits_in_permit_leaks_nothing(admin, run_engine):
    unreserved = []

    class Hold(Plugin):
        def permit(self, state, pod, node_name):
            return Status.wait(600) if pod.name == "held" else None

        def unreserve(self, state, pod, node_name):
            unreserved.append(pod.name)

    engine = await run_engine(Hold)
    held = await admin.create(node("a", cpu="1"), pod("held"))
    await eventually(lambda: engine.binder.waiting)
    assert reserved(engine, "a") == 1000
    await admin.delete(held)
    await eventually(lambda: not engine.tasks.in_flight)
    assert unreserved == ["held"]
    assert (reserved(engine, "a"), engine.cache.pod_count, engine.cache.assumed) == (0, 0, set())
    assert (engine.binder.waiting, list(engine.queue)) == ({}, [])
    assert await admin.bound(await admin.create(pod("next"))) == "a"


async def test_pods_of_another_scheduler_are_counted_and_left_alone(admin, run_engine):
    await run_engine()
    running = await admin.create(node("a", cpu="1"), pod("running", on="a", schedulerName="other"))
    foreign = await admin.create(pod("foreign", cpu="0", schedulerName="other"))
    ours = await admin.create(pod("ours"))

    async def short_of_cpu():
        return "1 Insufficient cpu" in (await admin.refusal(ours))["message"]

    await eventually(short_of_cpu)
    await admin.delete(running)
    assert await admin.bound(ours) == "a"
    assert (await admin.get(foreign))["metadata"]["resourceVersion"] == foreign["metadata"]["resourceVersion"]
    assert await admin.events(foreign) == []
