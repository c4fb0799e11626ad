"""An index of the pods on nodes, by what their volumes use."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Generic, TypeVar

from kubesched import Handle, Pod

Key = TypeVar("Key", bound=Hashable)


class Users(Generic[Key]):
    """Assumed pods count, and so do pods whose node does not exist."""

    def __init__(self, handle: Handle, keys: Callable[[Pod], Iterable[Key]]) -> None:
        self._keys = keys
        self._pods: dict[Key, dict[str, Pod]] = {}
        handle.observe(Pod, self._pod_changed)

    def of(self, key: Key) -> Collection[Pod]:
        found = self._pods.get(key)
        return found.values() if found else ()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.spec.volumes:
            for key in set(self._keys(old)):
                del self._pods[key][old.uid]
                if not self._pods[key]:
                    del self._pods[key]
        if new and new.spec.volumes:
            for key in self._keys(new):
                self._pods.setdefault(key, {})[new.uid] = new
