"""The cases of the unit tests, put to kube-scheduler itself."""

import asyncio
from contextlib import suppress
from itertools import groupby

import pytest

from kubesched_plugins._dynamic_resources.cel.interpreter import Interpreter
from tests.support.admin import Admin, RequestError, eventually
from tests.support.builders import manifest, node, pod
from tests.support.controlplane import ControlPlane
from tests.support.device_cases import CASES, PROBE, SELECTORS, n1
from tests.support.device_selectors import TABLE, Row
from tests.support.devices import API, claim, consumer, device_class, request, without_empty
from tests.support.rig import scheduling

pytestmark = pytest.mark.extended

# On in the API server alone, so that it keeps the fields that the scheduler has to cope with.
GATES = ("DRAPartitionableDevices", "DRADeviceTaints", "DRAConsumableCapacity", "DRADeviceBindingConditions")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(flags=[f"--feature-gates={','.join(f'{gate}=true' for gate in GATES)}"]) as plane:
        plane.start_scheduler(command=[plane.bin / "kube-scheduler"])
        yield plane


@pytest.fixture
async def admin(plane):
    async with Admin(plane) as admin:
        allowed = {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
        await admin.patch(manifest("v1", "Namespace", "default"), allowed)
        yield admin
        await admin.clean()
        for left in await admin.list(API, "ResourceClaim"):  # With opaque parameters, no patch is accepted.
            with suppress(RequestError):
                left["metadata"]["finalizers"] = []
                await admin.request("PUT", await admin.path(left), left)


async def staged(admin, *objects):
    """Create them, and give kube-scheduler's other watches as long as a pod's takes, and more."""
    await admin.create(*objects, pod("marker", None))
    await admin.bound(pod("marker"))
    await asyncio.sleep(0.2)


async def judged(admin, wanted):
    async def outcome():
        seen = await admin.get(wanted)
        conditions = seen["status"].get("conditions")
        return conditions and "deallocation" not in conditions[0].get("message", "") and seen

    return await eventually(outcome)


def written(claim):
    status = without_empty(claim.get("status", {}))
    consumers = [each["name"] for each in status.get("reservedFor", ())]
    allocation = {"devices": {}, **status["allocation"]} if "allocation" in status else None
    if config := allocation and allocation["devices"].get("config"):
        # kube-scheduler repeats a claim's entry for each request that it names.
        allocation["devices"]["config"] = [each for each, _ in groupby(config)]
    return claim["metadata"].get("finalizers"), allocation, consumers


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
async def test_rule(admin, case):
    await staged(admin, *case.objects)
    await admin.create(case.pod)
    seen = await judged(admin, case.pod)
    claims = [await admin.get(claim(name)) for name in case.claims]
    assert case.agrees(seen, claims), case.summary(seen, claims)

    async with scheduling(*case.objects, case.pod) as rig:
        await eventually(lambda: case.agrees(rig.get(case.pod), map(rig.get, claims)))
        assert [written(rig.get(each)) for each in claims] == list(map(written, claims))


async def test_selectors(admin):
    rows = [*(Row(expression, result, refused=False) for expression, result in SELECTORS.items()), *TABLE]
    names = [f"selector-{number}" for number in range(len(rows))]
    claims = [
        claim(name, request("r", row.expression, adminAccess=True))
        for name, row in zip(names, rows, strict=True)
    ]
    host = node("n1", "64", allocatable={"pods": str(len(rows) + 1)})
    await staged(admin, host, device_class(), n1(PROBE), *claims)
    await admin.create(*map(consumer, names))
    interpreter, differences = Interpreter(), {}
    for name, row in zip(names, rows, strict=True):
        condition = (await judged(admin, consumer(name)))["status"]["conditions"][0]
        theirs = {None: True, "Unschedulable": False, "SchedulerError": None}[condition.get("reason")]
        assert theirs is not False or "cannot allocate all claims" in condition["message"]
        ours = row.ours(interpreter)
        if (theirs, ours) != (row.reference, "refused" if row.refused else theirs):
            differences[row.expression] = theirs, ours
    assert not differences
