"""Heaps whose entries can be removed by key."""

import asyncio
import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any, Generic, TypeVar

from kubesched.state._columns import check

T = TypeVar("T")


class KeyedHeap(Generic[T]):
    """Lowest rank first, and first in among equals. Removed entries are dropped lazily."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, str]] = []
        self._live: dict[str, tuple[int, T]] = {}
        self._serials = count()

    def __len__(self) -> int:
        return len(self._live)

    def __iter__(self) -> Iterator[T]:
        return (item for _, item in self._live.values())

    def push(self, key: str, rank: Any, item: T) -> None:
        serial = next(self._serials)
        self._live[key] = serial, item
        heapq.heappush(self._heap, (rank, serial, key))
        if len(self._heap) > 2 * len(self._live) + 64:
            self._heap = sorted(filter(self._is_live, self._heap))

    def discard(self, key: str) -> None:
        self._live.pop(key, None)
        if not self._live:  # Later ranks need not be comparable with these.
            self._heap.clear()

    def first_rank(self) -> Any:
        while not self._is_live(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0]

    def first(self) -> T:
        self.first_rank()
        return self._live[self._heap[0][2]][1]

    def pop(self) -> T:
        self.first_rank()
        return self._live.pop(heapq.heappop(self._heap)[2])[1]

    def validate(self) -> None:
        check(sorted(entry[2] for entry in self._heap if self._is_live(entry)) == sorted(self._live), "heap")
        check(all(self._heap[(i - 1) // 2] <= self._heap[i] for i in range(1, len(self._heap))), "heap order")

    def _is_live(self, entry: tuple[Any, int, str]) -> bool:
        live = self._live.get(entry[2])
        return live is not None and live[0] == entry[1]


class KeyedPriorityQueue(asyncio.PriorityQueue[Any], Generic[T]):
    """Put `(key, rank, item)`, get the item."""

    def _init(self, maxsize: int) -> None:
        self.heap: KeyedHeap[T] = KeyedHeap()
        self._queue = self.heap  # asyncio takes its length for the queue's.

    def _put(self, item: tuple[str, Any, T]) -> None:
        self.heap.push(*item)

    def _get(self) -> T:
        return self.heap.pop()
