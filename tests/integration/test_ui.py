"""`kubesched ui`, and the scheduler's own page, on the real API server and without a browser."""

import asyncio
import stat
from pathlib import Path

from aiohttp import web

from tests.support.admin import eventually
from tests.support.builders import node, pod
from tests.support.endpoints import PAGE_DATA, Endpoints
from tests.support.proxy import FaultyProxy, status
from tests.support.ui import Ui, reader


async def test_it_only_reads_keeps_its_secret_and_tells_of_an_outage(plane, admin, processes, tmp_path):
    done = pod("done", on="a", status={"phase": "Succeeded"}, namespace="kube-public")
    await admin.create(node("a"), done, pod("big", "9", schedulerName="other"), web_pod := pod("web"))
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    browser.chmod(0o700)
    async with FaultyProxy(plane) as proxy:
        methods = set()
        proxy.intercept = lambda request: methods.add(request.method)
        ui = Ui(plane, f"--kubeconfig={proxy.kubeconfig}", browser=browser)
        processes.append(ui.process)
        await ui.started()

        arguments = await eventually(lambda: (it := tmp_path / "arguments").exists() and it.read_text())
        opened = Path(arguments.strip().removeprefix("file://"))
        assert ui.secret not in arguments
        assert ui.address in await asyncio.to_thread(opened.read_text)
        assert [stat.S_IMODE(each.stat().st_mode) for each in (opened, opened.parent)] == [0o600, 0o700]
        assert (await ui.get("/debug/page.json")).status == 401
        assert (await ui.get("/debug/pprof/heap", ui.secret)).status == 404

        overview = await ui.ask(".json")
        assert (overview["role"], overview["pending"]["count"], overview["outage"]) == ("read-only", 2, None)
        answer = await ui.ask("/explanation.json?pod=default/big")
        assert (answer["fixes"][0]["changes"], answer["untried"]) == (["lower the CPU request to 4"], True)
        (finished,) = (await ui.ask("/search.json?q=kube-public/done"))["pods"]
        assert (finished["state"], finished["node"]) == ("finished", "a")

        binding = {"metadata": {"name": "web"}, "target": {"kind": "Node", "name": "a"}}
        await admin.request("POST", f"{await admin.path(web_pod)}/binding", binding)

        async def judged():
            return (await ui.ask("/pod.json?pod=default/web"))["decisions"]

        assert [each["result"] for each in await eventually(judged)] == ["feasible"]
        assert methods == {"GET"}

        async def outage():
            return (await ui.ask(".json"))["outage"]

        proxy.intercept = lambda request: web.json_response(status(503), status=503)
        proxy.watch_fault = lambda: "cut"
        await admin.create(pod("unseen"))
        assert "cannot watch pods" in (await eventually(outage))["message"]

        ui.process.terminate()
        assert await asyncio.to_thread(ui.process.wait, 30) == 0
    assert not await asyncio.to_thread(opened.exists)
    assert "Traceback" not in ui.output


async def test_it_needs_pods_and_nodes_and_names_what_else_it_may_not_read(plane, admin, processes):
    await admin.create(node("a"), pod("big", "9"))
    refused = Ui(plane, f"--kubeconfig={await reader(plane, admin, 'lister', ['*'], ['list'])}")
    ui = Ui(plane, f"--kubeconfig={await reader(plane, admin, 'narrow', ['pods', 'nodes'])}")
    processes += [refused.process, ui.process]
    assert await asyncio.to_thread(refused.process.wait, 60) == 2
    assert "resources: [nodes, pods], verbs: [list, watch]" in refused.output

    await ui.started()
    overview, answer = await ui.ask(".json"), await ui.ask("/explanation.json?pod=default/big")
    assert (overview["problems"], overview["outage"]) == ([], None)
    assert any(
        "resources: [persistentvolumeclaims], verbs: [list, watch]" in each for each in overview["unread"]
    )
    assert answer["fixes"]
    assert "persistentvolumeclaims" in answer["warnings"][0]
    assert "cannot get" in (await ui.ask("/pod.json?pod=default/none"))["unknown"]


async def test_a_standby_names_the_leader_and_guards_every_route(plane, admin, processes):
    spec = {"holderIdentity": "leader-0_1234", "leaseDurationSeconds": 3600}
    metadata = {"name": "page", "namespace": "default"}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    await admin.create(lease, node("private-node"), pod("private-pod", "9"))
    election = {"leaderElect": True, "resourceNamespace": "default", "resourceName": "page"}
    endpoints = Endpoints()
    processes.append(plane.start_scheduler(*endpoints.flags, leaderElection=election))
    await endpoints.wait_for("/readyz")

    async def with_leader():
        overview = (await endpoints.get("/debug/page.json", plane.token)).json()
        return overview["leader"] and overview

    overview = await eventually(with_leader)
    assert (overview["role"], overview["leader"]) == ("standing by", "leader-0_1234")
    for path in PAGE_DATA:
        statuses = [(await endpoints.get(path, token)).status for token in (None, "wrong", plane.token)]
        assert statuses == [403, 401, 200]
