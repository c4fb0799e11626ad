"""The CPU time of deciding pods with claims on a large cluster: `python -m tests.benchmarks.devices`."""

import gc
import random
import statistics
import time

import uvloop

from kubesched.engine._decision import decide
from tests.support.builders import node, pod
from tests.support.devices import (
    DRIVER,
    OWN,
    claim,
    consumer,
    device,
    device_class,
    request,
    resource_slice,
    same,
)
from tests.support.rig import watching

LARGE = f'{OWN}.model == "a100" && device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("40Gi"))'
CLAIMS = {
    "fits": claim("fits", request("r", LARGE, count=2), constraints=[same("numa")]),
    "too-many": claim("too-many", request("r", LARGE, count=9)),
    "every-device": claim("every-device", request("r", f'cel.bind(it, {OWN}, it.model == "none")')),
}


async def main():
    objects = [device_class(), pod("no-claim"), *CLAIMS.values(), *map(consumer, CLAIMS)]
    for name in (f"n{number}" for number in range(5000)):
        devices = [
            device(f"gpu-{n}", "80Gi", model="a100", numa=n // 4, serial=f"{name}-{n}") for n in range(8)
        ]
        objects += [node(name), resource_slice(name, devices)]
    async with watching(*objects) as rig:
        gc.freeze()
        (profile,), dice = rig.engine.profiles.values(), random.Random(0)
        for name in ("no-claim", *CLAIMS):
            pending, start, times = rig.pod(name), 0, []
            for _ in range(50):
                began = time.process_time()
                start += (await decide(profile, pending, rig.engine.cache, dice, start=start)).examined
                times.append(1000 * (time.process_time() - began))
            print(f"{name:14} first {times[0]:7.1f} ms   median {statistics.median(times):5.1f} ms")


if __name__ == "__main__":
    uvloop.run(main())
