"""DynamicResources: the search's shortcuts, its time limit, and the work that is not repeated."""

import asyncio
import random
from itertools import combinations, product

import pytest

from kubesched_plugins._dynamic_resources.allocation import allocator
from kubesched_plugins._dynamic_resources.allocation.problem import Grouping, Need, Option, Problem
from kubesched_plugins._dynamic_resources.allocation.search import solve
from kubesched_plugins._dynamic_resources.cel import interpreter
from kubesched_plugins._dynamic_resources.devices.node_devices import Usage
from kubesched_plugins._dynamic_resources.work import BoundedCache
from tests.support.builders import enabling, node
from tests.support.devices import (
    OWN,
    claim,
    consumer,
    device,
    device_class,
    gpus,
    request,
    resource_slice,
    same,
)
from tests.support.rig import explained, scheduling, watching


def finished(work):
    """The result, and the number of steps."""
    steps = 0
    try:
        while True:
            next(work)
            steps += 1
    except StopIteration as stop:
        return stop.value, steps


def members(devices):
    return [number for number in range(devices.bit_length()) if devices >> number & 1]


def by_brute_force(problem, in_use):
    def valid(choices):
        taken = [(problem.needs[need].claim, option, device)
                 for need, (number, devices) in enumerate(choices)
                 for option in [problem.needs[need].options[number]] for device in devices]  # fmt: skip
        for index, (claim_number, option, number) in enumerate(taken):
            holders = [other for other, _, each in taken[:index] if each == number]
            if claim_number in holders or (not option.admin_access and (holders or in_use >> number & 1)):
                return False
        for index, (groups, distinct) in enumerate(problem.constraints):
            bound = [number for _, option, number in taken if index in option.constraints]
            values = [group for number in bound for group in groups if group >> number & 1]
            if len(values) < len(bound) or len(set(values)) != (len(bound) if distinct else bool(bound)):
                return False
        return True

    ways = [
        [(number, devices) for number, option in enumerate(need.options)
         for devices in combinations(members(option.matching & ~problem.unusable), option.exactly)]
        for need in problem.needs
    ]  # fmt: skip
    for choices in filter(valid, product(*ways)):
        return tuple(
            (need, option, each) for need, (option, devices) in enumerate(choices) for each in devices
        )
    return None


def test_shortcuts_find_the_first_solution_that_brute_force_does():
    rng, solved = random.Random(1), 0

    def some(share):
        return sum(1 << number for number in range(6) if rng.random() < share)

    def option(claim_number):
        constraints = (claim_number,) if rng.random() < 0.5 else ()
        return Option(rng.choice([1, 1, 2]), rng.random() < 0.15, constraints, rng.choice(kinds), 0)

    for _ in range(1500):
        kinds = [some(0.6), some(0.6), 0b111111]
        claims = sorted(rng.choices([0, 1, 2], k=rng.randint(1, 4)))
        needs = tuple(Need(each, tuple(option(each) for _ in range(rng.randint(1, 2)))) for each in claims)
        splits = [(some(0.5), some(0.9)) for _ in range(3)]
        constraints = tuple(Grouping((has & one, has & ~one), rng.random() < 0.3) for one, has in splits)
        problem, in_use = Problem(needs, constraints, some(0.05)), some(0.15)
        solution, _ = finished(solve(problem, Usage(in_use)))
        assert solution == by_brute_force(problem, in_use), (problem, in_use)
        solved += solution is not None
    assert 200 < solved < 1300


def test_alike_devices_are_not_tried_in_every_order():
    sixteen = Option(16, False, (), (1 << 31) - 1, 0)
    solution, steps = finished(solve(Problem((Need(0, (sixteen,)), Need(0, (sixteen,))), (), 0), Usage()))
    assert solution is None
    assert steps < 50


def test_alike_claims_are_not_tried_in_every_order():
    needs = tuple(Need(number, (Option(1, False, (number,), 0xFF, 0),)) for number in range(9))
    unique = Grouping(tuple(1 << number for number in range(8)), False)
    solution, steps = finished(solve(Problem(needs, (unique,) * 9, 0), Usage()))
    assert solution is None
    assert steps < 2000


# Two requests want 32 of 31 devices, and a constraint makes every device differ from the others.
HARD = claim("p", request("a", count=15), request("b", count=16), request("c"), constraints=[same("id", "c")])


def host(name, count):
    return node(name), resource_slice(name, [device(f"gpu-{n}", id=n) for n in range(count)])


async def test_a_hard_search_ends_and_lets_the_event_loop_run():
    hard_nodes = [each for number in range(40) for each in host(f"hard-{number}", 31)]
    profile, turns = enabling(DynamicResources={"filterTimeout": "200ms"}), 0
    async with watching(
        *hard_nodes, *host("easy", 32), device_class(), HARD, consumer("p"), profile=profile
    ) as rig:
        explaining = asyncio.create_task(rig.explain("p"))
        while not explaining.done():
            turns += 1
            await asyncio.sleep(0)
    result = explaining.result()
    assert result.node == "easy"
    assert {tuple(each.reasons) for each in result.nodes.values() if not each.feasible} == {
        ("timed out trying to allocate devices",)
    }
    assert turns > 10


@pytest.mark.looptime
async def test_the_limit_holds_on_a_virtual_clock():
    profile = enabling(DynamicResources={"filterTimeout": "20ms"})
    result = await explained(*host("hard", 31), device_class(), HARD, consumer("p"), profile=profile)
    assert "1 timed out trying to allocate devices" in result.message


@pytest.mark.looptime
@pytest.mark.parametrize(("timeout", "reason"), [("1ns", "timed out"), ("0s", "cannot allocate")])
async def test_a_zero_timeout_is_no_limit(timeout, reason):
    wanted = claim(
        "p", request("a", count=6), request("b", count=6), request("c"), constraints=[same("id", "c")]
    )
    profile = enabling(DynamicResources={"filterTimeout": timeout})
    assert (
        reason
        in (await explained(*host("n", 12), device_class(), wanted, consumer("p"), profile=profile)).message
    )


@pytest.mark.looptime
async def test_alike_nodes_and_pods_share_evaluations_and_searches(monkeypatch):
    calls = []
    for owner, name in ((interpreter.Interpreter, "evaluate"), (allocator, "solve")):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *args, real=real, name=name: calls.append(name) or real(*args)
        )
    names = [f"n{number}" for number in range(30)]
    slices = [resource_slice(name, gpus(2, model="a100", serial=name)) for name in names]
    claims = [claim(name, request("r", f'{OWN}.model == "a100"', count=2)) for name in names]
    async with scheduling(*map(node, names), *slices, device_class(), *claims, *map(consumer, names)) as rig:
        assert all(map(rig.node_of, names))
    assert sorted(calls) == ["evaluate", "evaluate", "solve", "solve"]


def test_a_cache_is_bounded():
    cache = BoundedCache(10)
    assert [cache.put(number, -number) for number in range(95)] == [-number for number in range(95)]
    assert cache[94] == -94
    assert len(cache) <= 10
