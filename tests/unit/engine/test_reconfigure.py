import asyncio

import pytest

from kubesched import Plugin, Status
from kubesched.config._errors import InputError
from kubesched.config.v1._schema import Configuration
from kubesched.objects import Object
from tests.support.builders import enabling, manifest, node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


class Never(Plugin):
    def filter(self, state, pod, node):
        return Status.unschedulable("never")


class Quota(Object, frozen=True):
    api_version, kind, plural = "example.com/v1", "Quota", "quotas"


class NeedsQuota(Plugin):
    watches = (Quota,)

    def pre_filter(self, state, pod, nodes):
        return None if self.handle.store(Quota).get("q", "default") else Status.unschedulable("no quota")


def configured(*profiles):
    return Configuration.model_validate({"profiles": list(profiles)})


async def test_pending_pods_are_retried_on_the_new_profiles():
    async with scheduling(node("n"), pod("p"), pod("foreign", schedulerName="new"), plugins=[Never]) as rig:
        await rig.engine.reconfigure(
            configured({"schedulerName": "default-scheduler"}, {"schedulerName": "new"})
        )
        await rig.settle()
        assert (rig.node_of("p"), rig.node_of("foreign")) == ("n", "n")


async def test_pods_in_flight_finish_on_a_profile_that_is_gone_and_others_are_left_alone():
    class Slow(Plugin):
        async def pre_bind(self, state, pod, node_name):
            await asyncio.sleep(5)

    async with scheduling(node("n", "1"), pod("flying"), pod("pending"), plugins=[Slow]) as rig:
        await rig.engine.reconfigure(configured({"schedulerName": "new"}))
        await rig.put(node("m"))
        await asyncio.sleep(10)
        assert (rig.node_of("flying"), rig.node_of("pending"), list(rig.engine.queue)) == ("n", None, [])


async def test_new_kinds_are_listed_before_the_swap():
    async with scheduling(node("n"), pod("p"), plugins=[Never, NeedsQuota], profile=enabling("Never")) as rig:
        rig.cluster.put(manifest("example.com/v1", "Quota", "q", "default"))
        await rig.engine.reconfigure(configured(enabling("NeedsQuota")))
        await rig.settle()
        assert rig.node_of("p") == "n"
        assert len(rig.events("FailedScheduling")) == 1


async def test_old_plugins_stop_once_their_pods_are_done():
    calls = []

    class Slow(Plugin):
        def start(self):
            calls.append("start")

        async def pre_bind(self, state, pod, node_name):
            await asyncio.sleep(5)
            calls.append("pre_bind")

        def stop(self):
            calls.append("stop")

    async with scheduling(node("n"), pod("p"), plugins=[Slow]) as rig:
        await rig.engine.reconfigure(configured(enabling("Slow")))
        await asyncio.sleep(10)
        assert calls == ["start", "start", "pre_bind", "stop"]
    assert calls[4:] == ["stop"]


async def test_a_bad_configuration_changes_nothing():
    async with scheduling(node("n"), pod("p"), plugins=[Never]) as rig:
        before = rig.engine.config
        with pytest.raises(InputError, match="Nope"):
            await rig.engine.reconfigure(configured(enabling("Nope")))
        await rig.settle()
        assert (rig.engine.config, rig.attempts("p")) == (before, 1)


async def test_a_pod_held_back_before_an_api_was_known_to_be_missing_is_asked_about_again():
    class Gate(Plugin):
        watches = (Quota,)

        def pre_enqueue(self, pod):
            return Status.unresolvable("no quota") if self.handle.store(Quota).served else None

    async with scheduling(node("n"), pod("p"), plugins=[Gate]) as rig:
        rig.cluster.unserved.add(Quota.api_version)
        await rig.engine.watches.catch_up()
        await rig.settle()
        assert rig.node_of("p") == "n"


async def test_a_removed_plugin_s_watch_ends_and_can_come_back():
    quota = manifest("example.com/v1", "Quota", "q", namespace="default")
    async with scheduling(node("n"), quota, plugins=[NeedsQuota]) as rig:
        await rig.engine.reconfigure(configured({}))
        await rig.settle()
        assert Quota not in rig.engine.reflectors
        assert "watch quotas" not in [task.get_name() for task in asyncio.all_tasks()]
        await rig.engine.reconfigure(configured(enabling("NeedsQuota")))
        await rig.put(pod("p"))
        assert rig.node_of("p") == "n"
