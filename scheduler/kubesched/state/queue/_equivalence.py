"""Unschedulable pods that no plugin can tell apart, and that therefore fail or fit together."""

from collections import OrderedDict
from collections.abc import Collection, Hashable

from kubesched.state._columns import check
from kubesched.state.queue._pending import PendingPod, Pool


class EquivalenceClasses:
    """Only one of several identical pods is retried: the first of their class, its representative.

    The others wait for as long as it keeps failing in the same way. When it leaves, the next takes over.
    """

    def __init__(self) -> None:
        self.keys: dict[PendingPod, Hashable] = {}
        self._members: dict[Hashable, OrderedDict[PendingPod, None]] = {}

    def join(self, pending: PendingPod, key: Hashable) -> None:
        self.keys[pending] = key
        self._members.setdefault(key, OrderedDict())[pending] = None

    def leave(self, pending: PendingPod) -> PendingPod | None:
        """The new representative, if there is one. No hint has been asked about it, so it must be woken."""
        if pending not in self.keys:
            return None
        represented, key = self.is_represented(pending), self.keys.pop(pending)
        members = self._members[key]
        del members[pending]
        if not members:
            del self._members[key]
        return None if represented else next(iter(members), None)

    def promote(self, pending: PendingPod) -> None:
        """Make it the representative."""
        self._members[self.keys[pending]].move_to_end(pending, last=False)

    def is_represented(self, pending: PendingPod) -> bool:
        """Whether another pod stands for this one."""
        return pending in self.keys and next(iter(self._members[self.keys[pending]])) is not pending

    def clear(self) -> None:
        self.keys.clear()
        self._members.clear()

    def validate(self, pods: Collection[PendingPod]) -> None:
        members = {each: key for key, group in self._members.items() for each in group}
        check(members == self.keys and members.keys() <= set(pods), "equivalence classes")
        check(all(self._members.values()), "empty equivalence classes")
        check(all(each.pool is Pool.UNSCHEDULABLE for each in filter(self.is_represented, pods)), "members")
        check(all(each.pool is not Pool.GATED for each in members), "gated representatives")
