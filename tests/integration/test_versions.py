"""The emulated version on a real API server, which is 1.34."""

import json

import pytest

from kubesched import InputError, Scheduler
from kubesched.cluster.http._api_server import ApiServer
from tests.support.admin import eventually
from tests.support.builders import enabling, node, pod


def embedded(plane, *arguments, **options):
    return Scheduler(*arguments, kubeconfig=plane.kubeconfig, leader_elect=False, **options)


async def test_the_api_server_s_version_judges_the_configuration(plane):
    config = {"profiles": [enabling("NodeDeclaredFeatures")]}
    scheduler = embedded(plane, config)
    with pytest.raises(InputError, match=r"not 1\.34; pass --emulated-version=1\.35"):
        await scheduler.__aenter__()
    async with embedded(plane, config, emulated_version="1.35") as scheduler:
        assert scheduler.leading


async def test_the_preset_runs_without_its_crds_and_across_an_upgrade(plane, admin, monkeypatch, caplog):
    caplog.set_level("INFO", "kubesched")
    monkeypatch.setattr("kubesched.engine._upgrades._POLL_SECONDS", 0.05)
    get = ApiServer._get

    async def upgraded(server, path):
        """No newer binary is at hand, so only the answer about the version is changed."""
        answer = await get(server, path)
        newer = {"gitVersion": "v1.37.2", "minor": "37", "emulationMinor": "37"}
        return json.dumps(json.loads(answer) | newer).encode() if path == "/version" else answer

    async with embedded(plane, preset="batch", scheduler_name="jobs"):
        assert "Deciding as Kubernetes 1.34 (from the API server)" in caplog.messages
        assert await admin.bound(await admin.create(node("a"), pod("before", schedulerName="jobs"))) == "a"
        monkeypatch.setattr(ApiServer, "_get", upgraded)
        await eventually(lambda: "Now deciding as Kubernetes 1.37 (from the API server)" in caplog.messages)
        assert await admin.bound(await admin.create(pod("after", schedulerName="jobs"))) == "a"
    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []
