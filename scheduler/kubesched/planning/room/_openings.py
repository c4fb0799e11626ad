"""Sets of pods whose eviction lets a pod onto their node."""

import heapq
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.objects import Pod
from kubesched.planning._trial import Trial
from kubesched.simulation.controllers._pods import workload_of

_SETS_COUNTED, _SETS_TRIED = 5000, 30  # For each node and size.


class Opening(NamedTuple):
    row: int
    evicted: Sequence[Pod]
    gain: int
    """How many more such pods the node then takes."""


async def openings(
    tried: Trial, pod: Pod, wanted: int, allowed: BoolArray, movable: Callable[[int], Sequence[Pod]]
) -> AsyncGenerator[Opening, None]:
    """For up to `wanted` pods like this one. The fewest evictions for each pod gained come first.

    The transaction must be as it was whenever the next is asked for. Requests give each node a lower bound,
    and the scheduler is asked about a node only when its bound is the best left.
    """
    heap: list[tuple[float, int, float, int, _Node, Opening | None]] = []
    serial = count()
    nodes = tried.nodes
    needs = [
        (each.resource, each.amount, each.free(nodes))
        for each in tried.demands(pod)
        if isinstance(each.resource, str)
    ]
    for row in np.flatnonzero(allowed).tolist():
        if pods := movable(row):
            for gain in range(1, wanted + 1):
                lacks = {
                    name: lack for name, amount, free in needs if (lack := gain * amount - int(free[row])) > 0
                }
                node = _Node(tried, row, pod, gain, pods, lacks)
                if node.fewest > len(pods):
                    break
                heap.append((node.fewest / gain, -gain, node.lack, next(serial), node, None))
    heapq.heapify(heap)
    while heap:
        *_, node, found = heapq.heappop(heap)
        if found:
            yield found
        if found := await anext(node.found, None):
            heapq.heappush(
                heap, (len(found.evicted) / found.gain, -found.gain, node.lack, next(serial), node, found)
            )


class _Node:
    def __init__(
        self, tried: Trial, row: int, pod: Pod, gain: int, pods: Sequence[Pod], lacks: dict[str, int]
    ) -> None:
        self._tried, self._row, self._pod, self._gain, self._pods = tried, row, pod, gain, pods
        self._lacks, self._allocatable = lacks, tried.nodes[row].allocatable
        self.fewest = max(
            (_fewest(self._amounts(pods, name), lack) for name, lack in self._lacks.items()), default=1
        )
        self.lack = sum(lack / (self._allocatable[name] or 1) for name, lack in lacks.items())
        self.found = self._search()

    def _amounts(self, pods: Sequence[Pod], name: str) -> list[int]:
        return [1 if name == "pods" else each.requests[name] for each in pods]

    def _suffices(self, pods: Sequence[Pod]) -> bool:
        return all(sum(self._amounts(pods, name)) >= lack for name, lack in self._lacks.items())

    def _size(self, pod: Pod) -> float:
        return sum(amount / (self._allocatable[name] or 1) for name, amount in pod.requests.items())

    async def _search(self) -> AsyncIterator[Opening]:
        """By the number of evictions, and then the smallest pods first."""
        if not await self._opens(self._pods):
            return
        # Keeping each pod that can be kept leaves a minimal set, which has all that must go in any case.
        pods = sorted(self._pods, key=self._size)
        sparing = pods
        for pod in pods:
            rest = [each for each in sparing if each is not pod]
            sparing = rest if await self._opens(rest) else sparing
        certain = [
            pod for pod in sparing if not await self._opens([each for each in pods if each is not pod])
        ]
        others, found = [pod for pod in pods if all(pod is not each for each in certain)], list[set[str]]()
        for size in range(max(self.fewest, len(certain)), min(len(sparing) + 3, len(pods)) + 1):
            sets = ([*certain, *each] for each in _subsets(others, size - len(certain)))
            enough = sorted(filter(self._suffices, sets), key=lambda each: sum(map(self._size, each)))
            minimal = (
                each for each in enough if not any(known <= {pod.uid for pod in each} for known in found)
            )
            for evicted in (*islice(minimal, _SETS_TRIED), *[sparing] * (size == len(sparing))):
                if (uids := {pod.uid for pod in evicted}) not in found and await self._opens(evicted):
                    found.append(uids)
                    yield Opening(self._row, sorted(evicted, key=self._size, reverse=True), self._gain)

    async def _opens(self, evicted: Sequence[Pod]) -> bool:
        if not (evicted and self._suffices(evicted)):
            return False
        tried, before = self._tried, self._tried.checkpoint()
        for pod in evicted:
            tried.evict(pod)
        here = np.arange(len(tried.nodes)) == self._row
        opens = (self._gain == 1 or tried.slots(self._pod)[self._row] >= self._gain) and await tried.fits(
            self._pod, here
        )
        tried.rollback(before)
        return bool(opens)


def _fewest(amounts: Sequence[int], lack: int) -> int:
    """One more than there are, if all together are too little."""
    sums: IntArray = np.sort(np.array(amounts, np.int64))[::-1].cumsum()
    return int(sums.searchsorted(lack)) + 1


def _subsets(pods: Sequence[Pod], size: int) -> Iterator[list[Pod]]:
    """Replicas count as one another. Where there are too many subsets, those of the last pods come first."""
    alike = defaultdict(list)
    for pod in reversed(pods):
        volumes = tuple(each.persistent_volume_claim for each in pod.spec.volumes)
        alike[workload_of(pod), tuple(pod.requests.items()), volumes].append(pod)
    groups = [*alike.values()]

    def choose(start: int, left: int) -> Iterator[list[Pod]]:
        if not left:
            yield []
        for index in range(start, len(groups) if left else 0):
            if sum(map(len, groups[index:])) < left:
                return
            for taken in range(min(left, len(groups[index])), 0, -1):
                yield from (groups[index][:taken] + rest for rest in choose(index + 1, left - taken))

    return islice(choose(0, size), _SETS_COUNTED)
