"""`--preset batch` with the shipped CRDs and roles, and real controllers. One scheduler serves a module."""

import asyncio
import json

import pytest

from tests.support.admin import Admin, eventually
from tests.support.builders import priority_class
from tests.support.controlplane import KUBESCHED, stop
from tests.support.crds import installed_for_module
from tests.support.deployment import DEPLOY, kubectl, rendered
from tests.support.endpoints import Endpoints
from tests.support.examples import confined

ACCESS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
FLAGS = (
    *("--preset=batch", "--scheduler-name=default-scheduler"),
    *("--leader-elect-resource-namespace=kubesched", "--leader-elect-resource-name=kubesched"),
)


class Replicas:
    def __init__(self, plane):
        token = kubectl(plane, "create", "token", "kubesched", "--namespace=kubesched").strip()
        self._plane, self._kubeconfig = plane, plane.write_kubeconfig("batch", {"token": token})
        self.started = []
        self.start()

    def start(self, *more):
        self.endpoints = Endpoints()
        flags = *FLAGS, f"--kubeconfig={self._kubeconfig}", *self.endpoints.flags, *more
        self.started.append(self._plane.start("replica", *KUBESCHED, "run", *flags))

    async def leading(self):
        await eventually(lambda: "Leading" in self.started[-1].log.read_text())

    async def terminate(self):
        self.started[-1].terminate()
        await eventually(lambda: self.started[-1].poll() is not None)

    async def attempts(self):
        families = (await self.endpoints.get("/metrics", self._plane.token)).families()
        samples = families["scheduler_schedule_attempts"].samples
        return sum(each.value for each in samples if each.name.endswith("_total"))


@pytest.fixture(scope="module")
def replicas(plane):
    access = [each for each in rendered(plane, DEPLOY / "batch") if each["kind"] in ACCESS]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kubesched"}}
    access = json.dumps({"apiVersion": "v1", "kind": "List", "items": [*access, priority_class("high", 9)]})
    kubectl(plane, "apply", "--server-side", "--filename=-", stdin=json.dumps(namespace) + access)
    with installed_for_module(plane, *rendered(plane, DEPLOY / "batch/crds")):
        controllers = plane.start_controllers("replicaset", "resourceclaim-controller")
        yield (replicas := Replicas(plane))
        for process in (controllers, *replicas.started):
            stop(process)
    kubectl(plane, "delete", "--filename=-", stdin=access)
    kubectl(plane, "delete", "lease", "kubesched", "--namespace=kubesched")


class Cluster(Admin):
    """With a stand-in for the kubelets. A pod's job is its name, without the last part."""

    async def create(self, *manifests):
        for each in manifests:  # The API server wants a limit for an extended resource.
            spec = each.get("spec", {})
            for container in spec.get("template", {}).get("spec", spec).get("containers", ()):
                container["resources"]["limits"] = container["resources"]["requests"]
        return await super().create(*manifests)

    async def pods(self, job=None):
        pods = await self.list("v1", "Pod")
        return [each for each in pods if job in (None, each["metadata"]["name"].rpartition("-")[0])]

    async def where(self, job):
        """The nodes of its pods that are bound, and not terminating."""
        staying = [each for each in await self.pods(job) if not is_terminating(each)]
        return sorted(filter(None, (each["spec"].get("nodeName") for each in staying)))

    async def running(self, **counts):
        async def reached():
            return {job: len(await self.where(job)) for job in counts} == counts

        await eventually(reached)

    async def terminating(self, count=0):
        """Their names, once there are at least so many."""

        async def enough():
            names = [each["metadata"]["name"] for each in await self.pods() if is_terminating(each)]
            return len(names) >= count and [sorted(names)]

        return (await eventually(enough))[0]

    async def end_terminations(self):
        await self.delete(*filter(is_terminating, await self.pods()))

    async def command(self, *arguments):
        """What `kubesched` prints under the preset, on one line."""
        command = *confined(self.plane), *KUBESCHED, *arguments, "--preset=batch"
        process = self.plane.start("command", *command)
        await eventually(lambda: process.poll() is not None)
        return " ".join(process.log.read_text().split())

    async def clean(self):
        await self.delete(*await self.list("apps/v1", "ReplicaSet"))
        await super().clean()
        while left := await self.pods():  # A controller may have been about to create some.
            await asyncio.gather(*map(self.delete, left))


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


@pytest.fixture
async def cluster(plane, replicas):
    await replicas.leading()
    async with Cluster(plane) as cluster:
        yield cluster
        await cluster.clean()
    logs = "".join(each.log.read_text() for each in replicas.started)
    print(logs[-4000:])
    assert "Traceback" not in logs
    assert "forbidden" not in logs
