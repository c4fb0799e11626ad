"""The nodes as dense rows of columns, with the values derived from their Node objects."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import chain, count, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kubesched.framework._nodes import IntArray
from kubesched.objects import Node, Pod
from kubesched.objects._quantity import MAX_AMOUNT
from kubesched.state._columns import Columns, Scalar, check, frozen
from kubesched.state.cache._node_entry import NO_ROW, PODS, NodeEntry
from kubesched.state.cache._node_labels import NodeLabels, rows_of

NO_PRIORITY = 1 << 32
SCORED = ("cpu", "memory")
_DERIVED_LIMIT = 512
_RARE = 16  # For a label on at most this many nodes, computing the domains is cheaper than caching them.


@dataclass(slots=True)
class _Derived:
    """A column computed from the Node objects. Its function is not stored: that could keep a pod alive."""

    values: NDArray[Any]
    version: int = -1
    codes: dict[str, int] = field(default_factory=dict)  # For a label: its values' numbers, from 1.


class NodeTable:
    """Rows have no gaps, so that the whole cluster is a slice of each column and is never copied."""

    def __init__(self) -> None:
        self.entries: list[NodeEntry] = []
        self.columns = Columns(dense=128)
        self.labels = NodeLabels()
        self.version = 0  # Counts changes to Node objects and to rows.
        self._generations = count(1)
        self._derived: OrderedDict[Hashable, _Derived] = OrderedDict()
        self._zones: dict[tuple[str, str], dict[str, NodeEntry]] = {}
        self._order: IntArray | None = None

    def append(self, entry: NodeEntry) -> None:
        entry.row = len(self.entries)
        self.entries.append(entry)
        self.columns.reserve(len(self.entries))
        self._join_zone(entry)
        self._write_row(entry)

    def update(self, entry: NodeEntry, node: Node) -> None:
        moved = zone_of(node) != zone_of(entry.node)
        if moved:
            self._leave_zone(entry)
        if node.labels != entry.labels:
            self.labels.remove(entry.row, entry.labels)
            self.labels.add(entry.row, node.labels)
        for name in entry.allocatable.keys() - node.status.allocatable.keys():
            self.columns.put(("allocatable", name), entry.row, 0)
        entry.set_node(node)
        if moved:
            self._join_zone(entry)
        self._write_node(entry)

    def remove(self, entry: NodeEntry) -> None:
        """The last row moves into the gap."""
        self._leave_zone(entry)
        last = self.entries.pop()
        for each in {entry, last}:
            self._clear_row(each)
        self.version += 1
        if last is not entry:
            last.row = entry.row
            self.entries[last.row] = last
            self._write_row(last)
        entry.row = NO_ROW

    def column(self, name: Hashable) -> IntArray:
        """Read-only, with one entry for each node."""
        return self.columns.read(name)[: len(self.entries)]

    def bump_generation(self, entry: NodeEntry) -> None:
        """Invalidate the cached plugin results for a node, after a change to it or its pods."""
        self.columns["generation"][entry.row] = next(self._generations)

    def pod_added(self, entry: NodeEntry, pod: Pod) -> None:
        self._write_requested(entry, pod.requests)
        lowest = self.columns["lowest priority"]
        if pod.priority < lowest[entry.row]:
            lowest[entry.row] = pod.priority

    def pod_removed(self, entry: NodeEntry, pod: Pod) -> None:
        self._write_requested(entry, pod.requests)
        self.columns["lowest priority"][entry.row] = lowest_priority(entry)

    def order_from(self, start: int) -> IntArray:
        """The rows in sampling order, which takes a node from each zone in turn and goes round."""
        if self._order is None:
            turns = chain.from_iterable(zip_longest(*(zone.values() for zone in self._zones.values())))
            # Twice over, so that every rotation is a slice.
            self._order = frozen(np.tile(np.array([entry.row for entry in turns if entry], np.int64), 2))
        start %= max(len(self.entries), 1)
        return self._order[start : start + len(self.entries)]

    def order_restorer(self) -> Callable[[], None]:
        """Moving a node to another zone and back does not restore the sampling order. This function does."""
        zones = {zone: entries.copy() for zone, entries in self._zones.items()}

        def restore() -> None:
            self._zones, self._order = zones, None

        return restore

    def derive(self, key: Hashable, compute: Callable[[Node], Any], dtype: type[Scalar]) -> NDArray[Scalar]:
        derived = self._derived.get(key)
        if derived is None:
            derived = self._derived[key] = _Derived(np.empty(0, dtype))
        self._derived.move_to_end(key)
        if derived.version != self.version:
            values = derived.values.copy()
            values.resize(len(self.entries), refcheck=False)
            (stale,) = (self.columns["version"][: len(values)] > derived.version).nonzero()
            nodes = [self.entries[row].node for row in stale.tolist()]
            values[stale] = np.fromiter(map(compute, nodes), values.dtype, len(nodes))
            derived.values, derived.version = frozen(values), self.version
        return derived.values

    def domains(self, label: str, default: str | None) -> IntArray:
        key = (NodeTable, label, default)
        known = self._derived.get(key)
        if known is not None and known.version == self.version:
            self._derived.move_to_end(key)
            return known.values
        holders = self.labels.having(label)
        if holders.bit_count() <= _RARE and holders.bit_count() * 2 <= len(self.entries):
            self._derived.pop(key, None)
            return self._rare_domains(label, default, holders)
        # Start afresh once the values of deleted nodes, mostly host names, have piled up.
        if known is None or len(known.codes) > 2 * len(self.entries) + 64:
            known = self._derived[key] = _Derived(np.empty(0, np.int64))
        codes = known.codes

        def number(node: Node) -> int:
            value = node.metadata.labels.get(label, default)
            return 0 if value is None else codes.setdefault(value, len(codes) + 1)

        return self.derive(key, number, np.int64)

    def trim(self) -> None:
        """Forget the least recently used derived values. Not within a cycle: domains would be renumbered."""
        while len(self._derived) > _DERIVED_LIMIT:
            self._derived.popitem(last=False)

    def validate(self) -> None:
        check([entry.row for entry in self.entries] == list(range(len(self.entries))), "row numbers")
        check(sorted(self.order_from(0).tolist()) == list(range(len(self.entries))), "sampling order")
        check(all(entry.name in self._zones[zone_of(entry.node)] for entry in self.entries), "zones")
        fresh = NodeTable()
        for entry in self.entries:
            fresh.append(entry)
        for name in (self.columns.names() | fresh.columns.names()) - {"version", "generation"}:
            ours, theirs = (np.trim_zeros(table.columns.read(name), "b") for table in (self, fresh))
            check(np.array_equal(ours, theirs), f"column {name}")
        check(self.labels == fresh.labels, "node labels")
        for key, known in list(self._derived.items()):
            if known.codes and isinstance(key, tuple):
                _, label, default = key
                values = [entry.labels.get(label, default) for entry in self.entries]
                pairs = set(zip(self.domains(label, default).tolist(), values, strict=True))
                check(len(pairs) == len(set(values)) == len(dict(pairs)), f"domains of {label}")

    def _rare_domains(self, label: str, default: str | None, holders: int) -> IntArray:
        size = len(self.entries)
        if default is None and not holders:
            return self.column(None)
        codes = {} if default is None else {default: 1}
        domains = np.full(size, len(codes), np.int64)
        for row in rows_of(holders):
            domains[row] = codes.setdefault(self.entries[row].labels[label], len(codes) + 1)
        return frozen(domains)

    def _clear_row(self, entry: NodeEntry) -> None:
        self.labels.remove(entry.row, entry.labels)
        for side, names in (("allocatable", entry.allocatable), ("requested", entry.requested)):
            for name in names:
                self.columns.put((side, name), entry.row, 0)
        for fixed in ("version", "generation", "lowest priority", *(("scoring", name) for name in SCORED)):
            self.columns[fixed][entry.row] = 0

    def _write_row(self, entry: NodeEntry) -> None:
        self.labels.add(entry.row, entry.labels)
        self._write_node(entry)
        self._write_requested(entry, entry.requested)
        self.columns["lowest priority"][entry.row] = lowest_priority(entry)

    def _write_node(self, entry: NodeEntry) -> None:
        self.version += 1
        self.columns["version"][entry.row] = self.version
        self.bump_generation(entry)
        for name, amount in entry.allocatable.items():
            self.columns.put(("allocatable", name), entry.row, amount)

    def _write_requested(self, entry: NodeEntry, resources: Iterable[str]) -> None:
        columns, row = self.columns, entry.row
        self.bump_generation(entry)
        for name in (*resources, PODS):
            amount = entry.requested[name]
            columns.put(("requested", name), row, amount if amount < MAX_AMOUNT else MAX_AMOUNT)
        for name in SCORED:
            amount = entry.scoring[name]
            columns["scoring", name][row] = amount if amount < MAX_AMOUNT else MAX_AMOUNT

    def _join_zone(self, entry: NodeEntry) -> None:
        self._zones.setdefault(zone_of(entry.node), {})[entry.name] = entry
        self._order = None

    def _leave_zone(self, entry: NodeEntry) -> None:
        zone = zone_of(entry.node)
        del self._zones[zone][entry.name]
        if not self._zones[zone]:
            del self._zones[zone]
        self._order = None


def lowest_priority(entry: NodeEntry) -> int:
    return min([pod.spec.priority for pod in entry.placed.values()], default=NO_PRIORITY)


def zone_of(node: Node) -> tuple[str, str]:
    region, zone = (
        node.labels.get(f"failure-domain.beta.kubernetes.io/{level}")
        or node.labels.get(f"topology.kubernetes.io/{level}", "")
        for level in ("region", "zone")
    )
    return region, zone
