"""Following the configuration's files, on the in-memory cluster."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager

import pytest

from kubesched.cli.run._reload import follow_configuration
from kubesched.cli.run._startup import run_settings
from tests.support.builders import enabling, node, pod
from tests.support.configs import parse_flags, policy, profiles, saved, versioned
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


def serving(name, text=""):
    return versioned("v1", profiles({"schedulerName": name}) + text)


def reloads(rig):
    value = rig.engine.metrics.registry.get_sample_value
    return [value("scheduler_config_reloads_total", {"result": each}) or 0 for each in ("success", "failure")]


@asynccontextmanager
async def following(*flags, manifests=()):
    options = parse_flags(*flags)
    settings = await run_settings(options)
    async with scheduling(node("n"), *manifests, profiles=settings.config.profiles) as rig:
        task = asyncio.create_task(follow_configuration(options, settings, rig.engine))
        await asyncio.sleep(5.5)
        assert reloads(rig) == [0, 0]
        yield rig
        assert not task.done()
        task.cancel()
        await asyncio.wait([task])


async def test_a_changed_file_takes_effect_and_pending_pods_are_retried(tmp_path):
    picky = enabling("NodeLabel", NodeLabel={"presentLabels": ["missing"]})
    path = saved(tmp_path, versioned("v1", profiles(picky)))
    async with following("--config", path, manifests=[pod("p")]) as rig:
        assert "requested labels" in rig.message("p")
        path.write_text(versioned("v1"))
        await asyncio.sleep(5)
        assert (rig.node_of("p"), reloads(rig)) == ("n", [1, 0])


async def test_a_config_maps_symlink_swap(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        saved(tmp_path / name, serving(name))
    (tmp_path / "..data").symlink_to("a")
    (tmp_path / "config.yaml").symlink_to("..data/config.yaml")
    async with following("--config", tmp_path / "config.yaml") as rig:
        (tmp_path / "..data_tmp").symlink_to("b")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")
        await asyncio.sleep(5)
        assert list(rig.engine.profiles) == ["b"]


async def test_a_bad_or_missing_file_changes_nothing_and_is_reported_once(tmp_path, caplog):
    path = saved(tmp_path, serving("a"))
    async with following("--config", path) as rig:
        path.write_text(serving("b", "paralelism: 2"))
        await asyncio.sleep(30)
        assert f"{path}:5: paralelism: unknown field; did you mean parallelism?" in caplog.text
        path.unlink()
        await asyncio.sleep(30)
        assert (list(rig.engine.profiles), reloads(rig)) == (["a"], [0, 2])
        path.write_text(serving("b"))
        await asyncio.sleep(5)
        assert (list(rig.engine.profiles), reloads(rig)) == (["b"], [1, 2])


async def test_a_file_that_is_being_written_is_left_alone(tmp_path):
    path = saved(tmp_path, serving("a"))
    async with following("--config", path) as rig:
        for length in range(5):
            path.write_text(versioned("v1") + "#" * length)
            await asyncio.sleep(1)
        path.write_text(serving("b"))
        await asyncio.sleep(5)
        assert (list(rig.engine.profiles), reloads(rig)) == (["b"], [1, 0])


async def test_what_needs_a_restart_is_named_and_left_as_it_was(tmp_path, caplog):
    path = saved(tmp_path, serving("a"))
    async with following("--config", path, "--leader-elect-lease-duration=1m") as rig:
        path.write_text(serving("b", "parallelism: 2\nclientConnection: {qps: 1}"))
        await asyncio.sleep(5)
        config = rig.engine.config
        assert (config.parallelism, config.client_connection.qps) == (2, 50)
        assert (config.leader_election.lease_duration, config.lease_name) == (60, "a")
        assert "only at a restart: clientConnection, the Lease's name (now a, then b)" in caplog.text


async def test_a_policy_file_is_followed_and_the_flags_still_apply(tmp_path):
    path = saved(tmp_path, policy())
    async with following("--policy-config-file", path, "--scheduler-name=old") as rig:
        path.write_text(policy([], [("ImageLocalityPriority", 3)]))
        await asyncio.sleep(5)
        assert rig.engine.profiles["old"].spec.weights == {"ImageLocality": 3}


async def test_sighup_reloads_at_once(tmp_path):
    async with following("--config", saved(tmp_path, serving("a"))) as rig:
        saved(tmp_path, serving("b"))
        signal.raise_signal(signal.SIGHUP)
        await asyncio.sleep(0.1)
        assert list(rig.engine.profiles) == ["b"]
        await asyncio.sleep(5)
        assert reloads(rig) == [1, 0]


async def test_a_changed_plugin_file_is_said_to_need_a_restart(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    code = "from kubesched import Plugin\nclass Mine(Plugin):\n    def filter(self, state, pod, node): pass\n"
    (rules := tmp_path / "rules.py").write_text(code)
    async with following("--config", saved(tmp_path, serving("a")), "--plugin", rules):
        caplog.clear()
        for text, warnings in ((code, 0), (code + "# changed\n", 1)):
            rules.write_text(text)
            await asyncio.sleep(5)
            message = f"{rules} has changed, but a plugin's code is loaded only at a restart"
            assert caplog.messages == [message] * warnings
