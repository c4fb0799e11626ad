"""DynamicResources: a taint, counter or capacity in the way is named, and its going wakes the pod."""

import random
from itertools import combinations, product

import pytest

from kubesched import ApiError
from kubesched_plugins._dynamic_resources.allocation.problem import Need, Option, Problem
from kubesched_plugins._dynamic_resources.allocation.search import solve
from kubesched_plugins._dynamic_resources.devices.node_devices import Usage
from kubesched_plugins._dynamic_resources.objects import DeviceTaintRule
from kubesched_plugins._dynamic_resources.work import members
from tests.support.builders import node, pod
from tests.support.device_cases import n1, part
from tests.support.devices import (
    allocated,
    allocated_share,
    claim,
    consumer,
    counter_set,
    device,
    device_class,
    labelled,
    partition,
    request,
    resource_slice,
    share,
    shareable,
    taint_rule,
    tainted,
)
from tests.support.rig import explained, scheduling, watching
from tests.support.sharing_cases import HALF, HALF_USED, PARTS, SHARED, SPLIT, STEPPED, TWO, WHOLE, per_device

pytestmark = pytest.mark.looptime

LATEST, HOST = {"version": (1, 37)}, (node("n1"), device_class())
HOLDS_HALF, RULE = allocated("x", "n1", "half-0"), taint_rule({})
SETS = part("sets", slices=2, sharedCounters=[counter_set(memory="8Gi")])
POOL_RULE = taint_rule({"driver": "gpu.example.com", "pool": "n1"})

# fmt: off
CAUSES = {
    "0 of 1 free; the taint ill=very:NoExecute is not tolerated":
        [n1(tainted("gpu-0", "NoExecute", value="very")), claim("p")],
    "0 of 2 free; the taint ill:NoSchedule is not tolerated": [TWO, RULE, claim("p")],
    "counter memory of gpu-0 has 4Gi of 8Gi left, and 8Gi is needed": [SPLIT, HOLDS_HALF,
              claim("p", request("r", WHOLE))],
    "capacity memory of gpu-0 has 4Gi of 8Gi left, and 5Gi is needed; held by claim default/x":
        [SHARED, HALF_USED, claim("p", share("5Gi"))],
    "on gpu-0, capacity memory is 8Gi, and 9Gi is needed": [SHARED, claim("p", share("9Gi"))],
    "on gpu-0, capacity memory allows at most 6Gi for a request, not 8Gi": [STEPPED,
              claim("p", share("7Gi"))],
    "on gpu-0, there is no capacity memory": [TWO, claim("p", share("1Gi"))],
    "not for all at once: after the first, counter memory of gpu-0 has 0 of 8Gi left, and 4Gi is needed":
        [SPLIT, claim("p", request("a", WHOLE), request("b", HALF))],
    "n1 is invalid: counter set gpu-0 not found": [n1(*PARTS), claim("p")],
    "n1 is incomplete": [n1(device("a"), slices=2), claim("p")],
}
# What is there, and a change that helps: an object to put, or a list of one to remove.
CURES = {
    "taint removed": ([n1(tainted("gpu-0")), claim("p")], n1(device("gpu-0"))),
    "rule deleted": ([TWO, RULE, claim("p")], [RULE]),
    "a pool's rule deleted": ([TWO, POOL_RULE, claim("p")], [POOL_RULE]),
    "rule narrowed": ([TWO, RULE, claim("p")], taint_rule({"device": "gpu-0"})),
    "another partition released": ([SPLIT, HOLDS_HALF, claim("p", request("r", WHOLE))], [HOLDS_HALF]),
    "counters published": ([part("parts", *PARTS, slices=2), claim("p")], SETS),
    "another node's slice completes the pool":
        ([n1(device("a"), slices=2), claim("p")], part("far", slices=2, nodeName="n2")),
    "share released": ([SHARED, HALF_USED, allocated_share("y", "n1", "gpu-0", "1Gi"),
              claim("p", share("5Gi"))], [HALF_USED]),
    "node labelled for a device":
        ([per_device(device("a", fields={"nodeSelector": labelled(rack="a")}),
              device("b", fields={"allNodes": True})),
          claim("p", request(count=2))], node("n1", labels={"rack": "a"})),
}
# fmt: on


@pytest.mark.parametrize("text", CAUSES)
async def test_explain_names_it(text):
    causes = (await explained(*HOST, *CAUSES[text], consumer("p"), **LATEST)).causes
    assert any(text in each.text for each in causes), causes


@pytest.mark.parametrize("name", CURES)
async def test_helpful_change(name):
    objects, change = CURES[name]
    async with scheduling(*HOST, *objects, consumer("p"), **LATEST) as rig:
        assert "cannot allocate all claims" in rig.message("p")
        await (rig.remove(*change) if isinstance(change, list) else rig.put(change))
        assert rig.node_of("p") == "n1"


async def test_a_new_rule_a_rule_s_status_or_a_new_share_wakes_nobody():
    async with scheduling(*HOST, SHARED, HALF_USED, claim("p", share("5Gi")), consumer("p"), **LATEST) as rig:
        await rig.put(RULE, allocated_share("y", "n1", "gpu-0", "1Gi"))
        await rig.patch(RULE, {"status": {"conditions": []}})
        assert rig.attempts("p") == 1


