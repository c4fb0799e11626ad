"""What it costs to decide about a device claim, when it is the first of its kind and afterwards."""

import gc
import random
import statistics

from kubesched import Pod
from kubesched.decision._decide import decide
from tests.benchmarks.cluster import node_name, replica
from tests.benchmarks.cost import stage_for
from tests.benchmarks.devices import GPUS, gpus_of, selector
from tests.benchmarks.report import heading, ms, row
from tests.support.devices import OWN, claim, consumer, device_class, request, same

_A100 = selector("a100")
_OPAQUE = f'cel.bind(it, {OWN}, it.model == "none")'  # Its text does not tell which attributes it reads.
_CLAIMS = {
    "No claim": None,
    "Two devices on one NUMA node": claim("a", request("r", _A100, count=2), constraints=[same("numa")]),
    "Fits nowhere": claim("b", request("r", _A100, count=GPUS + 1)),
    "Fits nowhere, with a selector that must be evaluated on each device": claim("c", request("r", _OPAQUE)),
}


async def claims(options):
    """CPU to decide pods with device claims, cold and warm"""
    async with stage_for(options) as stage:
        slices = (gpus_of(node_name(number), "a100") for number in range(options.nodes))
        stage.cluster.add([device_class(), *slices, *filter(None, _CLAIMS.values())])
        await stage.settled()
        gc.freeze()
        heading(
            f"With {GPUS} devices on each of {options.nodes:,} nodes:",
            "Pod",
            "First of its kind",
            "Later ones",
        )
        for label, wanted in _CLAIMS.items():
            pod = Pod.from_manifest(
                consumer(wanted["metadata"]["name"]) if wanted else replica("plain", "web")
            )
            times = [seconds async for seconds in _decisions(stage, pod, options.pods)]
            row(label, ms(times[0]), ms(statistics.median(times)))


async def _decisions(stage, pod, count):
    (profile,), rng, start = stage.engine.profiles.values(), random.Random(0), 0
    for _ in range(count):
        began = stage.clock()
        start += (await decide(profile, pod, stage.engine.cache, rng, start=start)).examined
        yield stage.clock() - began
