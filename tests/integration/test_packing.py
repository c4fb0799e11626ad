"""The batch preset's packing on a real API server."""

from collections import Counter

from kubesched.config._presets import preset_profile
from tests.support.admin import Admin
from tests.support.builders import node
from tests.support.controlplane import ControlPlane, stop
from tests.support.devices import (
    claim,
    consumer,
    device_class,
    gate_flag,
    held,
    resource_slice,
    share,
    shareable,
)


async def test_halves_share_gpus_and_leave_whole_nodes_for_large_pods():
    gates = gate_flag({"DRAConsumableCapacity": True})
    cards = [shareable("gpu-0"), shareable("gpu-1")]
    with ControlPlane(flags=[gates]) as plane:
        async with Admin(plane) as admin:
            await admin.create(
                *map(node, "abc"), device_class(), *(resource_slice(it, cards) for it in "abc")
            )
            scheduler = plane.start_scheduler(gates, profiles=[preset_profile("batch", "default-scheduler")])

            async def placed(name, request):
                await admin.create(claim(name, request))
                pod = await admin.create(consumer(name))
                return await admin.bound(pod), held(await admin.get(claim(name)))

            try:
                halves = Counter([await placed(f"half-{number}", share("4Gi")) for number in range(4)])
                large = [await placed(f"large-{number}", share("8Gi", count=2)) for number in range(2)]
            finally:
                stop(scheduler)
                print(scheduler.log.read_text()[-4000:])
    assert list(halves.values()) == [2, 2]
    assert sorted({name for name, _ in halves} | {name for name, _ in large}) == ["a", "b", "c"]
