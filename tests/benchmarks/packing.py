"""What GpuPacking costs a pod."""

import functools
import gc
import inspect
import random
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from kubesched.config._presets import preset_profile
from kubesched_plugins._batch.packing import GpuPacking
from kubesched_plugins._batch.packing.workload import Workload
from tests.benchmarks.cluster import Size, node_name
from tests.benchmarks.report import heading, ms, row
from tests.benchmarks.stage import staged
from tests.support.builders import node, pod
from tests.support.devices import claim, consumer, device_class, resource_slice, share, shareable
from tests.support.gangs import GPU, gpu_node

_GPUS = 8
_ENTRIES = (
    (GpuPacking, "pre_score"),
    (GpuPacking, "score_nodes"),
    (GpuPacking, "_devices_for"),
    (Workload, "_changed"),
)


def _only_gpus(rng, name, **spec):
    return [pod(name, None, requests={GPU: str(rng.choice([1, 2, 4]))}, **spec)]


def _few_shapes(rng, name, **spec):
    requests = {GPU: str(rng.choice([1, 2, 4])), "memory": f"{rng.choice([8, 32, 64, 128])}Gi"}
    return [pod(name, str(rng.choice([4, 8, 12, 16])), requests=requests, **spec)]


def _own_shape(rng, name, **spec):
    requests = {GPU: str(rng.choice([1, 2, 4])), "memory": f"{rng.randint(8000, 128000)}Mi"}
    return [pod(name, f"{rng.randint(4000, 16000)}m", requests=requests, **spec)]


def _shares(rng, name, **spec):
    wanted = claim(name, share(f"{rng.choice([2, 3, 5, 8])}Gi"))
    return [wanted, consumer(name, cpu=str(rng.choice([2, 4, 8, 12])), **spec)]


_CASES = {
    "Only GPUs": _only_gpus,
    "48 shapes": _few_shapes,
    "Each of its own shape": _own_shape,
    "Shares of devices, in 16 shapes": _shares,
}


@contextmanager
def _timed():
    """Gives a list whose one entry is the CPU seconds spent in the plugin."""
    spent = [0.0]

    def wrapped(method):
        def plain(*arguments):
            spent[0] -= time.thread_time()
            result = method(*arguments)
            spent[0] += time.thread_time()
            return result

        async def awaited(*arguments):
            spent[0] -= time.thread_time()
            result = await method(*arguments)
            spent[0] += time.thread_time()
            return result

        return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else plain)

    with ExitStack() as stack:
        for owner, name in _ENTRIES:
            stack.enter_context(patch.object(owner, name, wrapped(getattr(owner, name))))
        yield spent


async def _measure(options, make, spent):
    rng, names = random.Random(0), [node_name(number) for number in range(options.nodes)]
    if make is _shares:
        cards = [shareable(f"gpu-{number}") for number in range(_GPUS)]
        nodes = [node(name, "96", "512Gi") for name in names]
        present = [device_class(), *(resource_slice(name, cards) for name in names)]
    else:
        nodes = [gpu_node(name, _GPUS, cpu="96", memory="512Gi") for name in names]
        present = [each for name in names for each in make(rng, f"on-{name}", on=name)]
    gates, profile = {"DRAConsumableCapacity": True}, preset_profile("batch", "default-scheduler")
    async with staged(Size(options.nodes, 0, 0), gates=gates, nodes=nodes, profile=profile) as stage:
        stage.cluster.add(present)
        await stage.settled()
        for label, count in ("first", 1), ("later", options.pods):
            made = [each for number in range(count) for each in make(rng, f"{label}-{number}")]
            stage.cluster.add(each for each in made if each["kind"] != "Pod")
            await stage.settled()
            gc.freeze()
            spent[0] = 0
            whole = await stage.drain([each for each in made if each["kind"] == "Pod"])
            yield ms(spent[0] / count)
        yield ms(whole)


async def packing(options):
    """the CPU that GpuPacking adds to a pod, under the batch preset"""
    caption = f"{options.pods:,} pods on {options.nodes:,} nodes of {_GPUS} GPUs:"
    heading(caption, "Pods", "GpuPacking, first pod", "Later ones", "The whole scheduler")
    with _timed() as spent:
        for label, make in _CASES.items():
            row(label, *[cell async for cell in _measure(options, make, spent)])
