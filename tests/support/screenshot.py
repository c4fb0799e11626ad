"""`python -m tests.support.screenshot` takes docs/page.png from a scheduler on a throwaway control plane."""

import asyncio
import io
from pathlib import Path

from PIL import Image

from tests.support.admin import Admin, eventually
from tests.support.browser import ENTER, chromium
from tests.support.builders import HOST, REQUIRED, ZONE, node, pod, priority_class, term
from tests.support.controlplane import ControlPlane
from tests.support.endpoints import Endpoints

GPU = "example.com/gpu"
PICTURE = Path(__file__).parents[2] / "docs/page.png"


def nodes():
    for zone in "abc":
        for index in range(32):
            cores = (8, 16, 16, 32)[index % 4]
            cordoned = zone == "c" and index in (20, 21)
            yield node(
                f"{zone}-{index}", str(cores), f"{4 * cores}Gi", zone=f"west-{zone}", unschedulable=cordoned
            )
        yield node(f"{zone}-gpu", "32", "128Gi", zone=f"west-{zone}", allocatable={GPU: "4"})


def replicas(app, number, cpu, memory, namespace="default", first=0, **spec):
    return [
        pod(
            f"{app}-{index}",
            cpu,
            labels={"app": app},
            requests={"memory": memory},
            namespace=namespace,
            **spec,
        )
        for index in range(first, first + number)
    ]


def training(name, **spec):
    manifest = pod(name, "8", **spec)
    manifest["spec"]["containers"][0]["resources"]["limits"] = {GPU: "4"}
    return manifest


def waves():
    spread = [{**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]
    apart = {"podAntiAffinity": {REQUIRED: [term(ZONE, app="db")]}}
    alone = {"podAntiAffinity": {REQUIRED: [term(HOST, app="cache")]}}
    yield [training(f"train-{index}") for index in range(8)]
    yield replicas("batch", 70, "6", "12Gi", nodeSelector={ZONE: "west-a"})
    yield replicas("index", 24, "7", "20Gi", nodeSelector={ZONE: "west-b"})
    yield replicas("cache", 40, "1", "14Gi", affinity=alone) + replicas("api", 120, "1500m", "2Gi")
    yield replicas("report", 2, "1", "1Gi", schedulingGates=[{"name": "example.com/quota"}])
    yield replicas("web", 60, "500m", "1Gi", topologySpreadConstraints=spread)
    yield [training("train-urgent", priorityClassName="urgent")]
    yield replicas("db", 4, "4", "24Gi", affinity=apart)
    yield replicas("api", 3, "1500m", "2Gi", first=120)
    yield replicas("web", 3, "500m", "1Gi", first=60, topologySpreadConstraints=spread)


async def main():
    endpoints = Endpoints()

    async def quiet():
        sizes = (await endpoints.get("/debug/queue", plane.token)).json()["sizes"]
        return not (sizes["active"] or sizes["backoff"] or sizes["in flight"])

    with ControlPlane() as plane:
        async with Admin(plane) as admin, chromium() as browser:
            await admin.create(priority_class("urgent", 1000), *nodes())
            plane.start_scheduler(*endpoints.flags)
            await endpoints.wait_for("/readyz")
            for wave in waves():
                await admin.create(*wave)
                await eventually(quiet)
            await browser.look(1360, 1090)
            await browser.open(f"{endpoints.url}/debug/page")
            await browser.wait_for("#sign-in")
            await browser.type("#token", plane.token + ENTER)
            await browser.wait_for("#decisions .summary")
            await browser.click(".cells i:nth-child(12)")
            await browser.click("#pending a.end")
            await browser.wait_for(".fixes")
            await browser.run("scrollTo(0, 0)")
            picture = Image.open(io.BytesIO(await browser.screenshot())).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)  # A third of the size.


if __name__ == "__main__":
    asyncio.run(main())
