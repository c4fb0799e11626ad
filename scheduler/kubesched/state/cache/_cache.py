"""The scheduler cache."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from kubesched.framework._nodes import IntArray
from kubesched.objects import Node, Object, Pod
from kubesched.state._columns import check
from kubesched.state.cache._label_index import LabelIndex
from kubesched.state.cache._node_entry import NO_ROW, NodeEntry
from kubesched.state.cache._node_table import NodeTable, zone_of
from kubesched.state.cache._pod_table import PodTable, as_array
from kubesched.state.cache._store import ObjectStore
from kubesched.state.cache._term_index import TermIndex
from kubesched.state.cache._undo import UndoLog


class Cache:
    """Nodes, the pods on them, nominations and other watched objects. Pods are keyed by UID.

    A pod's life here:

        assume ──> assumed ── put_pod ──> confirmed ── remove_pod ──> gone
                      └────── forget or remove_pod ─────────────────> gone

    An assumed pod never expires: only the outcome of its binding, or the watch, can say where it is.
    Pods on a node that does not exist are kept, and count for nothing until it does.

    Inside `undo.transaction()`, changes to pods, nominations and existing nodes are tentative.
    """

    def __init__(self) -> None:
        self.node_table = NodeTable()
        self.pod_table = PodTable()
        self.labels = LabelIndex(self.pod_table)
        self.terms = TermIndex()
        self.undo = UndoLog()
        self.stores: defaultdict[type[Object], ObjectStore[Any]] = defaultdict(
            partial(ObjectStore, self.undo)
        )
        self.assumed: set[str] = set()
        self.victims: set[str] = set()
        """Pods that we are preempting. The watch may not show that yet."""
        self.awaited: dict[str, str] = {}
        """The victims that a gang waits for, by UID, with the name of that gang."""
        self.pod_observers: list[Callable[[Pod | None, Pod | None], None]] = []
        self._entries: dict[str, NodeEntry] = {}
        self._placed: dict[str, int] = {}
        self._nominated: dict[str, int] = {}
        self._nominated_slots: IntArray | None = None
        # What an open transaction has changed, as it was before.
        self.original_nodes: dict[str, NodeEntry] = {}
        self._original_pods: dict[str, Pod | None] = {}
        self._original_nominees: dict[str, Pod | None] = {}
        self._evicted_slots: set[int] = set()  # They stay taken, since the original nodes refer to them.

    # Nodes

    def node(self, name: str) -> NodeEntry | None:
        if name in self.original_nodes and self.undo.outside:
            return self.original_nodes[name]
        entry = self._entries.get(name)
        return entry if entry and entry.row != NO_ROW else None

    def put_node(self, node: Node) -> None:
        entry = self._entry(node.name)
        if self.undo.recording:
            assert entry.row != NO_ROW, "a transaction can only change a node that exists"
            self._keep_original_node(node.name)
            if zone_of(node) != zone_of(entry.node):
                self.undo.add(self.node_table.order_restorer())
            self.undo.add(partial(self.put_node, entry.node))
        if entry.row != NO_ROW:
            self.node_table.update(entry, node)
            return
        entry.set_node(node)
        self.node_table.append(entry)
        self._attach(entry)

    def remove_node(self, name: str) -> None:
        entry = self.node(name)
        if entry is None:
            return
        shifted = dict.fromkeys((entry, self.node_table.entries[-1]))
        for each in shifted:
            for slot, pod in each.placed.items():
                self._unindex(slot, pod, each.row)
        self.node_table.remove(entry)
        for each in shifted:
            self._attach(each)
        self._release(entry)

    # Pods

    @property
    def pod_count(self) -> int:
        if self._original_pods and self.undo.outside:
            originals = self._original_pods.items()
            return len(self._placed) + sum(bool(pod) - (uid in self._placed) for uid, pod in originals)
        return len(self._placed)

    def pods(self) -> Iterator[Pod]:
        if self._original_pods and self.undo.outside:
            return filter(None, map(self.pod, {**self._placed, **self._original_pods}))
        return map(self.pod_table.pods.__getitem__, self._placed.values())

    def pod(self, uid: str) -> Pod | None:
        if uid in self._original_pods and self.undo.outside:
            return self._original_pods[uid]
        slot = self._placed.get(uid)
        return None if slot is None else self.pod_table.pods[slot]

    def put_pod(self, pod: Pod) -> None:
        """Add or update a pod that is confirmed on its node, replacing any assumed version."""
        self._set(pod.uid, pod, assumed=False)

    def assume(self, pod: Pod, node_name: str) -> Pod:
        """Count the pod on a node ahead of its binding. Also refreshes a pod that is already assumed."""
        placed = pod.with_spec(node_name=node_name)
        self._set(pod.uid, placed, assumed=True)
        return placed

    def forget(self, uid: str) -> Pod | None:
        """Remove the pod if it is only assumed."""
        return self.remove_pod(uid) if uid in self.assumed else None

    def remove_pod(self, uid: str) -> Pod | None:
        pod = self.pod(uid)
        self._set(uid, None, assumed=False)
        if not self.undo.recording:
            self.victims.discard(uid)
            self.awaited.pop(uid, None)
        return pod

    def is_victim(self, pod: Pod) -> bool:
        """Whether the pod is leaving because this scheduler, or another, preempted it."""
        condition = pod.condition("DisruptionTarget") if pod.terminating else None
        marked = condition and condition.status == "True" and condition.reason == "PreemptionByScheduler"
        return bool(marked) or pod.uid in self.victims

    # Nominations

    @property
    def nominated_slots(self) -> IntArray:
        if self._nominated_slots is None:
            self._nominated_slots = as_array(self._nominated.values())
        return self._nominated_slots

    def nomination_slot(self, uid: str) -> int | None:
        return self._nominated.get(uid)

    def nominee(self, uid: str) -> Pod | None:
        """The pod as it would be on the node that is held for it."""
        if uid in self._original_nominees and self.undo.outside:
            return self._original_nominees[uid]
        slot = self._nominated.get(uid)
        return None if slot is None else self.pod_table.pods[slot]

    def nominees(self, node_name: str) -> list[Pod]:
        entry = self._entries.get(node_name)
        return [self.pod_table.pods[slot] for slot in sorted(entry.nominated)] if entry else []

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Nominate the pod to a node. An empty name clears its nomination."""
        old = self.nominee(pod.uid)
        if old is None and not node_name:
            return
        if self.undo.recording:
            self.undo.keep_original(self._original_nominees, pod.uid, lambda: old)
            self.undo.add(partial(self.nominate, old or pod, old.node_name if old else ""))
        self._nominated_slots = None
        if old is not None:
            slot, entry = self._nominated.pop(pod.uid), self._entries[old.node_name]
            entry.nominated.remove(slot)
            self.pod_table.remove(slot)
            self._release(entry)
        if node_name:
            entry = self._entry(node_name)
            slot = self._nominated[pod.uid] = self.pod_table.add(pod.with_spec(node_name=node_name), entry)
            entry.nominated.add(slot)

    def validate(self) -> None:
        """Recompute every index from the objects, and raise AssertionError where one differs."""
        pods = self.pod_table.pods
        slots = [*self._placed.values(), *self._nominated.values(), *self._evicted_slots]
        check(sorted(slots) == sorted(pods), "pod slots")
        check(self.assumed <= self._placed.keys(), "assumed pods")
        check(self.nominated_slots.tolist() == list(self._nominated.values()), "nominated slots")
        fresh = {entry.name: NodeEntry(entry.name) for entry in self.node_table.entries}
        for uid, slot in (*self._placed.items(), *self._nominated.items()):
            pod = pods[slot]
            check(pod.uid == uid and self.pod_table.entries[slot] is self._entries[pod.node_name], repr(pod))
            entry = fresh.setdefault(pod.node_name, NodeEntry(pod.node_name))
            entry.add(slot, pod) if self._placed.get(uid) == slot else entry.nominated.add(slot)
        check(fresh.keys() == self._entries.keys(), "node entries")
        for name, entry in self._entries.items():
            for part in ("placed", "nominated", "requested", "scoring"):
                check(getattr(entry, part) == getattr(fresh[name], part), f"{part} of node {name}")
        self.node_table.validate()
        self.pod_table.validate()
        entries = self.node_table.entries
        self.labels.validate({slot: pod for entry in entries for slot, pod in entry.placed.items()})
        self.terms.validate((pod, entry.row) for entry in entries for pod in entry.pods)
        for store in self.stores.values():
            store.validate()

    def _set(self, uid: str, new: Pod | None, *, assumed: bool) -> None:
        old, tentative = self.pod(uid), self.undo.recording
        if tentative:
            self.undo.keep_original(self._original_pods, uid, lambda: old)
            for pod in filter(None, (old, new)):
                self._keep_original_node(pod.node_name)
            self.undo.add(partial(self._tell_observers, new, old))
            self.undo.add(partial(self.assumed.add if uid in self.assumed else self.assumed.discard, uid))
        if assumed:
            self.assumed.add(uid)
        else:
            self.assumed.discard(uid)
        if old and new and not tentative and _indexed_alike(old, new):
            slot = self._placed[uid]
            entry = self.pod_table.entries[slot]
            entry.replace(slot, new)
            self.pod_table.replace(slot, new)
            if entry.row != NO_ROW:
                self.node_table.bump_generation(entry)
        else:
            if old:
                self._remove(old, tentative=tentative)
            if new:
                self._add(new)
                if tentative:
                    self.undo.add(partial(self._remove, new))
        self._tell_observers(old, new)

    def _tell_observers(self, old: Pod | None, new: Pod | None) -> None:
        for observer in self.pod_observers if old or new else ():
            observer(old, new)

    def _add(self, pod: Pod, slot: int | None = None) -> None:
        entry = self._entry(pod.node_name)
        slot = self._placed[pod.uid] = self.pod_table.add(pod, entry) if slot is None else slot
        entry.add(slot, pod)
        if entry.row != NO_ROW:
            self.node_table.pod_added(entry, pod)
            self._index(slot, pod, entry.row)

    def _remove(self, pod: Pod, *, tentative: bool = False) -> None:
        slot, entry = self._placed.pop(pod.uid), self._entries[pod.node_name]
        if tentative:
            self._evicted_slots.add(slot)
            self.undo.add(partial(self._put_back, pod, slot, [*entry.placed]))
        entry.remove(slot)
        if entry.row != NO_ROW:
            self.node_table.pod_removed(entry, pod)
            self._unindex(slot, pod, entry.row)
        if not tentative:
            self.pod_table.remove(slot)
        self._release(entry)

    def _put_back(self, pod: Pod, slot: int, order: list[int]) -> None:
        """Undo a tentative removal. The order of the node's pods is restored: it breaks victims' ties."""
        self._evicted_slots.remove(slot)
        self._add(pod, slot)
        entry = self._entries[pod.node_name]
        entry.placed = {each: entry.placed[each] for each in order}
        self.pod_table.entries.update(dict.fromkeys(order, entry))  # A missing node's entry is made anew.

    def _keep_original_node(self, name: str) -> None:
        if entry := self.node(name):
            self.undo.keep_original(self.original_nodes, name, entry.copy)

    def _index(self, slot: int, pod: Pod, row: int) -> None:
        self.labels.add(slot, pod, row)
        self.terms.change(pod, row, 1)

    def _unindex(self, slot: int, pod: Pod, row: int) -> None:
        self.labels.remove(slot, pod, row)
        self.terms.change(pod, row, -1)

    def _attach(self, entry: NodeEntry) -> None:
        self.pod_table.follow(entry)
        if entry.row != NO_ROW:
            for slot, pod in entry.placed.items():
                self._index(slot, pod, entry.row)

    def _entry(self, name: str) -> NodeEntry:
        entry = self._entries.get(name)
        if entry is None:
            entry = self._entries[name] = NodeEntry(name)
        return entry

    def _release(self, entry: NodeEntry) -> None:
        if entry.row == NO_ROW and not entry.placed and not entry.nominated:
            del self._entries[entry.name]


def _indexed_alike(old: Pod, new: Pod) -> bool:
    """Most updates, a confirmed binding among them, change nothing that is indexed."""
    return (
        old.spec.node_name == new.spec.node_name
        and old.spec.priority == new.spec.priority
        and old.spec.affinity == new.spec.affinity
        and old.metadata.labels == new.metadata.labels
        and old.terminating == new.terminating
        and old.requests == new.requests
        and old.scoring_requests == new.scoring_requests
    )
