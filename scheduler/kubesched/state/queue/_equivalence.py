"""Unschedulable pods that no plugin can tell apart, and that so fail or fit together."""

from collections import OrderedDict
from collections.abc import Collection, Hashable

from kubesched.state._columns import check
from kubesched.state.queue._pending import PendingPod, Pool


class Cohorts:
    """The first of a cohort is its scout: it alone listens for changes and is tried again.

    The others sleep for as long as it keeps failing as one of them. When it leaves, the next takes over.
    """

    def __init__(self) -> None:
        self._members: dict[Hashable, OrderedDict[PendingPod, None]] = {}

    def join(self, pending: PendingPod, likeness: Hashable) -> None:
        pending._likeness = likeness
        self._members.setdefault(likeness, OrderedDict())[pending] = None

    def leave(self, pending: PendingPod) -> PendingPod | None:
        """The new scout, if there is one. It has heard nothing so far, and must be woken."""
        if pending._likeness is None:
            return None
        likeness, was_scout = pending._likeness, not self.follows(pending)
        members, pending._likeness = self._members[likeness], None
        del members[pending]
        if not members:
            del self._members[likeness]
        return next(iter(members), None) if was_scout else None

    def follows(self, pending: PendingPod) -> bool:
        return pending._likeness is not None and next(iter(self._members[pending._likeness])) is not pending

    def disband(self) -> None:
        while self._members:
            for pending in self._members.popitem()[1]:
                pending._likeness = None

    def validate(self, pods: Collection[PendingPod]) -> None:
        joined = {(each._likeness, each) for each in pods if each._likeness is not None}
        check(joined == {(key, each) for key, all in self._members.items() for each in all}, "cohorts")
        check(all(self._members.values()), "empty cohorts")
        check(all(each.pool is Pool.UNSCHEDULABLE for each in pods if self.follows(each)), "followers")
        check(all(each.pool is not Pool.GATED for _, each in joined), "gated scouts")
