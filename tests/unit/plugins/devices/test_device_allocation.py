"""DynamicResources: which devices a claim gets, and what is written."""

import pytest

from tests.support.builders import node
from tests.support.device_cases import CASES, MIXED, PROBE, SELECTORS, n1
from tests.support.devices import (
    DRIVER,
    FINALIZER,
    OWN,
    allocated,
    claim,
    consumer,
    device,
    device_class,
    held,
    labelled,
    only,
    opaque,
    request,
    resource_slice,
    without_empty,
)
from tests.support.rig import explained, scheduling

pytestmark = pytest.mark.looptime


async def answer(*objects):
    return await explained(node("n1"), device_class(), *objects, consumer("p", "c"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
async def test_rule(case):
    async with scheduling(*case.objects, case.pod) as rig:
        pod, claims = rig.get(case.pod), [rig.get(claim(name)) for name in case.claims]
        assert case.agrees(pod, claims), case.summary(pod, claims)


@pytest.mark.parametrize(("expression", "selects"), SELECTORS.items())
async def test_selector(expression, selects):
    result = await answer(n1(PROBE), claim("c", request("r", expression)))
    assert (result.node == "n1") is bool(selects), result.message
    assert ("CEL runtime error" in result.message) is (selects is None), result.message


async def test_written_claim():
    tuned = device_class("tuned", config=[opaque("of the class")])
    wanted = claim("c", request("a", of="tuned"), request("b", adminAccess=True), config=[opaque("own", "b")])
    async with scheduling(node("n1"), device_class(), tuned, MIXED, wanted, consumer("p", "c")) as rig:
        written, pool = without_empty(rig.get(wanted)), {"driver": DRIVER, "pool": "n1"}
        assert written["metadata"]["finalizers"] == [FINALIZER]
        assert written["status"] == {
            "reservedFor": [{"resource": "pods", "name": "p", "uid": rig.pod("p").uid}],
            "allocation": {
                "nodeSelector": only("n1"),
                "devices": {
                    "results": [
                        {"request": "a", **pool, "device": "gpu-0"},
                        {"request": "b", **pool, "device": "gpu-1", "adminAccess": True},
                    ],
                    "config": [
                        {"source": "FromClass", **opaque("of the class", "a")},
                        {"source": "FromClaim", **opaque("own", "b")},
                    ],
                },
            },
        }


@pytest.mark.parametrize(
    ("reach", "selector"),
    [
        ([{"allNodes": True}], None),
        ([{"allNodes": True}, {"nodeSelector": labelled(rack="a")}], labelled(rack="a")),
        ([{"nodeSelector": labelled(rack="a")}, {"nodeSelector": labelled(rack="a", row="1")}],
         labelled(rack="a", row="1")),
        ([{"nodeSelector": labelled(rack="a")}, {"nodeName": "n1"}], only("n1")),
    ],
)  # fmt: skip
async def test_allocation_reaches_the_nodes_that_all_its_devices_do(reach, selector):
    slices = [resource_slice(f"s{index}", [device("d")], **where) for index, where in enumerate(reach)]
    wanted, host = claim("c", request(count="All")), node("n1", labels={"rack": "a", "row": "1"})
    async with scheduling(host, device_class(), *slices, wanted, consumer("p", "c")) as rig:
        assert without_empty(rig.get(wanted))["status"]["allocation"].get("nodeSelector") == selector


async def test_own_devices_go_before_shared_ones():
    shared = resource_slice("a-shared", [device("far")], allNodes=True)
    async with scheduling(node("n1"), device_class(), shared, MIXED, claim("c"), consumer("p", "c")) as rig:
        assert rig.get(claim("c"))["status"]["allocation"]["devices"]["results"][0]["pool"] == "n1"


async def test_cel_error_names_the_claim_the_expression_and_the_device():
    expression = f'{OWN}.colour == "red"'
    own = await answer(MIXED, claim("c", request("r", "true", expression)))
    assert own.message.endswith(
        "claim default/c: selector #1: CEL runtime error: no such key: colour"
        f" (on device {DRIVER}/n1/gpu-0, in the expression: {expression})"
    )
    of_class = await answer(MIXED, device_class("bad", expression), claim("c", request(of="bad")))
    assert of_class.message.endswith(
        "class bad: selector #0: CEL runtime error: no such key: colour"
        f" (for claim default/c, on device {DRIVER}/n1/gpu-0, in the expression: {expression})"
    )


@pytest.mark.parametrize(
    ("expression", "on", "error"),
    [
        ("1 +", PROBE, "CEL compile error: ERROR: <input>:1:4: Syntax error"),
        ("device.driver.shout()", PROBE, "No matching overloads found : (string).shout()"),
        ("lists.range(999).all(a, lists.range(999).all(b, true))", PROBE, "Iteration budget exceeded"),
        ("device.driver.find('(') == ''", PROBE, "CEL runtime error"),
        (f"has({OWN}.v)", device("d", v={"version": "one"}), "'one' is not a semantic version"),
        (f"has({OWN}.v)", device("d", v={"ints": [1]}), "/v: unsupported attribute value"),
        (f"has(device.capacity['{DRIVER}'].memory)", device("d", "lots"), "'lots' is not a quantity"),
    ],
)
async def test_what_cannot_be_evaluated_is_an_error(expression, on, error):
    result = await answer(n1(on), claim("c", request("r", expression)))
    assert result.node is None
    assert "claim default/c: selector #0: " in result.message
    assert error in result.message


async def test_a_malformed_device_does_not_spoil_the_others():
    devices = n1(device("bad", model="x", v={"version": "one"}), device("good", model="x"))
    result = await answer(
        devices, allocated("x", "n1", "bad"), claim("c", request("r", f'{OWN}.model == "x"'))
    )
    assert result.node == "n1"


async def test_patterns_run_in_linear_time():
    expression = f"{OWN}.model.find('(a+)+b') == ''"
    result = await answer(n1(device("d", model="a" * 64)), claim("c", request("r", expression)))
    assert result.node == "n1"


@pytest.mark.parametrize(
    ("wanted", "error"),
    [
        ({"name": "r"}, "resource claim default/c, request r: unknown request type"),
        (request(allocationMode="Some"), "claim default/c, request r: unsupported count mode Some"),
        (request(selectors=[{"future": {}}]), "claim default/c, request r: CEL expression empty"),
    ],
)
async def test_requests_of_a_later_api_are_refused(wanted, error):
    assert error in (await answer(MIXED, claim("c", wanted))).message


@pytest.mark.parametrize(("count", "given"), [(2, "r=n1/gpu-0 r=n1/gpu-1"), (3, "")])
async def test_distinct_attribute_is_honoured_though_its_gate_is_off(count, given):
    wanted = claim("c", request(count=count), constraints=[{"distinctAttribute": f"{DRIVER}/numa"}])
    async with scheduling(node("n1"), device_class(), MIXED, wanted, consumer("p", "c")) as rig:
        assert held(rig.get(wanted)) == given


async def test_constraints_of_a_later_api_are_refused():
    result = await answer(MIXED, claim("c", constraints=[{"future": "x"}]))
    assert "claim default/c, constraint #0: empty constraint" in result.message


@pytest.mark.parametrize(
    "expression",
    [
        f'{OWN}.model == "b"',
        f'{OWN}["model"] == "b"',
        f'cel.bind(it, {OWN}, it.model == "b")',
        f'{OWN}.exists(name, {OWN}[name] == "b")',
        f'{OWN}.model == "b" && device.driver != "{OWN[:6]}"',
        f'device.capacity["{DRIVER}"].memory == quantity("2")',
        f"{OWN}.size() == 2",
    ],
)
async def test_devices_share_an_answer_only_if_the_expression_cannot_tell_them_apart(expression):
    devices = n1(device("a", "1", model="a"), device("b", "2", model="b", more=1))
    wanted = claim("c", request("r", expression, count="All"))
    async with scheduling(node("n1"), device_class(), devices, wanted, consumer("p", "c")) as rig:
        results = rig.get(wanted)["status"]["allocation"]["devices"]["results"]
        assert [each["device"] for each in results] == ["b"]
