"""The watched objects of one kind other than pods and nodes."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import partial
from typing import Generic, TypeAlias

from kubesched.framework._advice import advise
from kubesched.framework._handle import Kind
from kubesched.framework._plugin import PLUGIN_FAULTS
from kubesched.objects import Object
from kubesched.state._columns import check
from kubesched.state.cache._undo import UndoLog

logger = logging.getLogger(__name__)
_Key: TypeAlias = tuple[str, str]


class ObjectStore(Generic[Kind]):
    """Implements `Store` in three layers: watched objects, assumptions, and a transaction's assumptions.

    Indexes and observers see the result of all three.
    """

    def __init__(self, undo: UndoLog) -> None:
        self._undo = undo
        self.served = True
        self.forbidden = ""
        self.version = 0
        self.on_restore: Callable[[Kind, Kind], None] | None = None
        self.observers: list[Callable[[Kind | None, Kind | None], None]] = []
        self._watched: dict[_Key, Kind] = {}
        self._shown: dict[_Key, Kind] = {}
        self._tentative: dict[_Key, Kind] = {}
        self._held: set[_Key] = set()
        self._indexes: dict[Callable[[Kind], Iterable[Hashable]], dict[Hashable, dict[_Key, Kind]]] = {}

    def __iter__(self) -> Iterator[Kind]:
        return iter((self._shown if self._undo.outside else self._layered()).values())

    def __len__(self) -> int:
        return len(self._shown)

    def get(self, name: str, namespace: str = "") -> Kind | None:
        key = namespace, name
        return (
            self._tentative[key]
            if key in self._tentative and not self._undo.outside
            else self._shown.get(key)
        )

    def watched(self, name: str, namespace: str = "") -> Kind | None:
        return self._watched.get((namespace, name))

    def lookup(self, index: Callable[[Kind], Iterable[Hashable]], key: Hashable) -> Collection[Kind]:
        if index not in self._indexes:
            self._indexes[index] = self._build(index)
        found = self._indexes[index].get(key)
        if self._tentative and self._undo.outside:
            untouched = [obj for at, obj in (found or {}).items() if at not in self._tentative]
            originals = map(self._shown.__getitem__, self._tentative)
            return untouched + [obj for obj in originals if key in _values(index, obj)]
        return found.values() if found else ()

    def assume(self, obj: Kind, *, hold: bool = False) -> None:
        key = _key(obj)
        watched = self._watched.get(key)
        if watched is None or watched.uid != obj.uid:
            return
        if self._undo.recording:
            self._try(key, obj)
        elif hold or not _newer(watched, obj):
            (self._held.add if hold else self._held.discard)(key)
            self._show(key, obj)
        elif key in self._held:
            self.restore(obj)

    def restore(self, obj: Kind) -> None:
        key = _key(obj)
        if self._undo.recording:
            self._try(key, self._watched.get(key))
            return
        self._held.discard(key)
        shown, watched = self._shown.get(key), self._watched.get(key)
        if shown is not None and watched is not None and shown is not watched:
            self._show(key, watched)
            if self.on_restore:
                self.on_restore(shown, watched)

    def put(self, obj: Kind) -> None:
        key = _key(obj)
        self._watched[key] = obj
        shown = self._shown.get(key)
        if shown is not None and key in self._held:
            if shown.uid != obj.uid:
                self.restore(obj)
            return
        # An object assumed from the reply to a write is not replaced by an older watch event.
        if shown is None or shown.uid != obj.uid or not _newer(shown, obj):
            self._show(key, obj)

    def remove(self, obj: Kind) -> None:
        self.restore(obj)  # Tells the queue what the assumption held, which the deletion event would not.
        self._watched.pop(_key(obj), None)
        self._show(_key(obj), None)

    def validate(self) -> None:
        check(self._shown.keys() == self._watched.keys(), "assumed objects")
        for index, entries in self._indexes.items():
            check(entries == self._build(index), f"index {index}")

    def _show(self, key: _Key, new: Kind | None) -> None:
        old = self._shown.get(key)
        if new is None:
            self._shown.pop(key, None)
        else:
            self._shown[key] = new
        if key not in self._tentative:
            self._changed(key, old, new)

    def _try(self, key: _Key, new: Kind | None) -> None:
        """Set the tentative version, or with None drop it."""
        old, shown = self._tentative.pop(key, None), self._shown.get(key)
        if new:
            self._tentative[key] = new
        if self._undo.recording:
            self._undo.add(partial(self._try, key, old))
        self._changed(key, old or shown, new or shown)

    def _layered(self) -> dict[_Key, Kind]:
        return self._shown | self._tentative if self._tentative else self._shown

    def _changed(self, key: _Key, old: Kind | None, new: Kind | None) -> None:
        self.version += 1
        for index, entries in self._indexes.items():
            for value in _values(index, old) if old else ():
                del entries[value][key]
                if not entries[value]:
                    del entries[value]
            if new:
                for value in _values(index, new):
                    entries.setdefault(value, {})[key] = new
        for observer in self.observers if old or new else ():
            observer(old, new)

    def _build(self, index: Callable[[Kind], Iterable[Hashable]]) -> dict[Hashable, dict[_Key, Kind]]:
        entries: dict[Hashable, dict[_Key, Kind]] = {}
        for key, obj in self._layered().items():
            for value in _values(index, obj):
                entries.setdefault(value, {})[key] = obj
        return entries


def _values(index: Callable[[Kind], Iterable[Hashable]], obj: Kind) -> set[Hashable]:
    """Call a plugin's index function. It runs in a watch's task, so its exceptions must not escape."""
    try:
        return set(index(obj))
    except PLUGIN_FAULTS as error:
        advise(error)
        logger.exception("Leaving %r out of a plugin's index", obj)
        return set()


def _key(obj: Object) -> _Key:
    return obj.metadata.namespace, obj.metadata.name


def _newer(one: Object, other: Object) -> bool:
    """Versions of one kind are decimal numbers, of any length, that only grow."""
    ours, theirs = one.metadata.resource_version, other.metadata.resource_version
    return (len(ours), ours) > (len(theirs), theirs)
