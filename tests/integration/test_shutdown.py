"""SIGTERM ends the process, whatever a plugin is doing."""

import pytest

from tests.support.admin import eventually
from tests.support.builders import enabling, node, pod

PLUGIN = """
import asyncio, pathlib, time
from kubesched import Plugin

async def stubborn():
    while True:
        try:
            await asyncio.sleep(1)
        except:
            pass

class Stuck(Plugin):
    timeout = None

    async def pre_filter(self, state, pod, nodes):
        pathlib.Path(__file__).with_name("called").touch()
        {}
"""


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("await stubborn()", 0),
        ("await asyncio.create_task(stubborn())", 0),
        pytest.param("await asyncio.to_thread(time.sleep, 999)", 0, marks=pytest.mark.extended),
        pytest.param("time.sleep(999)", 1, marks=pytest.mark.extended),
    ],
)
async def test_sigterm_ends_the_process(plane, admin, processes, tmp_path, call, status):
    (plugin := tmp_path / "stuck.py").write_text(PLUGIN.format(call))
    await admin.create(node("a"), pod("struck"))
    processes.append(process := plane.start_scheduler(f"--plugin={plugin}", profiles=[enabling("Stuck")]))
    await eventually((tmp_path / "called").exists)
    process.terminate()
    await eventually(lambda: process.poll() is not None)
    assert process.returncode == status
