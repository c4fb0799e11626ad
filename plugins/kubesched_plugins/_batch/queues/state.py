"""All that is known of the queues, which the profiles of a scheduler share."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from kubesched import Handle, Node, Pod
from kubesched_plugins._batch.line import Line
from kubesched_plugins._batch.queues.accounting.ledger import Entry, Ledger, queue_named_by
from kubesched_plugins._batch.queues.accounting.limits import Limits, Request
from kubesched_plugins._batch.queues.accounting.shares import Ranks, Shares
from kubesched_plugins._batch.queues.accounting.tree import DEFAULT, Branch, Queue, Tree
from kubesched_plugins._batch.queues.accounting.usage import MAX_RESOURCES, summed
from kubesched_plugins._batch.queues.groups import Groups, key_of
from kubesched_plugins._gangs.job_sort import JobOrder
from kubesched_plugins._gangs.readers.volcano import VolcanoReader
from kubesched_plugins._gangs.readers.volcano_phase import PodGroup


class QueueState:
    """For `handle.shared`. Implements the line's `Queues`."""

    def __init__(self, handle: Handle) -> None:
        self.handles: dict[object, Handle] = {}
        """Of the profiles that take part, by their plugin."""
        self.changed, self.upkeep = asyncio.Event(), asyncio.Lock()
        self.version = 0
        """Changes whenever the ledger does."""
        self.store, self.ledger = handle.store(Queue), Ledger(handle)
        self.groups = Groups(handle, self.ledger)
        self._handle, self._order, self._line = handle, handle.shared(JobOrder), handle.shared(Line)
        self._limits: Limits | None = None
        self._served = False
        self.ledger.on_change = self._counted
        handle.observe(Queue, self._queue_changed)
        handle.observe(Node, self._node_changed)
        handle.observe(PodGroup, self._group_changed)
        handle.observe_pending(self._pending_changed)

    def reset(self) -> None:
        """The tree has changed, or the profiles."""
        self._limits = None
        self.changed.set()

    @property
    def limits(self) -> Limits:
        if self._limits is None or self._served != self.store.served:
            self._served = self.store.served
            shares = Shares(self._handle, self.ledger, Tree(self.store), lru_cache(4096)(self._counted_in))
            self._limits = Limits(self.ledger, shares, self.groups.reservations, self._handle.nominees)
        return self._limits

    @property
    def shares(self) -> Shares:
        return self.limits.shares

    @property
    def tree(self) -> Tree:
        return self.limits.shares.tree

    def serves(self, scheduler_name: str) -> bool:
        return any(each.serves(scheduler_name) for each in self.handles.values())

    def queue_of(self, pod: Pod) -> str:
        """Empty for a system-critical pod."""
        return self.effective(self.ledger.queue_of(pod))

    def effective(self, queue: str) -> str:
        """Without the Queue API, all work is in `default`."""
        return DEFAULT if queue and not (self.store.served or self.store.forbidden) else queue

    def ranks(self) -> Ranks:
        return self.shares.ranks()

    def branch(self, queue: str, *, admitted: bool = False) -> Branch | str:
        """The queue, or why it takes no work. A closed one still serves the groups that it has admitted."""
        if branch := self.tree.branches.get(queue):
            return branch if admitted and not branch.children else branch.obstacle or branch
        if problem := self.tree.problems.get(queue):
            return f"queue {queue} is invalid: {problem}"
        if self.store.forbidden:
            return f"it needs Queue {queue}, but {self.store.forbidden}"
        return f"waiting for Queue {queue} to be created"

    def request(self, pods: Sequence[Pod]) -> Request | str:
        """What pods of one job ask of their queue, or why they cannot. They must not be critical."""
        pod, group = pods[0], VolcanoReader.key_of(pods[0])
        if len(pod.requests) > MAX_RESOURCES:
            return f"a pod in a queue can request at most {MAX_RESOURCES} resources"
        branch = self.branch(self.queue_of(pod), admitted=bool(group and self.groups.is_admitted(group)))
        if isinstance(branch, str):
            return branch
        amounts = summed(self.ledger.needed_by(pods))
        if group and (unfilled := self.groups.unfilled(group)):
            amounts |= Counter(unfilled)
        return Request(branch, amounts, self._order.key(pod), group, pods)

    def is_open(self, queue: str) -> bool:
        """Whether it takes any amount of work."""
        branch = self.tree.branches.get(queue)
        return not queue or bool(branch and not (branch.obstacle or branch.is_limited))

    def admits(self, group: PodGroup) -> bool:
        """A group in a queue with a limit waits for the leader's next round of admissions."""
        return self.is_open(self.effective(queue_named_by(group) or DEFAULT)) or self.groups.is_admitted(
            key_of(group)
        )

    def has_quota(self, pods: Sequence[Pod]) -> bool:
        if self.is_open(self.queue_of(pods[0])):
            return True
        request = self.request(pods)
        return not (isinstance(request, str) or self.limits.excess(request))

    def _counted_in(self, scheduler_name: str, queue: str) -> str:
        return self.effective(queue) if self.serves(scheduler_name) else ""

    def _counted(self, entry: Entry, sign: int) -> None:
        self.version += 1
        if self._limits:
            self._limits.shares.count(entry, sign)
        if entry.group and entry.pod.node_name:
            self.groups.review(entry.group)
        # Otherwise the upkeep has nothing to do.
        if (len(self.store) or self.groups.waiting) and not self._handle.only_asking:
            self.changed.set()

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if not (old and new and (old.spec, old.closed) == (new.spec, new.closed)):
            self.reset()
            self._line.on_new_terms(None)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        self.changed.set()
        if old and not (new and old.spec == new.spec):
            self._line.on_new_terms(old.key)

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        """A nominee counts against its queue's entitlement, although the ledger does not hold that."""
        if old and new and old.status.nominated_node_name != new.status.nominated_node_name:
            self.changed.set()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        alike = old and new and (old.spec, old.status.allocatable) == (new.spec, new.status.allocatable)
        if self._limits and not alike:
            self._limits.shares.nodes_changed()
            self.changed.set()
