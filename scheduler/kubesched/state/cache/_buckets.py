"""Finding, among many selectors, the few that could match a pod's labels."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

from kubesched.objects import Selector

T = TypeVar("T", bound=Hashable)
_Label: TypeAlias = tuple[str, str] | None


class SelectorBuckets(Generic[T]):
    """Indexes each item by the values of one label that its selector requires, or by None."""

    def __init__(self) -> None:
        self._buckets: dict[_Label, dict[T, None]] = {}
        self._filed: dict[T, set[_Label]] = {}

    def __iter__(self) -> Iterator[T]:
        return iter(self._filed)

    def add(self, item: T, selector: Selector) -> None:
        choices: list[set[_Label]] = [
            {(each.key, value) for value in each.values}
            for each in selector.requirements
            if each.operator == "In"
        ]
        # Choose the emptiest buckets: a label that every selector requires would narrow nothing down.
        choices.sort(key=lambda labels: sum(len(self._buckets.get(label, ())) for label in labels))
        labels: set[_Label] = choices[0] if choices else {None}
        self._filed[item] = labels
        for label in labels:
            self._buckets.setdefault(label, {})[item] = None

    def remove(self, item: T) -> None:
        for label in self._filed.pop(item):
            del self._buckets[label][item]
            if not self._buckets[label]:
                del self._buckets[label]

    def overflow(self, item: T, limit: int) -> T | None:
        """If one of this item's buckets holds more than `limit` items, the oldest item in it."""
        buckets = map(self._buckets.__getitem__, self._filed[item])
        return next((next(iter(bucket)) for bucket in buckets if len(bucket) > limit), None)

    def candidates(self, labels: Mapping[str, str]) -> list[T]:
        """Every item whose selector matches, once, and some whose selector does not."""
        if not self._filed:
            return []
        return [item for label in (None, *labels.items()) for item in self._buckets.get(label, ())]
