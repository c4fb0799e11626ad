"""Which groups their queues have admitted, and what their `minResources` keep until their pods have it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from kubesched import Handle
from kubesched_plugins._batch.queues.accounting.ledger import Ledger, add, queue_named_by
from kubesched_plugins._batch.queues.accounting.limits import Reservation
from kubesched_plugins._batch.queues.accounting.tree import DEFAULT, Branch
from kubesched_plugins._batch.queues.accounting.usage import Usage, canonical
from kubesched_plugins._gangs.job_sort import JobKey
from kubesched_plugins._gangs.members import GroupKey
from kubesched_plugins._gangs.priority import PriorityClasses
from kubesched_plugins._gangs.readers.volcano import VolcanoReader
from kubesched_plugins._gangs.readers.volcano_phase import PodGroup

_ADMITTED = ("Inqueue", "Running", "Unknown")


class Groups:
    """A group is admitted for good once its phase says so, which is how a new leader knows."""

    def __init__(self, handle: Handle, ledger: Ledger) -> None:
        self._store, self._classes, self._ledger = handle.store(PodGroup), PriorityClasses(handle), ledger
        self.index = handle.shared(VolcanoReader.build_index)
        self.phases = Counter[tuple[str, str]]()
        """How many groups each queue has in each phase."""
        self.waiting = defaultdict[str, dict[GroupKey, None]](dict)
        """By queue, those that are not admitted."""
        self._unwritten: set[GroupKey] = set()  # They are admitted, and their phase does not say so yet.
        self._reserving = defaultdict[str, dict[GroupKey, Usage]](dict)
        self._started: dict[GroupKey, None] = {}
        self._queues: dict[GroupKey, str] = {}
        handle.observe(PodGroup, self._changed)

    def get(self, key: GroupKey) -> PodGroup | None:
        return self._store.get(key[1], key[0])

    def is_admitted(self, key: GroupKey) -> bool:
        return key in self._queues and key not in self.waiting.get(self._queues[key], ())

    def admit(self, key: GroupKey) -> None:
        self._unwritten.add(key)
        self.review(key)
        self.index.touch(key, urgent=True)

    def forget_unwritten(self) -> None:
        """Another leader may admit others."""
        while self._unwritten:
            self.review(self._unwritten.pop())

    def order(self, group: PodGroup) -> JobKey:
        named, members = (
            self._classes.get(group.spec.priority_class_name),
            self.index.members.get(key_of(group)),
        )
        of_pods = max((each.priority for each in members.traits), default=0) if members else 0
        priority = named.value if named else of_pods
        return JobKey(-priority, group.metadata.creation_timestamp or "", group.key, VolcanoReader.marking)

    def unfilled(self, key: GroupKey) -> Usage:
        """Once a member has succeeded the job is winding down, and needs no more than it has."""
        group, members = self.get(key), self.index.members.get(key)
        with suppress(ValueError):  # The group's own reader says so.
            if group and group.spec.min_resources and not (members and members.succeeded):
                wanted = Counter({canonical(name): each for name, each in group.min_resources().items()})
                return wanted - self._ledger.of_group.get(key, Counter())
        return {}

    def needed_to_start(self, key: GroupKey | None) -> Usage:
        """Its `minResources`, until one of its pods is placed."""
        return self.unfilled(key) if key and key not in self._ledger.of_group else {}

    def reservations(self, branch: Branch) -> Iterator[Reservation]:
        for key in self._reserving.get(branch.name, ()):
            yield from self._reservation(key)
        for child in branch.children:
            yield from self.reservations(child)

    def started(self) -> Iterator[Reservation]:
        for key in self._started:
            yield from self._reservation(key)

    def review(self, key: GroupKey) -> None:
        """File the group anew."""
        if (queue := self._queues.pop(key, None)) is not None:
            self._started.pop(key, None)
            for filed in (self.waiting, self._reserving):
                filed[queue].pop(key, None)
                if not filed[queue]:
                    del filed[queue]
        if (group := self.get(key)) is None or group.status.phase == "Completed":
            return
        queue, started = queue_named_by(group) or DEFAULT, key in self._ledger.of_group
        self._queues[key] = queue
        if not (started or group.status.phase in _ADMITTED or key in self._unwritten):
            self.waiting[queue][key] = None
        elif amounts := self.unfilled(key):
            self._reserving[queue][key] = amounts
            if started:
                self._started[key] = None

    def _reservation(self, key: GroupKey) -> Iterator[Reservation]:
        group, members = self.get(key), self.index.members.get(key)
        if group and not (members and members.succeeded):
            amounts = self._reserving[self._queues[key]][key]
            yield Reservation(key, self.order(group), key in self._started, amounts, self._queues[key])

    def _changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        for group, sign in ((old, -1), (new, 1)):
            if group:
                place = queue_named_by(group) or DEFAULT, group.status.phase or "Pending"
                add(self.phases, [(place, 1)], sign)
        if group := new or old:
            if not new or new.status.phase not in ("", "Pending"):
                self._unwritten.discard(key_of(group))
            self.review(key_of(group))


def key_of(group: PodGroup) -> GroupKey:
    return group.namespace, group.name
