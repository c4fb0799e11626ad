"""`simulate --strict` against the real controllers, kube-scheduler and `kubectl drain`."""

import asyncio
import json
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import pytest

from tests.support.admin import RequestError, eventually
from tests.support.builders import manifest
from tests.support.in_process import run_command
from tests.support.releases import generate

CONTROLLERS = (
    "deployment replicaset statefulset daemonset job resourcequota disruption horizontalpodautoscaling"
)
AT_ONCE = 12
# Only a wait shows that pods never start. It is longer when they are expected to, for a slow machine's sake.
PATIENCE = {True: 90, False: 12}


class Comparison:
    def __init__(self, plane, admin, worker):
        self.plane, self.admin, self.worker = plane, admin, worker

    async def verdicts(self, seed):
        """Whether it fits by `simulate`, whether it does for real, and the problems that were reported."""
        case = generate(seed)
        await self.set_up(case)
        path = self.plane.folder / f"{case.name}.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": case.release}))
        question = ("--drain", case.drained) if case.drained else ("-f", path)
        arguments = ("simulate", "--strict", "-o=json", "--seed=0", f"--kubeconfig={self.plane.kubeconfig}")
        status, output, errors = await asyncio.wrap_future(
            self.worker.submit(run_command, *arguments, *question)
        )
        assert status in (0, 1), errors
        real = await (self.drain if case.drained else self.release)(case, PATIENCE[status == 0])
        await self.tear_down(case)
        return status == 0, real, json.loads(output)["problems"]

    async def set_up(self, case):
        admin, namespace = self.admin, manifest("v1", "Namespace", case.name)
        await admin.create(namespace, *case.nodes, *case.running)
        assert await self.started(case, case.running, PATIENCE[True]), case
        if case.unready is not None:
            await self.set_ready((await self.pods(case, "app"))[case.unready], False)
        await admin.patch(
            namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": case.level}}}
        )
        for policy in case.policies:
            await admin.create(policy)
            if policy["kind"] != "LimitRange":
                await eventually(lambda policy=policy: self.is_synced(policy))
        await asyncio.sleep(1)  # Admission reads policies from caches.

    async def is_synced(self, policy):
        status = (await self.admin.get(policy))["status"]
        return status.get("used") or status.get("conditions")

    async def release(self, case, seconds):
        app, *autoscalers = case.release
        await (self.admin.patch(app, app) if await self.admin.get(app) else self.admin.create(app))
        for each in autoscalers:
            await self.admin.create(each)
            app = {**app, "spec": {**app["spec"], "replicas": each["spec"]["minReplicas"]}}
        return await self.started(case, [app], seconds)

    async def drain(self, case, seconds):
        kubectl = await asyncio.create_subprocess_exec(
            self.plane.bin / "kubectl", f"--kubeconfig={self.plane.kubeconfig}",
            f"--cache-dir={self.plane.folder / 'kubectl'}",
            "drain", case.drained, "--ignore-daemonsets", f"--timeout={seconds}s",
        )  # fmt: skip
        return await kubectl.wait() == 0 and await self.started(case, case.running, seconds)

    async def started(self, case, workloads, seconds):
        async def complete(workload):
            spec, name = workload["spec"], workload["metadata"]["name"]
            if workload["kind"] == "Pod":
                return True
            pods = await self.pods(case, name)
            if workload["kind"] in ("Deployment", "StatefulSet"):
                now = await self.admin.get(workload)
                current = now["status"].get("observedGeneration") == now["metadata"]["generation"]
                if not (current and now["status"].get("updatedReplicas") == len(pods)):
                    return False
            wanted = spec.get("replicas") or spec.get("parallelism") or len(case.nodes)
            return [each["status"]["phase"] for each in pods] == ["Running"] * wanted

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not all([await complete(each) for each in workloads]):  # noqa: ASYNC110
                    await asyncio.sleep(1)
                return True
        return False

    async def pods(self, case, app):
        pods = await self.admin.list("v1", "Pod", case.name)
        return [each for each in pods if each["metadata"].get("labels", {}).get("app") == app]

    async def tear_down(self, case):
        kinds = ("deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions")
        roots = [
            ("apis/autoscaling/v2", "horizontalpodautoscalers"),
            *(("apis/apps/v1", each) for each in kinds),
        ]
        for root, plural in (*roots, ("apis/batch/v1", "jobs"), ("api/v1", "pods")):
            path = f"/{root}/namespaces/{case.name}/{plural}?propagationPolicy=Background"
            await self.admin.request("DELETE", path)
        await self.admin.delete(*case.policies, *case.nodes)

    async def run_kubelets(self):
        starting = "/api/v1/pods?resourceVersion=0&fieldSelector=status.phase=Pending,spec.nodeName!="
        async with self.admin.watch(starting) as events:
            async for event in events:
                assert event["type"] != "ERROR", event
                if event["type"] == "ADDED":
                    with suppress(RequestError):  # It may be gone already.
                        await self.set_ready(event["object"], True)

    async def set_ready(self, pod, ready):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
        await self.admin.patch(pod, {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}, "status")


@pytest.mark.parametrize(
    "seeds",
    [range(8), pytest.param(range(8, 208), marks=[pytest.mark.extended, pytest.mark.timeout(3600)])],
    ids=["a few", "200"],
)
async def test_the_verdict_is_the_clusters(plane, admin, processes, seeds):
    processes += [
        plane.start(
            "controllers", plane.bin / "kube-controller-manager", f"--kubeconfig={plane.kubeconfig}",
            f"--controllers={CONTROLLERS.replace(' ', ',')}", "--leader-elect=false", "--secure-port=0",
            "--horizontal-pod-autoscaler-sync-period=2s", "--kube-api-qps=200", "--kube-api-burst=200",
        ),
        plane.start_scheduler(command=[plane.bin / "kube-scheduler"]),
    ]  # fmt: skip
    turns, found = asyncio.Semaphore(AT_ONCE), {}

    async def compare(seed):
        async with turns:
            found[seed] = ours, real, problems = await comparison.verdicts(seed)
            print(
                f"seed {seed}: simulate {ours}, real {real}", *(each["code"] for each in problems), flush=True
            )

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        comparison = Comparison(plane, admin, worker)
        async with asyncio.TaskGroup() as group:
            kubelets = group.create_task(comparison.run_kubelets())
            await asyncio.wait([group.create_task(compare(seed)) for seed in seeds])
            kubelets.cancel()
    assert {seed: each for seed, each in found.items() if each[0] != each[1]} == {}
    assert (
        min(Counter(ours for ours, *_ in found.values())[fits] for fits in (True, False)) >= len(seeds) // 4
    )
