"""Indexes of the pods on nodes, by what their volumes use."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Generic, TypeAlias, TypeVar

from kubesched import Handle, Pod
from kubesched.objects import Volume
from kubesched_plugins._volumes.shared.migration import in_tree

Key = TypeVar("Key", bound=Hashable)
_Observer: TypeAlias = Callable[[Pod | None, Pod | None], None]


def uses_storage(pod: Pod) -> bool:
    """Whether the pod has a claim or an inline disk, rather than only tokens, ConfigMaps and the like."""
    for each in pod.spec.volumes:
        if each.persistent_volume_claim or each.ephemeral is not None or is_disk(each):
            return True
    return False


def is_disk(volume: Volume) -> bool:
    return bool(volume.iscsi or volume.rbd or in_tree(volume))


class StoragePods:
    """Forwards changes of pods with storage to the indexes, so that other pods cost only one check."""

    def __init__(self, handle: Handle) -> None:
        self._pods: dict[str, Pod] = {}
        self._observers: list[_Observer] = []
        handle.observe(Pod, self._pod_changed)

    def observe(self, observer: _Observer) -> None:
        for pod in self._pods.values():
            observer(None, pod)
        self._observers.append(observer)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        old = self._pods.pop(old.metadata.uid, None) if old else None
        if new and uses_storage(new):
            self._pods[new.uid] = new
        else:
            new = None
        for observer in self._observers if old or new else ():
            observer(old, new)


class Users(Generic[Key]):
    """Pods on nodes, indexed by `keys`. Includes assumed pods, and pods whose node does not exist."""

    def __init__(self, handle: Handle, keys: Callable[[Pod], Iterable[Key]]) -> None:
        self._keys = keys
        self._pods: dict[Key, dict[str, Pod]] = {}
        handle.shared(StoragePods).observe(self._pod_changed)

    def of(self, key: Key) -> Collection[Pod]:
        found = self._pods.get(key)
        return found.values() if found else ()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            for key in set(self._keys(old)):
                del self._pods[key][old.uid]
                if not self._pods[key]:
                    del self._pods[key]
        if new:
            for key in self._keys(new):
                self._pods.setdefault(key, {})[new.uid] = new
