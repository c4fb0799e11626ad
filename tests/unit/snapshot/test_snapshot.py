import asyncio
import copy
import json
import threading
import time
from types import MappingProxyType

import msgspec
import pytest

from kubesched import InputError, Node, Plugin, Pod, Snapshot
from kubesched.simulation.scenarios._clock import VirtualLoop
from kubesched.snapshot._threads import in_own_loop
from kubesched.testing import node, pod
from tests.support.examples import EXAMPLES, ROOT, blocks
from tests.support.in_process import run_command

SHOP = [EXAMPLES / "simulate/cluster.yaml", EXAMPLES / "simulate/shop.yaml"]


def test_the_example_prints_what_the_page_says(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(blocks("embedding.md")[-1], {})
    assert capsys.readouterr().out == blocks("embedding.md", "text")[0]


def test_the_answers_are_the_commands_json():
    snapshot = asyncio.run(Snapshot.load(*SHOP))
    report = msgspec.json.encode(asyncio.run(snapshot.simulate(seed=3)))
    printed = json.loads(run_command("simulate", "-f", *SHOP, "--seed=3", "-o=json")[1])
    assert printed == {**json.loads(report), "emulatedVersion": snapshot.emulated_version}
    name = printed["pods"][0]["pod"]
    answer = msgspec.json.encode(asyncio.run(snapshot.explain(name)))
    assert json.loads(run_command("explain", name, "-f", *SHOP, "-o=json")[1])["pods"] == [json.loads(answer)]


async def test_no_call_affects_another_or_the_callers_manifests():
    late = pod("late", cpu="3", annotations={"kubesched/arrives-after": "1h"})
    objects = [node("a"), node("b"), pod("there", cpu="3", on="a"), late]
    before = copy.deepcopy(objects)
    snapshot = await Snapshot.load(*objects)
    first = await snapshot.simulate(seed=0)
    drained, crowded, again = await asyncio.gather(
        snapshot.simulate(remove_nodes="b"),
        snapshot.simulate(pod("more", cpu="3")),
        snapshot.simulate(seed=0),
    )
    assert (first.fits, drained.fits, crowded.fits) == (True, False, False)
    assert again == first
    assert objects == before


async def test_a_manifest_replaces_the_loaded_one_for_one_call():
    snapshot = await Snapshot.load(node("a"), pod("web", cpu="9", namespace="shop"))
    assert (await snapshot.explain(MappingProxyType(pod("web", namespace="shop")))).node == "a"
    assert (await snapshot.explain("shop/web")).node is None


async def test_the_callers_loop_runs_during_a_call_and_can_cancel_it():
    entered, released, stopped = threading.Event(), threading.Event(), []

    class Blocking(Plugin):
        async def pre_filter(self, state, pod, nodes):
            entered.set()
            assert released.wait(30)
            await asyncio.sleep(20)

        async def stop(self):
            stopped.append(True)

    snapshot = await Snapshot.load(node("a"), pod("web"), plugins=[Blocking])
    call = asyncio.create_task(snapshot.simulate())
    assert await asyncio.to_thread(entered.wait, 30)
    call.cancel()
    released.set()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert stopped == [True]


async def test_virtual_time_waits_for_a_plugins_threads_but_not_for_the_callers():
    async def work():
        loop = asyncio.get_running_loop()
        alone = not loop._clock._has_outside()
        job = asyncio.ensure_future(asyncio.to_thread(time.sleep, 0.05))
        await loop.fast_forward(3600, job.done, lambda: True)
        return alone, loop.time() < 3600

    assert await in_own_loop(work, VirtualLoop) == (True, True)


@pytest.mark.parametrize(
    ("objects", "settings", "error"),
    [
        ([], {}, "give files or manifests, or live=True"),
        ([[node("a")]], {}, r"not list; unpack it with \*"),
        (["missing.yaml"], {}, "missing.yaml"),
        ([{**node("a"), "spec": object()}], {}, "cannot hold a"),
        ([node("a")], {"preset": "bath"}, "unknown preset"),
        ([node("a")], {"plugins": [type("Own", (Plugin,), {})()]}, "give its class"),
    ],
)
async def test_bad_input_is_refused_on_loading(objects, settings, error):
    with pytest.raises(InputError, match=error):
        await Snapshot.load(*objects, **settings)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"drain": ["b"]}, "no node has the name"),
        ({"add_nodes": {"a": -1}}, "not a count"),
        ({"allow": ["quoter"]}, "did you mean quota"),
        ({"max_copies": 0}, "from 1 up"),
    ],
)
async def test_a_bad_question_leaves_the_snapshot_usable(settings, error):
    snapshot = await Snapshot.load(node("a"), pod("web"))
    with pytest.raises(InputError, match=error):
        await snapshot.simulate(**settings)
    assert (await snapshot.simulate()).fits


async def test_objects_serve_as_manifests():
    snapshot = await Snapshot.load(Node.from_manifest(node("n")))
    assert (await snapshot.explain(Pod.from_manifest(pod("p")))).node == "n"


async def test_an_operators_manifest_is_explained():
    template = {"spec": pod("p")["spec"]}
    spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": 1, "template": template}}}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "train"}, "spec": spec}
    answer = await (await Snapshot.load(node("n"))).explain(job)
    assert (answer.workload, answer.node) == ("PyTorchJob default/train", "n")


async def test_what_is_no_pod_is_not_explained():
    snapshot, endless = await Snapshot.load(node("n"), pod("p")), pod("q")
    endless["status"] = endless
    for given, error in ((None, "name a pod"), (node("m"), "pod of Node m"), (endless, "holds itself")):
        with pytest.raises(InputError, match=error):
            await snapshot.explain(given)
