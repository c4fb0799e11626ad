"""What helps a plugin's author: typed hooks, advice about missing fields, and small conveniences."""

import ast
import inspect
import subprocess
import sys
from typing import ClassVar

import pytest

from kubesched import Node, Plugin, Pod, Status
from kubesched.framework._hooks import Hooks
from kubesched.objects import Object
from kubesched.runtime._plugin_checks import _METHODS
from kubesched.testing import Harness, explain, node, pod, schedule
from tests.support.builders import manifest
from tests.support.examples import EXAMPLES

TYPED = """\
import numpy as np
from kubesched import CycleState, IntArray, Node, NodeInfo, Nodes, Plugin, Pod, Status

class Right(Plugin):
    def pre_filter(self, _: CycleState, p: Pod, nodes: Nodes) -> set[str]:
        return {each.node_name for each in nodes.residents(below_priority=0)}
    async def filter(self, state: CycleState, pod: Pod, info: NodeInfo) -> None:
        print(info.annotations["a"], [each.spec for each in await self.handle.api.list(Node)])
    def score(self, state: CycleState, pod: Pod, node: NodeInfo, bonus: int = 0) -> np.int32: raise OSError
    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> list[int]: return []
    async def start(self) -> None: ...
    def stop(self) -> None: ...

class Wrong(Plugin):
    def filter(self, pod: Pod, node: NodeInfo) -> None: ...  # wrong
    def pre_filter(self, pod: Pod, state: CycleState, nodes: Nodes) -> None: ...  # wrong
    def reserve(self, state: CycleState, pod: Pod, node: Node) -> None: ...  # wrong
    def permit(self, state: CycleState, pod: Pod, node: str) -> bool: return True  # wrong
    async def score(self, state: CycleState, pod: Pod, node: NodeInfo) -> float: return 0.5  # wrong
    async def queue_of(self, pod: Pod) -> str: return ""  # wrong
    def while_leading(self) -> Status: return Status.skip()  # wrong
"""


def test_every_hook_has_a_declared_signature_and_none_is_inherited():
    declared = {
        each.name: tuple(argument.arg for argument in each.args.posonlyargs[1:])
        for each in ast.walk(ast.parse(inspect.getsource(Hooks)))
        if isinstance(each, ast.FunctionDef)
    }
    assert {**declared, "setup": (), "wake_on": ()} == _METHODS
    assert [name for name in declared if hasattr(Plugin, name)] == []


@pytest.mark.extended
def test_mypy_finds_each_wrong_hook_and_nothing_else(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    examples = [each for each in EXAMPLES.glob("plugins/*.py") if each.name != "rules.py"]
    command = [sys.executable, "-m", "mypy", "--strict", "typed.py", *examples]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {f"typed.py:{n}" for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert {line.partition(": error")[0] for line in output.splitlines() if ": error" in line} == wrong, (
        output
    )


@pytest.mark.parametrize(
    ("read", "ending"),
    [
        (lambda pod, node: pod.spec.service_account_name, "the whole object's manifest() has the rest"),
        (lambda pod, node: pod.data, "and its manifest() has the rest"),
        (lambda pod, node: pod.spec.nodeSelector, "'nodeSelector'; it is spelt node_selector"),
        (lambda pod, node: node.spec, ".node.manifest() has all of its fields"),
        (lambda pod, node: pod.name.nothing, "'str' object has no attribute 'nothing'"),
    ],
)
def test_a_missing_attribute_says_where_to_look(read, ending):
    class Curious(Plugin):
        def filter(self, state, pod, node):
            read(pod, node)

    with pytest.raises(AssertionError) as caught:
        schedule(node("a"), pod("web"), plugins=[Curious])
    assert str(caught.value).rstrip().endswith(ending)


def test_an_observer_and_an_index_get_the_advice_too(caplog):
    class Curious(Plugin):
        watches = (Pod,)

        def pre_filter(self, state, pod, nodes):
            self.handle.observe(Pod, lambda old, new: new.first, stored=True)
            self.handle.store(Pod).lookup(lambda each: each.second, "")

    schedule(node("a"), pod("web"), plugins=[Curious])
    for name in ("first", "second"):
        assert f"'{name}'; only the fields that scheduling reads" in caplog.text


def test_annotations_of_real_and_what_if_nodes_and_iterating_residents():
    seen = []

    class OneEach(Plugin):
        def filter(self, state, pod, node):
            seen.append([each.name for each in self.handle.nodes.residents(below_priority=9)])
            return Status.unschedulable("full") if len(node.pods) >= int(node.annotations["limit"]) else None

    limited = node("a")
    limited["metadata"]["annotations"] = {"limit": "2"}
    pods = pod("low", on="a", priority=1), pod("high", on="a", priority=2), pod("urgent", priority=9)
    assert explain(limited, *pods, plugins=[OneEach]).victims == ["default/low"]
    assert seen[0] == ["high", "low"]


class ConfigMap(Object, frozen=True):
    api_version, kind, plural = "v1", "ConfigMap", "configmaps"


async def test_listing_in_memory():
    class Lister(Plugin):
        watches = (ConfigMap,)
        found: ClassVar = []

        async def pre_filter(self, state, pod, nodes):
            for kind, namespace, labels in (
                (ConfigMap, "", None),
                (ConfigMap, "x", None),
                (ConfigMap, "", {"team": "a"}),
                (Node, "x", None),
            ):
                listed = await self.handle.api.list(kind, namespace, labels=labels)
                self.found.append([each.key for each in listed])

    maps = [manifest("v1", "ConfigMap", "m", ns, metadata={"labels": {"team": t}}) for ns, t in ("xb", "ya")]
    async with Harness(node("n"), *maps, pod("web"), plugins=[Lister]):
        assert Lister.found == [["x/m", "y/m"], ["x/m"], ["y/m"], ["n"]]
    Lister.watches = ()
    with pytest.raises(AssertionError, match="configmaps are not simulated: add ConfigMap to"):
        async with Harness(node("n"), *maps, pod("web"), plugins=[Lister]):
            pass