async def test_while_rules_are_forbidden_only_pods_that_need_a_device_wait():
    async with scheduling(*HOST, TWO, claim("p"), allocated("had", "n1", "gpu-0"), **LATEST) as rig:
        rig.cluster.forbidden[DeviceTaintRule] = ApiError(
            403, 'User "u" cannot list resource "devicetaintrules"'
        )
        await rig.engine.watches.catch_up()
        await rig.put(pod("plain"), consumer("had"), consumer("p"))
        assert [*map(rig.node_of, ("plain", "had", "p"))] == ["n1", "n1", None]
        assert "devicetaintrules" in rig.message("p")
        rig.cluster.forbidden.clear()
        await rig.engine.watches.catch_up()
        await rig.settle()
        assert rig.node_of("p") == "n1"


@pytest.mark.parametrize("seed", [0])
async def test_answers_after_any_changes_are_those_of_a_fresh_scheduler(seed):
    rng, seen, present = random.Random(seed), set(), {}
    wanted = [claim("a", share("5Gi")), claim("b", request("r", f"has({HALF.split()[0]}) && {WHOLE}"))]
    fixed = [node("n1"), node("n2"), device_class(), *wanted, consumer("a"), consumer("b")]

    def anything():
        host, size = rng.choice(["n1", "n2"]), rng.choice(["4Gi", "8Gi", "12Gi"])
        return rng.choice(
            [
                resource_slice(host, [shareable(memory=size)]),
                allocated_share(f"share-{rng.randrange(2)}", host, "gpu-0", "2Gi"),
                resource_slice(
                    "sets", [], pool="net", slices=3, nodeName=host, sharedCounters=[counter_set(memory=size)]
                ),
                resource_slice(
                    "wholes", [partition("whole", memory="4Gi")], pool="net", slices=3, nodeName=host
                ),
                resource_slice("halves", PARTS[1:], pool="net", slices=3, nodeName=host),
                allocated("half", "net", "half-0"),
                taint_rule({"pool": rng.choice([host, "net"])}),
            ]
        )

    async def verdicts(rig):
        return repr(
            [{name: it.reasons for name, it in (await rig.judge(each)).nodes.items()} for each in "ab"]
        )

    async with watching(*fixed, **LATEST) as rig:
        for _ in range(30):
            for manifest in (anything(), anything()):
                key = manifest["kind"], manifest["metadata"]["name"]
                if key in present and rng.random() < (0.2 if key[0] == "ResourceSlice" else 0.7):
                    await rig.remove(present.pop(key))
                else:
                    present[key] = manifest
                    await rig.put(manifest)
            seen.add(answer := await verdicts(rig))
            async with watching(*fixed, *present.values(), **LATEST) as fresh:
                assert answer == await verdicts(fresh)
    assert len(seen) > 3


def test_with_limits_the_search_finds_the_first_solution_that_brute_force_does():
    """Limits 0 to 4 are the five devices' capacities, and 5 and 6 are counters."""
    rng, solved = random.Random(2), 0

    def by_brute_force(problem, left):
        options = [need.options[0] for need in problem.needs]
        for choice in product(
            *(combinations(members(it.matching & ~it.tainted), it.exactly) for it in options)
        ):
            picks = [(need, 0, device) for need, devices in enumerate(choice) for device in devices]
            whole = [device for _, _, device in picks if not problem.shareable >> device & 1]
            costs = [each for need, _, device in picks for each in options[need].charges[device]]
            costs += [each for device in {pick[2] for pick in picks} for each in problem.draws[device]]
            used = [sum(amount for limit, amount in costs if limit == number) for number in range(7)]
            if len(set(whole)) == len(whole) and all(a <= b for a, b in zip(used, left, strict=True)):
                return tuple(picks)
        return None

    for _ in range(1000):
        shared, needs = rng.choice([31, rng.randrange(32)]), []
        for number in sorted(rng.choices([0, 1, 2], k=rng.randint(2, 4))):
            size, sets = rng.randint(1, 3), (rng.choice([31, rng.randrange(32)]), 0, rng.choice([0, 0, 2]), 0)
            charges = tuple(((device, size),) if shared >> device & 1 else () for device in range(5))
            needs.append(Need(number, (Option(rng.randint(1, 2), False, (), *sets, charges),)))
        draws = tuple(rng.choice([(), (), ((5, 1),), ((5, 1), (6, 2))]) for _ in range(5))
        problem, left = (
            Problem(tuple(needs), (), 0, shared, draws, (1, 37)),
            tuple(rng.choices([1, 3, 3, 4], k=7)),
        )
        work = solve(problem, Usage(left=left))
        with pytest.raises(StopIteration) as stop:
            _exhaust(work)
        assert stop.value.value == by_brute_force(problem, left), (problem, left)
        solved += stop.value.value is not None
    assert 200 < solved < 800


def _exhaust(work):
    while True:
        next(work)
