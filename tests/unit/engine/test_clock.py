"""Plugins and the in-memory cluster read one clock, which follows the event loop's."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from kubesched import Plugin
from kubesched.testing import node, pod
from tests.support.rig import scheduling


class Timekeeper(Plugin):
    def filter(self, state, pod, node):
        return None


@pytest.mark.looptime
async def test_objects_are_dated_by_the_clock_that_plugins_read():
    async with scheduling(plugins=[Timekeeper]) as rig:
        handle = rig.engine.profiles["default-scheduler"].plugins["Timekeeper"].handle
        start = handle.now().replace(microsecond=0)
        assert abs(start - datetime.now(UTC)) < timedelta(minutes=1)

        def seconds(timestamp):
            return (datetime.fromisoformat(timestamp) - start).total_seconds()

        await asyncio.sleep(100)
        await rig.put(pod("web"))
        assert seconds(rig.pod("web").condition("PodScheduled").last_transition_time) == 100
        await asyncio.sleep(100)
        await rig.put(node("a"))

        web = rig.pod("web")
        assert seconds(web.metadata.creation_timestamp) == 100
        assert seconds(web.condition("PodScheduled").last_transition_time) == 200
        assert web.status.start_time == handle.now().replace(microsecond=0) == start + timedelta(seconds=200)
