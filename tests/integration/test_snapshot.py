import pytest
import yaml

from kubesched import InputError, Pod, Scheduler, Snapshot
from kubesched.testing import node, pod
from tests.integration.test_explain import account
from tests.support.builders import manifest
from tests.support.examples import EXAMPLES

URGENT = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)


async def test_a_live_cluster_is_read_once(plane, admin):
    await admin.create(node("a"), URGENT, pod("there", cpu="3", on="a"), pod("web", cpu="2"))
    snapshot = await Snapshot.load(kubeconfig=plane.kubeconfig)
    await admin.clean()
    assert (await snapshot.explain("web")).causes[0].text == "needs 2 CPU; 1 of 4 is free"
    report = await snapshot.simulate(pod("vip", cpu="4", priorityClassName="urgent"))
    assert report.victims == ["default/there"]
    assert [each.node for each in (await snapshot.simulate(add_nodes={"a": 1})).pods] not in ([None], ["a"])


async def test_a_scheduler_explains_a_manifest_with_the_servers_defaults(plane, admin):
    await admin.create(node("a"), URGENT, there := pod("there", cpu="3", on="a"))
    limited = pod("new", priorityClassName="urgent", nodeSelecter={})
    limited["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "2"}}
    async with Scheduler(
        kubeconfig=plane.kubeconfig, leader_elect=False, scheduler_name="other"
    ) as scheduler:
        limited["spec"]["schedulerName"] = "other"
        answer = await scheduler.explain(limited)
        assert (answer.pod, answer.node, answer.victims) == ("default/new", None, ["default/there"])
        assert answer.warnings == ["`spec.nodeSelecter` is not read; did you mean nodeSelector?"]
        assert (await scheduler.explain(pod("there", cpu="4", schedulerName="other"))).node == "a"
        assert (await scheduler.explain(await admin.get(there))).bound_to == "a"
        with pytest.raises(InputError, match="there is no PriorityClass 'urgant'"):
            await scheduler.explain(pod("new", priorityClassName="urgant"))
        with pytest.raises(InputError, match="a Scheduler explains pods"):
            await scheduler.explain(node("b"))
    assert await admin.get(limited) is None


async def test_under_the_schedulers_own_role_it_names_the_defaults_that_it_cannot_read(plane, admin):
    objects = yaml.safe_load_all((EXAMPLES / "deploy/base/rbac.yaml").read_text())
    rules = [rule for each in objects if each["kind"] == "ClusterRole" for rule in each["rules"]]
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "embedded", rules=rules)
    await admin.create(node("a"), URGENT)
    async with Scheduler(kubeconfig=await account(plane, admin, role), leader_elect=False) as scheduler:
        new = pod("new", runtimeClassName="gvisor", schedulerName="kubesched")
        answer = await scheduler.explain(Pod.from_manifest(new))
        with pytest.raises(InputError, match="there is no PriorityClass 'urgant'"):
            await scheduler.explain(pod("new", priorityClassName="urgant"))
    assert (answer.node, answer.untried) == ("a", False)
    assert any("reading runtimeclasses is forbidden" in each for each in answer.warnings)
