"""PreFilter and Filter: finding the nodes that a pod fits."""

import asyncio
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kubesched.decision._deferred_checks import DeferredChecks
from kubesched.decision._node_walk import NodeWalk
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray
from kubesched.framework._status import Code, Status
from kubesched.framework._verdicts import Rejection, Verdicts
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.runtime._profile import Profile
from kubesched.runtime._signatures import ResultCache
from kubesched.state.cache._view import View

_LARGE_POD_BYTES = 300_000  # Plugins are slow on such a pod, so yield to the event loop between them.


@dataclass(slots=True)
class Filters:
    """PreFilter's results, and the filters to run. Kept in the cycle state, so PostFilter can run them.

    It does not refer back to the state, so that an attempt's arrays are freed without a garbage collection.
    """

    profile: Profile
    pod: Pod
    hooks: list[Hook] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)
    rejection: Status | None = None
    """Set if PreFilter rejected the pod for all nodes."""
    names: Set[str] | None = None
    """The only nodes that the pod can fit, according to the plugins in `narrowed_by`."""
    narrowed_by: list[str] = field(default_factory=list)
    ran_per_node: bool = False
    """Per-node filters have run, so a node without a verdict may not have been asked about."""
    post_filter_rejecters: set[str] = field(default_factory=set)
    """The plugins that rejected nodes in PostFilter's simulations, such as with victims removed."""

    @staticmethod
    async def prepare(profile: Profile, state: CycleState, pod: Pod, nodes: View) -> "Filters":
        self = Filters(profile, pod)
        state.write(self)
        large = len(pod._json) > _LARGE_POD_BYTES
        for hook in profile.pre_filter:
            if large:
                await asyncio.sleep(0)
            result = await hook(state, pod, nodes) if hook.is_async else hook.plain(state, pod, nodes)
            if result is None:
                continue
            if isinstance(result, Status) and result.code is Code.SKIP:
                self.skipped.add(hook.plugin)
            elif isinstance(result, Set):
                self._narrow(hook.plugin, result)
            elif not isinstance(result, Status):
                raise hook.error(
                    f"returned {type(result).__name__} instead of a Status, a set of node names or None"
                )
            elif status := hook.status(result):
                self.rejection = status
            # Go on if preemption might resolve the rejection: it needs every plugin's PreFilter state.
            if self.rejection and self.rejection.code is not Code.UNSCHEDULABLE:
                break
        self.hooks = [hook for hook in profile.filter if hook.plugin not in self.skipped]
        return self

    async def run(
        self, state: CycleState, nodes: View, order: IntArray, wanted: int
    ) -> tuple[Verdicts, IntArray]:
        """The verdicts, and the first `wanted` feasible positions in `order`.

        The verdicts are complete if none is feasible or all are wanted. Otherwise per-node plugins have been
        asked no more than was needed.
        """
        # Nominated pods must still fit, but the pod may not rely on them: it has to pass with and without.
        with_nominated, nominated_at = nodes.with_nominees(self.pod) or (nodes, None)
        deferred = DeferredChecks()
        verdicts = await self._by_columns(state, with_nominated, deferred)
        if nominated_at is not None:
            again = np.unique(nominated_at[verdicts.feasible[nominated_at]])
            if len(again):
                verdicts.adopt(again, await self._by_columns(state, nodes.select(again), deferred))
        found = order[verdicts.feasible[order]] if verdicts._rejects_any else order

        hooks = [*deferred.among(self.hooks)] if deferred else self.hooks
        if per_node := [hook for hook in hooks if not hook.columns]:
            self.ran_per_node = True
            walk = NodeWalk(self.profile, state, self.pod, nodes, with_nominated, verdicts)
            found = await walk.run(per_node, found, wanted)
            if not len(found) or wanted >= len(order):
                for earlier, positions in list(self._earlier_filters(hooks, verdicts, order)):
                    await walk.run(earlier, positions, len(positions))
        return verdicts, found[:wanted]

    def _narrow(self, plugin: str, names: Set[str]) -> None:
        self.names = names if self.names is None else self.names & names
        self.narrowed_by = sorted([*self.narrowed_by, plugin])
        if not self.names:
            who = f"plugin(s) [{' '.join(self.narrowed_by)}] simultaneously"
            reason = f"node(s) didn't satisfy {who if len(self.narrowed_by) > 1 else f'plugin {plugin}'}"
            self.rejection = Status.unresolvable(reason)._from(plugin)

    async def _by_columns(self, state: CycleState, nodes: View, deferred: DeferredChecks) -> Verdicts:
        verdicts, large = Verdicts(len(nodes)), len(self.pod._json) > _LARGE_POD_BYTES
        for hook in self.hooks:
            if not hook.columns:
                continue
            if large:
                await asyncio.sleep(0)
            if cache := self.profile.signatures.cache_for(hook, self.pod, nodes):
                numbers = await cache.get(nodes, partial(self._for_cache, state, hook, cache, deferred))
                if checks := deferred.get(hook):  # These nodes have no result yet.
                    cache.forget(nodes.rows[nodes.named(set[str]().union(*checks.values()))])
                (undecided,) = verdicts.feasible.nonzero()
                verdicts._set_each(undecided, *cache.distinct(numbers[undecided]))
            else:
                arguments = state, self.pod, nodes
                rejections = await hook(*arguments) if hook.is_async else hook.plain(*arguments)
                _record(hook, rejections, nodes, verdicts, deferred)
        return verdicts

    async def _for_cache(
        self,
        state: CycleState,
        hook: Hook,
        cache: ResultCache,
        deferred: DeferredChecks,
        nodes: View,
        positions: IntArray,
    ) -> IntArray:
        changed, verdicts = nodes.select(positions), Verdicts(len(positions))
        _record(hook, await hook(state, self.pod, changed), changed, verdicts, deferred)
        return cache.numbers([None, *verdicts._statuses[1:]])[verdicts._index]

    @staticmethod
    def _earlier_filters(
        hooks: list[Hook], verdicts: Verdicts, order: IntArray
    ) -> Iterator[tuple[list[Hook], IntArray]]:
        """The per-node filters before each column filter, with the nodes that the column filter rejected.

        Column filters run first. Running these afterwards makes the reasons follow profile order.
        """
        for index, hook in enumerate(hooks):
            if hook.columns and (earlier := [each for each in hooks[:index] if not each.columns]):
                yield earlier, order[verdicts._rejected_by(hook.plugin)[order]]


def _record(
    hook: Hook, rejections: object, nodes: View, verdicts: Verdicts, deferred: DeferredChecks
) -> None:
    if rejections is None:
        return
    if not isinstance(rejections, list) and (
        isinstance(rejections, Rejection | np.ndarray) or not isinstance(rejections, Iterable)
    ):
        raise hook.error(f"returned {type(rejections).__name__} instead of yielding or listing Rejections")
    try:
        for mask, answer, cumulative in rejections:
            if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != (len(verdicts),):
                raise hook.error(
                    f"a Rejection's mask must be an array of {len(verdicts)} booleans, one for each node"
                )
            if callable(answer):
                deferred.add(hook, answer, nodes, mask & verdicts.feasible)
            elif np.count_nonzero(mask) and (status := hook.status(answer)):
                (verdicts._accumulate if cumulative else verdicts.reject)(mask, status)
    except Exception as error:
        raise hook.crashed(error) from error
