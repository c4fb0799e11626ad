"""Each group's pods, with running counts, so that no question about a group walks over its members."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from kubesched import Handle, Pod
from kubesched.objects import Object

T = TypeVar("T")
GroupKey: TypeAlias = tuple[str, ...]
"""The namespace and name of the object that describes a group, then whatever tells its groups apart."""

PODSET_PREFIX = "kueue.x-k8s.io/podset-"
_ROLE = "volcano.sh/task-spec"


class SucceededPod(Pod, frozen=True):
    """The scheduler's own watch leaves finished pods out."""

    field_selector = "status.phase=Succeeded"


class FailedPod(Pod, frozen=True):
    field_selector = "status.phase=Failed"


def role_of(pod: Pod) -> str:
    return pod.annotations.get(_ROLE) or pod.labels.get(_ROLE, "")


class Traits(NamedTuple):
    """What a member says that bears on its whole group. Most groups have one or two distinct values."""

    scheduler_name: str
    priority: int
    preemption_policy: str
    podset_annotations: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, pod: Pod) -> "Traits":
        podset = sorted(each for each in pod.annotations.items() if each[0].startswith(PODSET_PREFIX))
        return cls(pod.spec.scheduler_name, pod.priority, pod.spec.preemption_policy, tuple(podset))


@dataclass(eq=False)
class Members:
    pods: dict[str, Pod] = field(default_factory=dict)
    """Pending or bound, by UID."""
    succeeded: dict[str, Pod] = field(default_factory=dict)
    failed: int = 0
    running: int = 0
    unbound: int = 0
    placed: Counter[str] = field(default_factory=Counter)
    """By role, the members that have succeeded or are bound to stay."""
    present: Counter[str] = field(default_factory=Counter)
    """The same, with those that wait for a node."""
    traits: Counter[Traits] = field(default_factory=Counter)
    """Of the members that are neither finished nor terminating."""
    scheduler_names: Counter[str] = field(default_factory=Counter)
    """Of all members."""
    logged: set[str] = field(default_factory=set)
    """The warnings about the group that are in the log."""

    def count(self, pod: Pod, sign: int) -> None:
        """Add a pod with 1, or remove it with -1."""
        _add(self.scheduler_names, pod.spec.scheduler_name, sign)
        if pod.status.phase == "Failed":
            self.failed += sign
            return
        pods = self.succeeded if pod.finished else self.pods
        if sign > 0:
            pods[pod.uid] = pod
        else:
            del pods[pod.uid]
        self.running += sign * (pod.status.phase == "Running")
        if pod.terminating and not pod.finished:
            return
        _add(self.present, role_of(pod), sign)
        if pod.node_name or pod.finished:
            _add(self.placed, role_of(pod), sign)
        else:
            self.unbound += sign
        if not pod.finished:
            _add(self.traits, Traits.of(pod), sign)


def meets(counts: Counter[str], minimum: int, per_role: Mapping[str, int]) -> bool:
    return counts.total() >= max(minimum, 1) and all(counts[role] >= each for role, each in per_role.items())


def _add(counts: Counter[T], key: T, sign: int) -> None:
    counts[key] += sign
    if not counts[key]:
        del counts[key]


class GroupIndex:
    """The members of all the groups of one API. Profiles share it, across reloads."""

    def __init__(
        self,
        handle: Handle,
        kind: type[Object],
        key_of: Callable[[Pod], GroupKey | None],
        finished_kinds: tuple[type[Pod], ...],
    ) -> None:
        self.members: dict[GroupKey, Members] = {}
        self.member_listeners: list[Callable[[GroupKey, Pod | None, Pod | None], None]] = []
        self.group_listeners: list[Callable[[GroupKey, bool], None]] = []
        """Told whether to look at the group at once, or after a moment in which changes may add up."""
        self.rejections: dict[GroupKey, str] = {}
        """Why each group's last attempt failed."""
        self._key_of = key_of
        handle.observe(Pod, partial(self._pod_changed, False), stored=True)
        for each in finished_kinds:
            handle.observe(each, partial(self._pod_changed, True))
        handle.observe(kind, self._group_changed)

    def touch(self, key: GroupKey, *, urgent: bool) -> None:
        """Have the group's status worked out again."""
        for listener in self.group_listeners:
            listener(key, urgent)

    def _group_changed(self, old: Object | None, new: Object | None) -> None:
        if group := new or old:
            self.touch((group.namespace, group.name), urgent=old is None or new is None)

    def _pod_changed(self, finished: bool, old: Pod | None, new: Pod | None) -> None:
        keys: dict[GroupKey, Members] = {}
        for pod, sign in ((old, -1), (new, 1)):
            # The in-memory cluster shows a finished pod to both watches.
            if pod and (key := self._key_of(pod)) and pod.finished is finished:
                if key not in self.members:
                    self.members[key] = Members()
                keys[key] = self.members[key]
                keys[key].count(pod, sign)
        for key, members in keys.items():
            if not members.unbound:
                self.rejections.pop(key, None)
            if not members.scheduler_names:
                del self.members[key]
            for listener in self.member_listeners:
                listener(key, old, new)
