"""Active pods by the queue that a plugin files them in, so that it can choose which queue goes next."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from kubesched.state.queue._heap import KeyedHeap
from kubesched.state.queue._pending import PendingPod


class QueueChoice(NamedTuple):
    """A plugin's `queue_of` and `next_queue`, as functions that never raise."""

    queue_of: Callable[[PendingPod], str]
    next_queue: Callable[[Mapping[str, PendingPod]], Collection[str]]
    """Of several, the one whose first pod sorts first goes."""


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

    def first_of(self, names: Collection[str]) -> PendingPod:
        return min(map(self._heaps.__getitem__, names), key=KeyedHeap.first_rank).first()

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
        self.choice = choice
        self.all, self._unlimited = Heads(), Heads()
        self.newly_active: dict[PendingPod, None] = {}
        # An equivalence class may span queues. Which of its pods is retried is the plugin's choice too.
        self._classes: dict[Hashable, Heads] = {}

    def join_class(self, pending: PendingPod, key: Hashable, rank: Any) -> None:
        if key not in self._classes:
            self._classes[key] = Heads()
        self._classes[key].add(pending, self.choice.queue_of(pending), rank)

    def leave_class(self, pending: PendingPod, key: Hashable) -> None:
        if (heads := self._classes.get(key)) is not None:
            heads.discard(pending)
            if not heads:
                del self._classes[key]

    def first_of_class(self, key: Hashable) -> PendingPod | None:
        return self._first(self._classes.get(key))

    def add(self, pending: PendingPod, rank: Any, *, rate_limited: bool) -> None:
        self.newly_active[pending] = None
        name = self.choice.queue_of(pending)
        for heads in (self.all,) if rate_limited else (self.all, self._unlimited):
            heads.add(pending, name, rank)

    def discard(self, pending: PendingPod) -> None:
        self.newly_active.pop(pending, None)
        self.all.discard(pending)
        self._unlimited.discard(pending)

    def next(self, *, rate_limited_too: bool) -> PendingPod | None:
        return self._first(self.all if rate_limited_too else self._unlimited)

    def _first(self, heads: Heads | None) -> PendingPod | None:
        return heads.first_of(self.choice.next_queue(heads)) if heads else None
