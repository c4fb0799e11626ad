"""What the two PodGroup APIs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable
from typing import Any, Generic, TypeVar

from kubesched import Change, Gang, Plugin, Pod, Status, WakeOn
from kubesched.objects import Object

Group = TypeVar("Group", bound=Object)


class GangPlugin(Plugin, ABC, Generic[Group]):
    group_kind: type[Group]

    @staticmethod
    @abstractmethod
    def group_keys(pod: Pod) -> list[tuple[str, str]]:
        """The namespace and name of the pod's group, if it has one. It serves as an index of pods."""

    @abstractmethod
    def describe(self, group: Group, members: Collection[Pod]) -> Gang | None:
        """None if the group's pods need not be bound together."""

    def gang(self, pod: Pod) -> Gang | Status | None:
        keys = self.group_keys(pod)
        if not keys:
            return None
        if group := self.group_of(pod):
            return self.describe(group, self.handle.store(Pod).lookup(self.group_keys, keys[0]))
        name, api = "/".join(keys[0]), self.group_kind.api_version
        if not self.handle.store(self.group_kind).served:
            return Status.unresolvable(
                f"the pod needs PodGroup {name}, but the API server does not serve {api}"
            )
        return Status.unresolvable(f"waiting for PodGroup {name} to be created")

    def group_of(self, pod: Pod) -> Group | None:
        for namespace, name in self.group_keys(pod):
            return self.handle.store(self.group_kind).get(name, namespace)
        return None

    def sign(self, pod: Pod) -> Hashable:
        return None if self.group_keys(pod) else ()

    def wake_on(self) -> Iterable[WakeOn]:
        # A new pending member needs no hint: scheduling it also retries the other members.
        yield WakeOn(self.group_kind, Change.ADD | Change.UPDATE, self._group_changed)
        yield WakeOn(
            Pod, Change.ANY, lambda pod, old, new: self.group_keys(new or old) == self.group_keys(pod)
        )

    def _no_op(self, *_: object) -> None:
        """For extension points that configurations enable, but that only the upstream plugin needs."""

    def _group_changed(self, pod: Pod, old: Any, new: Any) -> bool:
        return (new.namespace, new.name) in self.group_keys(pod) and (old is None or old.spec != new.spec)
