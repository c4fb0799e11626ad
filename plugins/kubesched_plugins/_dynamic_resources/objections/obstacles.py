"""Naming the taint, counter or capacity that keeps a request from a node's devices."""

from collections.abc import Sequence

from kubesched_plugins._dynamic_resources.allocation.capacity import charges
from kubesched_plugins._dynamic_resources.allocation.demand import Alternative
from kubesched_plugins._dynamic_resources.allocation.problem import Option, Problem
from kubesched_plugins._dynamic_resources.amounts import as_quantity
from kubesched_plugins._dynamic_resources.devices.node_devices import NodeDevices, Usage
from kubesched_plugins._dynamic_resources.devices.taints import Taints
from kubesched_plugins._dynamic_resources.work import Work, members
from kubesched_plugins._objections.wording import some


def untolerated(taints: Taints, way: Alternative, reachable: NodeDevices, devices: int) -> Work[str]:
    names: dict[str, None] = {}
    for state, offset in reachable.slices:
        for taint, tainted in (yield from taints.untolerated(state, way.spec.tolerations)):
            if tainted << offset & devices:
                names[str(taint)] = None
    return (
        f"the taint{'s' * (len(names) > 1)} {some(names)} {'are' if len(names) > 1 else 'is'} not tolerated"
    )


def too_small(way: Alternative, reachable: NodeDevices, devices: int) -> str:
    _, device = reachable[next(members(devices))]
    return f"on {device.name}, {charges(device, way.capacity)}".replace(
        ", no capacity", ", there is no capacity"
    )


def exhausted(problem: Problem, option: Option, reachable: NodeDevices, devices: int, usage: Usage) -> str:
    """The limit that one of these devices exceeds by the least."""
    exceeded = [
        (amount - usage.left[number], number, amount)
        for device in members(devices)
        for number, amount in problem.cost(option, device, usage)
        if amount > usage.left[number]
    ]
    if not exceeded:
        return "claims hold more than a counter of the pool allows"
    _, number, amount = min(exceeded, key=lambda each: each[0] / max(each[2], 1))
    limit, left = list(reachable.limits)[number], as_quantity(max(usage.left[number], 0))
    return (
        f"{limit.kind} {limit.name} of {limit.owner} has {left} of {as_quantity(limit.total)} left,"
        f" and {as_quantity(amount)} is needed"
    )


def exhausted_together(problem: Problem, options: Sequence[Option], reachable: NodeDevices) -> str | None:
    """The limit that runs out when each of these options takes its first devices, if one does."""
    usage = reachable.usage
    taken = usage.in_use | problem.unusable
    for option in options if usage.left else ():
        candidates = option.matching & ~option.tainted & ~taken
        for _ in range(option.size):
            affordable = problem.affordable(option, candidates, usage)
            if not affordable:
                return exhausted(problem, option, reachable, candidates, usage) if candidates else None
            device = next(members(affordable))
            usage = problem.charged(option, device, usage)
            candidates ^= 1 << device
            taken |= 1 << device & ~problem.shareable
    return None
