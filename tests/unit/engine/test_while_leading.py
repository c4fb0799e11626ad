"""The task that a plugin runs on the replica that schedules."""

import asyncio

import pytest

from kubesched import InputError, Plugin
from kubesched.runtime._plugin_checks import check_plugin
from tests.support.rig import watching


@pytest.mark.looptime
async def test_it_runs_with_the_loop_and_starts_again_after_an_exception(caplog):
    steps = []

    class Writer(Plugin):
        def filter(self, state, pod, node): ...

        async def while_leading(self):
            steps.append("started")
            if len(steps) == 1:
                raise RuntimeError("boom")
            try:
                await asyncio.Event().wait()
            finally:
                steps.append("cancelled")

    async with watching(plugins=[Writer]) as rig:
        await asyncio.sleep(20)
        assert steps == []
        for expected in (["started", "started", "cancelled"], ["started", "cancelled"]):
            before, loop = len(steps), asyncio.create_task(rig.engine.schedule())
            await asyncio.sleep(20)
            loop.cancel()
            await rig.settle()
            assert steps[before:] == expected
    assert 'WhileLeading plugin "Writer": RuntimeError: boom' in caplog.text


@pytest.mark.parametrize(
    ("attributes", "words"),
    [({"while_leading": lambda self: None}, "must be async"), ({"gang_markings": "one"}, "tuple of names")],
)
def test_a_wrong_declaration_is_refused(attributes, words):
    with pytest.raises(InputError, match=words):
        check_plugin(type("Wrong", (Plugin,), {"gang": lambda self, pod: None, **attributes}))
