"""Pod signatures: a plugin's result for a node is reused for later pods with the same signature."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from kubesched.framework._nodes import IntArray
from kubesched.framework._plugin import Plugin
from kubesched.framework._status import Status
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.runtime._supervisor import Supervisor
from kubesched.state.cache._view import HYPOTHETICAL, View

# A signature takes 16 bytes a node. Column hooks are quick to run again, so they keep fewer signatures.
_KEPT_PER_NODE, _KEPT_COLUMNS = 256, 16

NodeFilter: TypeAlias = Callable[[int, Supervisor], Awaitable[Status | None]]
"""Filters the node at a position."""


class ResultCache:
    """One Filter or Score hook's result for each node, for the pods of one signature.

    A result is valid until the node's generation changes. Statuses are stored as indexes into `statuses`.
    """

    def __init__(self, rows: int) -> None:
        self.generations, self._values = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
        self.statuses: list[Status | None] = [None]
        self._numbers: dict[Status | None, int] = {None: 0}

    async def get(
        self,
        nodes: View,
        compute: Callable[[View, IntArray], Awaitable[IntArray]],
        prefetch: Verdicts | None = None,
    ) -> IntArray:
        """The result for each node. `compute(view, positions)` supplies those that are missing or stale.

        With `prefetch`, the same call refreshes the stale results of all other nodes that are feasible in it.
        """
        values, stale = self._lookup(nodes)
        if not len(stale):
            return values
        if prefetch is None:
            values[stale] = fresh = await compute(nodes, stale)
            self._store(nodes, stale, fresh)
            return values
        cluster, cached = nodes.cluster, self.generations[: len(prefetch)]
        due = (cached != cluster.generations) & (cached > 0) & prefetch.feasible
        due[nodes.rows[stale]] = True
        (rows,) = due.nonzero()
        self._store(cluster, rows, await compute(cluster, rows))
        return self._values[nodes.rows]

    def wrap(self, nodes: View, compute: NodeFilter) -> NodeFilter:
        """Like `get`, for a search that takes one node at a time and may stop at any of them."""
        numbers, stale = self._lookup(nodes)
        numbers[stale] = -1

        async def cached(position: int, supervisor: Supervisor) -> Status | None:
            if (number := numbers.item(position)) >= 0:
                return self.statuses[number]
            status = await compute(position, supervisor)
            self._store(nodes, np.array([position]), self.numbers([status]))
            return status

        return cached

    def forget(self, rows: IntArray) -> None:
        self.generations[rows] = 0

    def numbers(self, statuses: Iterable[Status | None]) -> IntArray:
        numbers = []
        for status in statuses:
            if status not in self._numbers:
                self._numbers[status] = len(self.statuses)
                self.statuses.append(status)
            numbers.append(self._numbers[status])
        return np.array(numbers, np.int64)

    def distinct(self, numbers: IntArray) -> tuple[Sequence[Status | None], IntArray]:
        """The statuses that occur, and for each number its index among them."""
        if len(self.statuses) <= 8:
            return self.statuses, numbers
        used, which = np.unique(numbers, return_inverse=True)
        return [self.statuses[number] for number in used.tolist()], which

    def _lookup(self, nodes: View) -> tuple[IntArray, IntArray]:
        """The values for these nodes, and the positions at which they are missing or stale."""
        rows = nodes.rows
        return self._values[rows], (self.generations[rows] != nodes.generations).nonzero()[0]

    def _store(self, nodes: View, positions: IntArray, values: IntArray) -> None:
        rows = positions if nodes.is_cluster else nodes.rows[positions]
        generations = nodes.generations[positions]
        if nodes.hypothetical:  # Results for simulated nodes are not cached.
            real = generations != HYPOTHETICAL
            rows, generations, values = rows[real], generations[real], values[real]
        self.generations[rows], self._values[rows] = generations, values


class Signatures:
    """The result caches of one profile's plugins."""

    def __init__(self, plugins: Mapping[str, Plugin], signers: Iterable[Hook]) -> None:
        self._signers = {hook.plugin: hook for hook in signers}
        # By plugin, point and form, so that a column filter's deferred per-node checks are not cached.
        self._caches: dict[tuple[str, str, bool], OrderedDict[Hashable, ResultCache | None]] = {
            (name, point.title(), not hasattr(plugins[name], point)): OrderedDict()
            for name in self._signers
            for point in plugins[name].reusable
        }

    def cache_for(self, hook: Hook, pod: Pod, nodes: View) -> ResultCache | None:
        """The hook's results for pods with this pod's signature. None if they are not cached."""
        kept = self._caches.get((hook.plugin, hook.point, hook.columns))
        if kept is None or (signature := self._sign(hook.plugin, pod)) is None:
            return None
        seen, cache, rows = signature in kept, kept.pop(signature, None), nodes.cluster_size
        outgrown = cache and (len(cache.generations) < rows or len(cache.statuses) > 2 * rows + 8)
        # Caching a column hook pays only if the signature recurs, so it starts with the second pod.
        if outgrown or (cache is None and (seen or not hook.columns)):
            cache = ResultCache(rows + rows // 8)
        kept[signature] = cache
        if len(kept) > (_KEPT_COLUMNS if hook.columns else _KEPT_PER_NODE):
            kept.popitem(last=False)
        return cache

    def equivalence_key(self, plugins: Iterable[str], pod: Pod) -> Hashable:
        """Equal for pods that all of these plugins cannot tell apart. None unless they all sign."""
        signatures = []
        for name in plugins:
            if name not in self._signers or (signature := self._sign(name, pod)) is None:
                return None
            signatures.append((name, signature))
        return (pod.spec.scheduler_name, pod.priority, *signatures) if signatures else None

    def _sign(self, plugin: str, pod: Pod) -> Hashable:
        hook = self._signers[plugin]
        signature: Hashable = hook.plain(pod)
        try:
            hash(signature)
        except TypeError as error:
            raise hook.error(f"a signature must be hashable, such as a tuple of strings ({error})") from None
        return signature
