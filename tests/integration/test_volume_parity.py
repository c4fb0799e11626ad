"""The volume plugins beside kube-scheduler itself, on generated clusters."""

import asyncio
import copy
import re

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support import storage
from tests.support.admin import eventually
from tests.support.rig import watching
from tests.support.storage_clusters import StorageCluster

pytestmark = pytest.mark.extended

SCORED = re.compile(
    r'Plugin scored node.* pod="default/(\S+)-again" plugin="VolumeBinding" node="(\S+)" score=(\d+)'
)
SHAPE = [{"utilization": 10, "score": 1}, {"utilization": 45, "score": 10}, {"utilization": 90, "score": 3}]


class Witness:
    """An extender that hears which nodes are feasible and who could be preempted, and lets nothing happen."""

    def __init__(self):
        self.feasible, self.victims = {}, {}
        self.app = web.Application()
        self.app.add_routes([web.post("/filter", self._filter), web.post("/preempt", self._preempt)])

    async def _filter(self, request):
        body = await request.json()
        name, nodes = body["Pod"]["metadata"]["name"], body["NodeNames"]
        if name.endswith("-again"):
            return web.json_response({"NodeNames": nodes})
        self.feasible[name] = sorted(nodes)
        return web.json_response(
            {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(nodes, "seen")}
        )

    async def _preempt(self, request):
        body = await request.json()
        self.victims[body["Pod"]["metadata"]["name"]] = {
            node: {pod["UID"] for pod in victims["Pods"]}
            for node, victims in body["NodeNameToMetaVictims"].items()
        }
        return web.json_response({})


async def add_ephemeral_probes(admin):
    """With a claim of its own, another's, none, one whose volume is gone, and one being deleted."""
    names = ("own", "foreign", "early", "lost", "deleted")
    probes = [await admin.create(storage.user(name, storage.ephemeral())) for name in names]
    owner = {each["metadata"]["name"]: storage.owned_by("any", each["metadata"]["uid"]) for each in probes}
    done = {"annotations": {storage.BIND_COMPLETED: "yes"}}
    deleted = await admin.create(
        storage.claim("own-v0", metadata=owner["own"]),
        storage.claim("foreign-v0", metadata=owner["own"]),
        storage.claim("lost-v0", metadata=owner["lost"] | done, volumeName="missing"),
        storage.claim("deleted-v0", metadata=owner["deleted"] | {"finalizers": ["example.com/keep"]}),
    )
    await admin.request("DELETE", await admin.path(deleted))
    return probes


@pytest.mark.parametrize("seed", range(20))
async def test_same_nodes_messages_victims_and_scores(plane, admin, processes, seed):
    cluster, witness = StorageCluster(seed), Witness()
    await admin.create(*cluster.objects, *cluster.probes)
    probes = cluster.probes + await add_ephemeral_probes(admin)
    objects = [await admin.get(each) for each in (*cluster.objects, *cluster.probes)]
    objects += [await admin.get(each) for each in probes[len(cluster.probes) :]]
    objects += [
        each
        for each in await admin.list("v1", "PersistentVolumeClaim")
        if each["metadata"]["name"].endswith("-v0")
    ]
    uids = {f"default/{each['metadata']['name']}": each["metadata"]["uid"] for each in objects}

    # Every fourth time the other plugins get to speak of what VolumeBinding would have refused first.
    alone = seed % 4 == 3
    off = {"disabled": [{"name": "VolumeBinding"}]}
    profile = {
        "plugins": {"multiPoint": off} if alone else {"reserve": off, "preBind": off},
        "pluginConfig": [{"name": "VolumeBinding", "args": {"shape": SHAPE} if seed % 2 else {}}],
    }
    async with TestServer(witness.app, host="127.0.0.1") as server:
        verbs = {"filterVerb": "filter", "preemptVerb": "preempt", "nodeCacheCapable": True}
        original = plane.start_scheduler(
            "--feature-gates=StorageCapacityScoring=true",
            "--vmodule=schedule_one=10",
            command=[plane.bin / "kube-scheduler"],
            profiles=[profile],
            extenders=[{"urlPrefix": f"http://127.0.0.1:{server.port}", **verbs}],
        )
        processes.append(original)
        messages = {each["metadata"]["name"]: (await admin.refusal(each))["message"] for each in probes}
        await asyncio.gather(*map(admin.delete, probes))
        for again in map(copy.deepcopy, cluster.probes):
            if len(witness.feasible.get(again["metadata"]["name"], ())) > 1:
                again["metadata"]["name"] += "-again"
                await admin.bound(await admin.create(again))
                await admin.delete(again)
        await eventually(lambda: alone or SCORED.search(original.log.read_text()))
    scores = SCORED.findall(original.log.read_text())

    async with watching(*objects, profile=profile, gates={"StorageCapacityScoring": True}) as rig:
        answers = {name: await rig.explain(name) for name in messages}
    wrong = []
    for name, answer in answers.items():
        feasible = sorted(node for node, verdict in answer.nodes.items() if verdict.feasible)
        message = re.sub(r" (no new claims to deallocate|still not schedulable),?", "", messages[name])
        if feasible != witness.feasible.get(name, []):
            wrong.append((name, feasible, answer.message, witness.feasible.get(name), message))
        elif not feasible and (answer.victims or name in witness.victims):
            if {uids[each] for each in answer.victims} != witness.victims.get(name, {}).get(
                answer.nominated_node
            ):
                wrong.append((name, answer.nominated_node, answer.victims, witness.victims.get(name)))
        elif not feasible and not answer.message.startswith(message.strip().removesuffix(" not found")):
            wrong.append((name, answer.message, message))
    for name, node, score in scores:
        if (ours := (answers[name].nodes[node].scores or {}).get("VolumeBinding", 0)) != int(score):
            wrong.append((name, node, ours, score))
    assert not wrong, "\n".join(map(str, wrong))
