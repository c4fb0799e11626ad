"""Active pods by the queue that a plugin files them in, so that it can choose which queue goes next."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from kubesched.state.queue._heap import KeyedHeap
from kubesched.state.queue._pending import PendingPod


class QueueChoice(NamedTuple):
    """A plugin's `queue_of` and `next_queue`, as functions that never raise."""

    queue_of: Callable[[PendingPod], str]
    next_queue: Callable[[Mapping[str, PendingPod]], str]


class Heads(Mapping[str, PendingPod]):
    """The first pod of each queue that has any."""

    def __init__(self) -> None:
        self._heaps: dict[str, KeyedHeap[PendingPod]] = {}
        self.names: dict[PendingPod, str] = {}

    def __getitem__(self, name: str) -> PendingPod:
        return self._heaps[name].first()

    def __iter__(self) -> Iterator[str]:
        return iter(self._heaps)

    def __len__(self) -> int:
        return len(self._heaps)

    def add(self, pending: PendingPod, name: str, rank: Any) -> None:
        self.names[pending] = name
        if name not in self._heaps:
            self._heaps[name] = KeyedHeap()
        self._heaps[name].push(pending.pod.metadata.uid, rank, pending)

    def discard(self, pending: PendingPod) -> None:
        if (name := self.names.pop(pending, None)) is not None:
            self._heaps[name].discard(pending.pod.metadata.uid)
            if not self._heaps[name]:
                del self._heaps[name]


class NamedQueues:
    def __init__(self, choice: QueueChoice) -> None:
        self._choice = choice
        self.all, self._unlimited = Heads(), Heads()

    def add(self, pending: PendingPod, rank: Any, *, rate_limited: bool) -> None:
        name = self._choice.queue_of(pending)
        for heads in (self.all,) if rate_limited else (self.all, self._unlimited):
            heads.add(pending, name, rank)

    def discard(self, pending: PendingPod) -> None:
        self.all.discard(pending)
        self._unlimited.discard(pending)

    def next(self, *, rate_limited_too: bool) -> PendingPod | None:
        heads = self.all if rate_limited_too else self._unlimited
        return heads[self._choice.next_queue(heads)] if heads else None
