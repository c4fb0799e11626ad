"""The search for devices on one node. It knows devices only as bits, so alike nodes pose the same puzzle.

It finds what kube-scheduler finds: the first solution when requests, their alternatives and devices are
each tried in order. It gets there sooner by passing over what cannot differ from a dead end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from kubesched_plugins._dynamic_resources.work import Work

MAX_DEVICES_PER_CLAIM = 32


class Option(NamedTuple):
    """One way to serve a request."""

    exactly: int | None
    """None for all matching devices."""
    admin_access: bool
    constraints: tuple[int, ...]
    matching: int
    failing: int

    @property
    def size(self) -> int:
        return self.matching.bit_count() if self.exactly is None else self.exactly


class Need(NamedTuple):
    """A request. Those of one claim stand together."""

    claim: int
    options: tuple[Option, ...]


class Grouping(NamedTuple):
    """A constraint: the devices must all be from one group or, if `distinct`, each from another."""

    groups: tuple[int, ...]
    distinct: bool


class Puzzle(NamedTuple):
    needs: tuple[Need, ...]
    constraints: tuple[Grouping, ...]
    unusable: int


class Pick(NamedTuple):
    need: int
    option: int
    device: int


@dataclass
class SelectorError(Exception):
    """The search came to a failing device."""

    pick: Pick


@dataclass
class ConstraintError(Exception):
    """A request for all devices contradicts a constraint."""

    pick: Pick


class _State(NamedTuple):
    taken: int
    in_claim: int
    """The part of `taken` that is in the present claim."""
    allowed: tuple[int, ...]
    """By each constraint."""
    picks: tuple[Pick, ...]


_Steps: TypeAlias = Iterator[_State | None]
"""The states after a request is served. None in between stands for a step of work."""


def solve(puzzle: Puzzle, in_use: int) -> Work[tuple[Pick, ...] | None]:
    search = _Search(puzzle, in_use)
    stack: list[_Steps] = [iter([_State(0, 0, search.unconstrained, ())])]
    while stack:
        for state in stack[-1]:
            if state is None:
                yield None
            elif len(stack) > len(puzzle.needs):
                return state.picks
            else:
                stack.append(search.serve(len(stack) - 1, state))
                break
        else:
            stack.pop()
    return None


class _Search:
    def __init__(self, puzzle: Puzzle, in_use: int) -> None:
        self._puzzle, self._in_use = puzzle, in_use
        self.unconstrained = tuple(sum(each.groups) for each in puzzle.constraints)
        self._visited: set[tuple[int, int]] = set()
        self._twins: dict[int, int] = {}

    def serve(self, index: int, state: _State) -> _Steps:
        needs = self._puzzle.needs
        if index and needs[index].claim != needs[index - 1].claim:
            # All that a claim inherits is which devices are gone, whichever earlier claim has which.
            if (index, state.taken) in self._visited:
                return
            self._visited.add((index, state.taken))
            state = _State(state.taken, 0, self.unconstrained, state.picks)
        first = needs[index].options[0]
        for number, option in enumerate(needs[index].options):
            yield None
            if not option.size or not _has_room(state, option):
                continue
            if number and option.exactly is None:
                yield from self._all_as_fallback((index, number), option, first, state)
            else:
                yield from self._use((index, number), option, state)

    def _use(self, at: tuple[int, int], option: Option, state: _State) -> _Steps:
        free = ~(state.in_claim if option.admin_access else state.taken | self._in_use)
        if option.exactly is None:
            return self._all(at, option, free, state)
        return self._some(at, option, option.exactly, free, state)

    def _all_as_fallback(self, at: tuple[int, int], option: Option, first: Option, state: _State) -> _Steps:
        """kube-scheduler 1.34 loses its place in a later subrequest that asks for all devices.

        It takes one of them, and then goes on with the first subrequest as if that had its first device.
        This decides which nodes fit, so it is followed here.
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
            if not device & free & ~self._puzzle.unusable:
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
        fitting = option.matching & free & ~self._puzzle.unusable & _allowed(option, state)
        failing = option.failing & free
        while failing or fitting.bit_count() >= count:
            device = _lowest(fitting | failing)
            if device & failing:
                raise SelectorError(_pick(at, device))
            yield None
            later = free & -(device << 1)
            yield from self._some(at, option, count - 1, later, self._take(at, option, device, state))
            # That was a dead end, and so would be any device that nothing tells apart from this one.
            fitting &= ~(self._twins_of(device) & _side(state.taken, device))

    def _take(self, at: tuple[int, int], option: Option, device: int, state: _State) -> _State:
        allowed = list(state.allowed)
        for index in option.constraints:
            groups, distinct = self._puzzle.constraints[index]
            group = next(each for each in groups if each & device)
            allowed[index] &= ~group if distinct else group
        picks = (*state.picks, _pick(at, device))
        return _State(state.taken | device, state.in_claim | device, tuple(allowed), picks)

    def _twins_of(self, device: int) -> int:
        if device not in self._twins:
            twins = _side(self._in_use, device) & _side(self._puzzle.unusable, device)
            for need in self._puzzle.needs:
                for option in need.options:
                    twins &= _side(option.matching, device) & _side(option.failing, device)
                    if option.exactly is None:  # Order matters: to _all_as_fallback, and for which error.
                        twins &= _side(_lowest(option.matching), device)
                        if option.constraints and option.matching & device:
                            twins = device
            for groups, _ in self._puzzle.constraints:
                for group in groups:
                    twins &= _side(group, device)
            self._twins[device] = twins
        return self._twins[device]


def _has_room(state: _State, option: Option) -> bool:
    return state.in_claim.bit_count() + option.size <= MAX_DEVICES_PER_CLAIM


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
