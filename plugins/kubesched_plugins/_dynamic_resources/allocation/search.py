"""The search for devices on one node.

It finds what kube-scheduler finds: the first solution when requests, their alternatives and devices are
each tried in order. It is faster because it skips choices equivalent to one that has already failed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from kubesched_plugins._dynamic_resources.allocation.problem import Need, Option, Pick, Problem
from kubesched_plugins._dynamic_resources.devices.node_devices import Usage
from kubesched_plugins._dynamic_resources.work import Work, bits, members

MAX_DEVICES_PER_CLAIM = 32


@dataclass
class SelectorError(Exception):
    """The search reached a device on which a selector gives an error."""

    pick: Pick


@dataclass
class ConstraintError(Exception):
    """A request for all devices contradicts a constraint."""

    pick: Pick


class _State(NamedTuple):
    taken: int
    """Without shareable devices."""
    in_claim: int
    """The part of `taken` that belongs to the current claim."""
    results: int
    """How many devices and shares the current claim has."""
    usage: Usage
    """It counts the picks in `shared` and `left`."""
    allowed: tuple[int, ...]
    """For each constraint, the devices that it still allows."""
    picks: tuple[Pick, ...]


_Steps: TypeAlias = Iterator[_State | None]
"""Yields each state in which a request is served, and None after each step of work."""


def solve(problem: Problem, usage: Usage) -> Work[tuple[Pick, ...] | None]:
    if problem.shareable and problem.version < (1, 37):
        problem = _with_room(problem, usage)
    search = _Search(problem, usage.in_use)
    stack: list[_Steps] = [iter([_State(0, 0, 0, usage, search.unconstrained, ())])]
    while stack:
        for state in stack[-1]:
            if state is None:
                yield None
            elif len(stack) > len(problem.needs):
                return state.picks
            else:
                stack.append(search.serve(len(stack) - 1, state))
                break
        else:
            stack.pop()
    return None


class _Search:
    def __init__(self, problem: Problem, in_use: int) -> None:
        self._problem, self._in_use = problem, in_use
        self.unconstrained = tuple(sum(each.groups) for each in problem.constraints)
        self._visited: set[tuple[int, int, Usage]] = set()
        self._equivalents: dict[int, int] = {}
        # Before 1.36, one request can get several shares of a device.
        self._repeatable = problem.shareable if problem.version < (1, 36) else 0

    def serve(self, index: int, state: _State) -> _Steps:
        needs = self._problem.needs
        if index and needs[index].claim != needs[index - 1].claim:
            # Later claims depend only on which devices are taken, not on which claim took them.
            if (reached := (index, state.taken, state.usage)) in self._visited:
                return
            self._visited.add(reached)
            state = _State(state.taken, 0, 0, state.usage, self.unconstrained, state.picks)
        first = needs[index].options[0]
        for number, option in enumerate(needs[index].options):
            yield None
            if not option.size or not _has_room(state, option):
                continue
            if number and option.exactly is None and self._problem.version < (1, 36):
                yield from self._all_as_fallback((index, number), option, first, state)
            else:
                yield from self._use((index, number), option, state)

    def _use(self, at: tuple[int, int], option: Option, state: _State) -> _Steps:
        free = ~(state.in_claim if option.admin_access else state.taken | self._in_use)
        if option.exactly is None:
            return self._all(at, option, free, state)
        return self._some(at, option, option.exactly, free, state)

    def _all_as_fallback(self, at: tuple[int, int], option: Option, first: Option, state: _State) -> _Steps:
        """Reproduces a bug of kube-scheduler before 1.36, in a later subrequest that asks for all devices.

        It takes one of them, and then goes on with the first subrequest as if that had its first device.
        That changes which nodes fit.
        """
        if first.exactly is None:
            rest = first._replace(matching=first.matching ^ _lowest(first.matching))
        else:
            rest = first._replace(exactly=first.exactly - 1)
        for begun in self._use(at, option._replace(matching=_lowest(option.matching)), state):
            if begun and first.size and _has_room(begun, rest):
                yield from self._use((at[0], 0), rest, begun)

    def _all(self, at: tuple[int, int], option: Option, free: int, state: _State) -> _Steps:
        left = option.matching
        while device := _lowest(left):
            if not self._usable(option, device & free, state):
                return
            if not device & _allowed(option, state):
                raise ConstraintError(_pick(at, device))
            state, left = self._take(at, option, device, state), left ^ device
        yield state

    def _some(self, at: tuple[int, int], option: Option, count: int, free: int, state: _State) -> _Steps:
        """Each combination once, by taking devices in ascending order."""
        if not count:
            yield state
            return
        fitting = self._usable(option, option.matching & free & _allowed(option, state), state)
        failing = option.failing & free
        while failing or fitting.bit_count() >= count or fitting & self._repeatable:
            device = _lowest(fitting | failing)
            if device & failing:
                raise SelectorError(_pick(at, device))
            yield None
            later = free & -(device if device & self._repeatable else device << 1)
            yield from self._some(at, option, count - 1, later, self._take(at, option, device, state))
            # This device led to no solution, so no equivalent device will.
            fitting &= ~self._as_used(option, device, self._equivalents_of(device) & fitting, state)

    def _usable(self, option: Option, devices: int, state: _State) -> int:
        return self._problem.affordable(
            option, devices & ~self._problem.unusable & ~option.tainted, state.usage
        )

    def _as_used(self, option: Option, device: int, others: int, state: _State) -> int:
        """Those of the others of which as much is taken as of the device."""
        if not device & self._problem.shareable:
            return others & _side(state.taken, device)
        others &= _side(state.usage.shared, device)
        left = {it: [state.usage.left[limit] for limit, _ in option.charges[it]] for it in members(others)}
        return sum(1 << other for other, amounts in left.items() if amounts == left[device.bit_length() - 1])

    def _take(self, at: tuple[int, int], option: Option, device: int, state: _State) -> _State:
        allowed = list(state.allowed)
        for index in option.constraints:
            groups, distinct = self._problem.constraints[index]
            group = next(each for each in groups if each & device)
            allowed[index] &= ~group if distinct else group
        pick, whole = _pick(at, device), device & ~self._problem.shareable
        usage = self._problem.charged(option, pick.device, state.usage)
        picks = (*state.picks, pick)
        return _State(
            state.taken | whole, state.in_claim | whole, state.results + 1, usage, tuple(allowed), picks
        )

    def _equivalents_of(self, device: int) -> int:
        if device not in self._equivalents:
            problem, number = self._problem, device.bit_length() - 1
            equivalents = _side(self._in_use, device) & _side(problem.unusable, device)
            equivalents &= _side(problem.shareable, device)
            if problem.draws:
                equivalents &= bits(each == problem.draws[number] for each in problem.draws)
            for need in self._problem.needs:
                for option in need.options:
                    equivalents &= _side(option.matching, device) & _side(option.failing, device)
                    equivalents &= _side(option.tainted, device)
                    if device & problem.shareable:
                        amounts = [[amount for _, amount in each] for each in option.charges]
                        equivalents &= bits(each == amounts[number] for each in amounts)
                    if option.exactly is None:  # Device order affects _all_as_fallback and the error given.
                        equivalents &= _side(_lowest(option.matching), device)
                        if option.constraints and option.matching & device:
                            equivalents = device
            for groups, _ in self._problem.constraints:
                for group in groups:
                    equivalents &= _side(group, device)
            self._equivalents[device] = equivalents
        return self._equivalents[device]


def _with_room(problem: Problem, usage: Usage) -> Problem:
    """Before 1.37, a request for all devices leaves out shareable ones that have too little left."""

    def narrowed(option: Option) -> Option:
        if option.exactly is not None:
            return option
        shareable = option.matching & problem.shareable
        roomy = problem._replace(draws=()).affordable(option, shareable, usage._replace(overdrawn=0))
        return option._replace(matching=option.matching & ~shareable | roomy)

    needs = (Need(claim, tuple(map(narrowed, options))) for claim, options in problem.needs)
    return problem._replace(needs=tuple(needs))


def _has_room(state: _State, option: Option) -> bool:
    return state.results + option.size <= MAX_DEVICES_PER_CLAIM


def _lowest(devices: int) -> int:
    return devices & -devices


def _allowed(option: Option, state: _State) -> int:
    devices = -1
    for index in option.constraints:
        devices &= state.allowed[index]
    return devices


def _side(devices: int, device: int) -> int:
    """The set or its complement, whichever has the device."""
    return devices if devices & device else ~devices


def _pick(at: tuple[int, int], device: int) -> Pick:
    return Pick(*at, device.bit_length() - 1)
