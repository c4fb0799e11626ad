"""Long computations on the event loop: yielding to it, time limits, bounded caches and bit sets."""

import asyncio
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import count
from typing import NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
K = TypeVar("K")

TURN_SECONDS = 0.005
_QUICK_STEPS, _QUICK_SECONDS = 300, 0.025
_GRACE_SECONDS = 1.0
_RETRY_SECONDS, _RETRY_SHARE = 0.02, 1 / 30


class SelectorStep(NamedTuple):
    """A step that was spent on a selector."""

    selector: bytes
    """The digest of its expression."""
    in_subprocess: bool = False
    starting: bool = False
    """It waited for the subprocess to start."""


Work: TypeAlias = Generator[SelectorStep | None, None, T]
"""A computation that yields after each small step, and returns its result."""


class EvaluationLimitError(TimeoutError):
    """One evaluation of a selector took more CPU time or memory than is allowed."""


class TimeBudget:
    """Runs the work of one scheduling attempt, one node at a time, under one time limit for all nodes.

    Past the limit there is a short grace period in which each node gets a few steps, so that a hard node does
    not cost the pod one where it fits easily.

    Claims that ran out of time get only a thirtieth of the time that has passed since, and so does a selector
    that was the main cause. Otherwise their retries, and their replicas, would keep other pods waiting.

    Work is timed by the system's clock, because the event loop's does not advance while code runs.
    """

    def __init__(self, seconds: float, claims: bytes, timeouts: "BoundedCache[bytes, float]") -> None:
        """`timeouts` has the event loop's time of the last timeout, by the digest of claims or a selector."""
        self._limit, self._claims, self._timeouts = seconds or math.inf, claims, timeouts
        self._spent: defaultdict[bytes, float] = defaultdict(float)
        self._grace_ends = math.inf
        self._turn_ends = time.monotonic() + TURN_SECONDS
        self._lock = asyncio.Lock()
        self.expired = False
        self.slow_selector: bytes | None = None

    async def run(self, work: Work[T]) -> T:
        """Raises TimeoutError."""
        async with self._lock:
            with closing(work):
                step = None
                for steps in count():
                    await self.pause()
                    hard = steps > _QUICK_STEPS or (step and step.in_subprocess)
                    if (self.expired and hard) or self._spent[self._claims] > self._grace_ends:
                        break
                    began = time.monotonic()
                    try:
                        step = next(work)
                    except StopIteration as finished:
                        result: T = finished.value
                        self._charge(None, time.monotonic() - began)
                        return result
                    except EvaluationLimitError:
                        self._expire(step.selector if step else None)
                        raise
                    self._charge(step, time.monotonic() - began)
        raise TimeoutError

    async def pause(self) -> None:
        """Yield to the event loop, if it has waited long enough."""
        if time.monotonic() > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + TURN_SECONDS

    def _charge(self, step: SelectorStep | None, seconds: float) -> None:
        accounts = (self._claims, step.selector) if step else (self._claims,)
        if step and step.starting and all(self._allowance(each) == self._limit for each in accounts):
            return  # Starting up must not use up a short limit, except for those that caused the restart.
        for each in accounts:
            self._spent[each] += seconds
        if self.expired:
            return
        if step and self._spent[step.selector] > self._allowance(step.selector):
            self._expire(step.selector)
        elif (total := self._spent[self._claims]) > self._allowance(self._claims):
            main = (each for each, spent in self._spent.items() if each != self._claims and spent > total / 2)
            # A retry's short allowance proves nothing against a selector that other claims may share.
            known = (each for each in main if total > self._limit or each in self._timeouts)
            self._expire(next(known, None))

    def _allowance(self, digest: bytes) -> float:
        if (last := self._timeouts.get(digest)) is None:
            return self._limit
        return min(self._limit, _RETRY_SECONDS + (asyncio.get_running_loop().time() - last) * _RETRY_SHARE)

    def _expire(self, selector: bytes | None) -> None:
        culprits = (self._claims, selector) if selector else (self._claims,)
        retry = any(self._allowance(each) < self._limit for each in culprits)
        self.expired, self.slow_selector = True, selector
        self._grace_ends = self._spent[self._claims] + (_RETRY_SECONDS if retry else _GRACE_SECONDS)
        for each in culprits:
            self._timeouts.put(each, asyncio.get_running_loop().time())


def run_if_quick(work: Work[T], otherwise: T) -> T:
    """The result, if it takes only a few quick steps. For callers that cannot wait."""
    deadline, no_sooner = time.thread_time() + _QUICK_SECONDS, time.monotonic() + _QUICK_SECONDS
    with closing(work):
        try:
            for _ in range(_QUICK_STEPS):
                step = next(work)
                # Reading the thread's time is a system call, which can cost more than a step.
                late = time.monotonic() > no_sooner and time.thread_time() > deadline
                if late or (step and step.in_subprocess):
                    break
        except StopIteration as finished:
            otherwise = finished.value
    return otherwise


def digest(data: bytes) -> bytes:
    """A cache key that is small, however much a user wrote."""
    return hashlib.blake2b(data, digest_size=16).digest()


class BoundedCache(dict[K, T]):
    """A dictionary that is cleared when it is full. Unlike an LRU cache, it adds no cost to a lookup."""

    __slots__ = ("_limit", "_size")

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0

    def put(self, key: K, value: T, size: int = 1) -> T:
        """`size` is how much of the limit the entry takes."""
        if key not in self:
            if self._size + size > self._limit:
                self.clear()
                self._size = 0
            self._size += size
        self[key] = value
        return value


def bits(flags: Iterable[bool]) -> int:
    """The set of the positions that are true."""
    return sum(1 << position for position, flag in enumerate(flags) if flag)


def members(devices: int) -> Iterator[int]:
    """The positions in a set, in ascending order."""
    while devices:
        lowest = devices & -devices
        yield lowest.bit_length() - 1
        devices ^= lowest
