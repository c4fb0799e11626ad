"""Causes and fixes have codes, which programs rely on."""

import ast
import re

from kubesched import Objection, Plugin, Remedy, Status
from kubesched.testing import explain, node, pod
from tests.support.examples import ROOT

SOURCES = [*(ROOT / "plugins").rglob("*.py"), *(ROOT / "scheduler/kubesched/explanation").glob("*.py")]


def test_every_built_in_cause_and_fix_has_a_documented_code():
    used = set()
    for path in SOURCES:
        for each in ast.walk(ast.parse(path.read_text())):
            value = None
            if isinstance(each, ast.Call) and getattr(each.func, "id", "") in ("Objection", "Remedy"):
                value = next((it.value for it in each.keywords if it.arg == "code"), None)
                assert value, f"{path}:{each.lineno}"
            elif isinstance(each, ast.Assign) and getattr(each.targets[0], "id", "") == "code":
                value = each.value
            used |= set(constants(value))
    tables = (
        (ROOT / "docs/reference/output.md").read_text().partition("### Codes")[2].partition("[A plugin]")[0]
    )
    assert used == set(re.findall(r"`(.*?)`", tables))


def constants(value):
    if isinstance(value, ast.IfExp):
        return [*constants(value.body), *constants(value.orelse)]
    return [value.value] if isinstance(value, ast.Constant) else []


def test_codes_reach_the_explanation():
    tainted = node("b", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    answer = explain(node("a", unschedulable=True), tainted, node("c", "1"), pod("p", "2"))
    assert {each.nodes[0]: each.code for each in answer.causes} == {
        "a": "cordoned", "b": "taint", "c": "insufficient-resource",
    }  # fmt: skip
    assert {each.node: each.codes for each in answer.fixes} == {
        "a": ["uncordon"], "b": ["tolerate-taint"], "c": ["lower-request"],
    }  # fmt: skip


def test_a_plugin_gives_its_own_or_gets_other():
    class Silent(Plugin):
        def filter(self, state, pod, node):
            return None if pod.labels else Status.unresolvable("no labels")

    class Coded(Silent):
        def explain(self, state, pod, nodes):
            remedy = Remedy("label it", {"metadata": {"labels": {"a": "b"}}}, code="label-pod")
            yield Objection("has no labels", [remedy], code="unlabelled")

    assert explain(node("a"), pod("p"), plugins=[Silent]).causes[0].code == "other"
    answer = explain(node("a"), pod("p"), plugins=[Coded])
    assert (answer.causes[0].code, answer.fixes[0].codes) == ("unlabelled", ["label-pod"])
