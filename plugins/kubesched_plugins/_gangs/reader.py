"""What has to be said about a PodGroup API for its groups to be scheduled and reported on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, Generic, NamedTuple, TypeVar

from kubesched import Gang, Handle, Pod, Topology
from kubesched.objects import Manifest, Object
from kubesched_plugins._gangs import kueue
from kubesched_plugins._gangs.members import GroupIndex, GroupKey, Members, SucceededPod
from kubesched_plugins._gangs.priority import PriorityClasses

Group = TypeVar("Group", bound=Object)


class Verdict(NamedTuple):
    """Where a group stands with the scheduler."""

    placed: bool
    reason: str
    message: str


SCHEDULED, UNSCHEDULABLE, INCOMPLETE, INVALID = "Scheduled", "Unschedulable", "NotEnoughPods", "Invalid"
"""The reasons of verdicts, and so of Events."""


class Reader(ABC, Generic[Group]):
    kind: type[Group]
    marking: ClassVar[str]
    """The label, annotation or field by which a pod joins a group."""
    finished_kinds: ClassVar[tuple[type[Pod], ...]] = (SucceededPod,)
    status_subresource: ClassVar[str] = "status"
    manages_empty_groups = False
    priority_classes: PriorityClasses | None = None

    def __init__(self, handle: Handle) -> None:
        """Call it from a plugin's `setup`."""
        self.handle, self.store = handle, handle.watch(self.kind)
        for kind in self.finished_kinds:
            handle.watch(kind)
        self.index = handle.shared(self.build_index)

    @classmethod
    def build_index(cls, handle: Handle) -> GroupIndex:
        return GroupIndex(handle, cls.kind, cls.key_of, cls.finished_kinds)

    @staticmethod
    @abstractmethod
    def key_of(pod: Pod) -> GroupKey | None: ...

    @abstractmethod
    def describe(self, group: Group, key: GroupKey) -> Gang:
        """What the object alone says. The members and their annotations are added to it."""

    def group(self, key: GroupKey) -> Group | None:
        return self.store.get(key[1], key[0])

    def members(self, key: GroupKey) -> Members:
        return self.index.members.get(key) or Members()

    def priority_class(self, group: Group) -> str:
        """The name of the class that the group takes its priority from, if any."""
        return ""

    def priority(self, group: Group) -> int | None:
        found = self.priority_classes and self.priority_classes.get(self.priority_class(group))
        return found.value if found else None

    def exempt(self, pod: Pod) -> bool:
        """Whether the pod is scheduled alone, whatever its group says."""
        return False

    def obstacle(self, group: Group, key: GroupKey) -> str:
        """Why the group cannot be tried at all."""
        return self.priority_classes.obstacle(self.priority_class(group)) if self.priority_classes else ""

    def own_warnings(self, group: Group) -> Iterable[str]:
        """About the fields of the object that have no effect."""
        return ()

    def warnings(self, group: Group, members: Members, topology: Topology | None) -> list[str]:
        priority = self.priority_classes.warnings(self.priority_class(group)) if self.priority_classes else ()
        return [*self.own_warnings(group), *priority, *kueue.warnings(members, topology)]

    def status(self, group: Group, members: Members, verdict: Verdict | None) -> Manifest | None:
        """A merge patch for the object's status, or None if that is right as it is."""
        return None

    def condition(self, fields: Mapping[str, object], before: Iterable[Manifest]) -> Manifest:
        """A condition with these fields, which keeps its time from `before` unless its status changes."""
        same = (each for each in before if all(each.get(name) == fields[name] for name in ("type", "status")))
        since = next(same, {}).get("lastTransitionTime") or self.handle.now().strftime("%Y-%m-%dT%H:%M:%SZ")
        return {**fields, "lastTransitionTime": since}
