"""`run --dry-run` beside the real kube-scheduler. The API server's audit log shows what it asked for."""

import asyncio

import pytest

from tests.support import devices, storage
from tests.support.admin import eventually
from tests.support.builders import HOST, REQUIRED, ZONE, enabling, manifest, node, pod, priority_class, term
from tests.support.deployment import DEPLOY, audited, kubectl, start_replica
from tests.support.endpoints import Endpoints, token_of

NAME = "kubesched-dry-run"
SHIPPED, ALMIGHTY = f"system:serviceaccount:{NAME}:{NAME}", "system:serviceaccount:default:almighty"
MEDDLER = """
from kubesched import ApiError, Plugin, Status

class Meddler(Plugin):
    async def pre_filter(self, state, pod, nodes):
        self.handle.record_event(pod, "Seen", "by a plugin")
        try:
            await self.handle.api.delete(pod)
        except ApiError as error:
            return Status.error(str(error))
"""


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with audited(tmp_path_factory.mktemp("audit"), SHIPPED, ALMIGHTY) as plane:
        kubectl(plane, "apply", "--kustomize", DEPLOY / "dry-run")
        yield plane


def beyond_reading(plane, user):
    events = [each for each in plane.audit() if each["user"]["username"] == user]
    assert {"list", "watch"} <= {each["verb"] for each in events}
    refused = (each for each in events if each["annotations"]["authorization.k8s.io/decision"] != "allow")
    assert [each["requestURI"] for each in refused] == []
    return {each["objectRef"]["resource"] for each in events if each["verb"] not in ("get", "list", "watch")}


async def judging(process):
    await eventually(lambda: "Judging the bindings" in process.log.read_text())


async def ended(process):
    process.terminate()
    assert await asyncio.to_thread(process.wait, 30) == 0
    return process.log.read_text()


async def test_it_agrees_with_kube_scheduler_and_notices_a_bad_binding(plane, admin, processes):
    async def verdicts():
        made = (await endpoints.get("/debug/decisions?limit=1000", plane.token)).json()["decisions"]
        return len(made) == len(bound) and {each["pod"].partition("/")[2]: each for each in made}

    endpoints = Endpoints()
    processes.append(shadow := await start_replica(plane, admin, endpoints, namespace=NAME))
    processes.append(plane.start_scheduler(command=[plane.bin / "kube-scheduler"]))
    processes.append(plane.start_controllers("persistentvolume-binder"))
    await admin.create(
        *(node(f"n{n}", str(8 + n), zone=f"z{n % 3}") for n in range(6)), priority_class("top", 9)
    )
    await admin.create(storage.local_class(), storage.volume("disk", on="n1"), storage.claim("data"))
    await admin.create(
        devices.device_class(), devices.resource_slice("n2", devices.gpus(1)), devices.claim("gpu")
    )
    await judging(shadow)

    bound = []
    for index in range(4):  # One at a time, so that both see the same cluster.
        bound.append(await admin.create(pod(f"calm-{index}", "1")))
        await admin.bound(bound[-1])
    bound.append(low := await admin.create(pod("low", "11", terminationGracePeriodSeconds=0)))
    room = {"nodeSelector": {HOST: await admin.bound(low)}, "priorityClassName": "top"}
    bound.append(await admin.create(pod("preemptor", "11", **room)))
    await admin.bound(bound[-1])
    spread = [{**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    near = {"podAffinity": {REQUIRED: [term(HOST, app="db")]}}
    burst = [
        pod(f"web-{n}", "10m", labels={"app": "web"}, topologySpreadConstraints=spread) for n in range(90)
    ]
    burst += [storage.user("db", "data", labels={"app": "db"}), pod("cache", "10m", affinity=near)]
    bound += await asyncio.gather(*map(admin.create, [*burst, devices.consumer("gpu")]))
    await asyncio.gather(*map(admin.bound, bound[6:]))
    bound.append(rogue := await admin.create(pod("rogue", "64", schedulerName="by-hand")))
    binding = manifest("v1", "Binding", "rogue", target={"kind": "Node", "name": "n0"})
    await admin.request("POST", f"{await admin.path(rogue)}/binding", binding)

    found = await eventually(verdicts)
    assert {name: each["message"] for name, each in found.items() if each["result"] != "feasible"} == {
        "rogue": "Insufficient cpu"
    }
    assert [found[f"calm-{n}"]["rank"] for n in range(4)] == [1, 1, 1, 1]
    assert (found["db"]["node"], found["gpu"]["node"]) == ("n1", "n2")
    assert (await endpoints.get("/debug/page.json", plane.token)).json()["dryRun"]["tally"]["infeasible"] == 1
    assert (await endpoints.get("/readyz")).status == 200
    log = await ended(shadow)
    assert "default/rogue on n0: not feasible: NodeResourcesFit: Insufficient cpu" in log
    assert f"Bindings: {len(bound) - 1} feasible (" in log
    assert beyond_reading(plane, SHIPPED) == {"tokenreviews", "subjectaccessreviews"}


async def test_it_writes_nothing_even_if_it_may_and_a_plugin_tries(plane, admin, processes, tmp_path):
    (plugin := tmp_path / "meddler.py").write_text(MEDDLER)
    await admin.create(manifest("v1", "ServiceAccount", "almighty", "default"))
    kubectl(
        plane, "create", "clusterrolebinding", "almighty", "--clusterrole=cluster-admin", f"--user={ALMIGHTY}"
    )
    kubeconfig = plane.write_kubeconfig("almighty", {"token": await token_of(admin, "almighty")})
    shadow = plane.start_scheduler(
        "--dry-run", f"--plugin={plugin}", kubeconfig=kubeconfig, profiles=[enabling("Meddler")],
        leaderElection={"leaderElect": True}, delayCacheUntilActive=True,
    )  # fmt: skip
    processes.append(shadow)
    await judging(shadow)
    web = await admin.create(node("a"), pod("fits"), pod("too-big", "99"), pod("web"))
    binding = manifest("v1", "Binding", "web", target={"kind": "Node", "name": "a"})
    await admin.request("POST", f"{await admin.path(web)}/binding", binding)
    await eventually(lambda: "does not delete pods" in shadow.log.read_text())
    assert "1 with errors" in await ended(shadow)
    assert beyond_reading(plane, ALMIGHTY) == set()
