"""PreFilter and Filter: finding the nodes that a pod fits."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import takewhile
from time import perf_counter

import numpy as np

from kubesched.engine._hook import Hook
from kubesched.engine._profile import Profile
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray, NodeInfo
from kubesched.framework._status import Code, Status
from kubesched.framework._verdicts import Rejection, Verdicts
from kubesched.objects import Pod
from kubesched.state._view import View


@dataclass(slots=True)
class Filters:
    """What PreFilter left to do for one pod. It is kept in the cycle state, for PostFilter's questions."""

    profile: Profile
    state: CycleState
    pod: Pod
    hooks: list[Hook] = field(default_factory=list)
    rejection: Status | None = None
    """The pod fits nowhere."""
    names: Set[str] | None = None
    """It can fit only on these nodes, says `narrowed_by`."""
    narrowed_by: list[str] = field(default_factory=list)

    @staticmethod
    async def prepare(profile: Profile, state: CycleState, pod: Pod, nodes: View) -> "Filters":
        self = Filters(profile, state, pod)
        state.write(self)
        skipped = set()
        for hook in profile.pre_filter:
            result = await hook(state, pod, nodes)
            if result is None:
                continue
            if isinstance(result, Status) and result.code is Code.SKIP:
                skipped.add(hook.plugin)
            elif isinstance(result, Set):
                self._narrow(hook.plugin, result)
            elif status := hook.status(result):
                self.rejection = status
            # After a rejection that preemption might cure, it needs the other plugins' state.
            if self.rejection and self.rejection.code is not Code.UNSCHEDULABLE:
                break
        self.hooks = [hook for hook in profile.filter if hook.plugin not in skipped]
        return self

    async def run(self, nodes: View, order: IntArray, wanted: int) -> tuple[Verdicts, IntArray]:
        """The verdicts, and the first `wanted` feasible positions in `order`.

        The verdicts are complete if none is feasible or all are wanted. Otherwise per-node plugins have been
        asked no more than was needed.
        """
        # Nominated pods must still fit, but the pod may not rely on them: it has to pass with and without.
        crowded, contested = nodes.with_nominees(self.pod) or (nodes, None)
        verdicts = await self._by_columns(crowded)
        if contested is not None:
            again = np.unique(contested[verdicts.feasible[contested]])
            if len(again):
                verdicts.adopt(again, await self._by_columns(nodes.select(again)))
        found = order[verdicts.feasible[order]] if verdicts._rejects_any else order

        per_node = [hook for hook in self.hooks if not hook.columns]
        if per_node:
            infos = _infos(nodes, crowded)
            found = await self._by_node(
                ((each, per_node) for each in found.tolist()), infos, verdicts, wanted
            )
            if not len(found) or wanted >= len(order):
                await self._by_node(self._overtaken(verdicts, order), infos, verdicts, len(order))
        return verdicts, found[:wanted]

    def _narrow(self, plugin: str, names: Set[str]) -> None:
        self.names = names if self.names is None else self.names & names
        self.narrowed_by = sorted([*self.narrowed_by, plugin])
        if not self.names:
            who = f"plugin(s) [{' '.join(self.narrowed_by)}] simultaneously"
            reason = f"node(s) didn't satisfy {who if len(self.narrowed_by) > 1 else f'plugin {plugin}'}"
            self.rejection = Status.unresolvable(reason)._from(plugin)

    async def _by_columns(self, nodes: View) -> Verdicts:
        verdicts = Verdicts(len(nodes))
        for hook in self.hooks:
            if hook.columns:
                rejections = await hook(self.state, self.pod, nodes)
                try:
                    _record(hook, rejections, verdicts)
                except Exception as error:
                    raise hook.crashed(error) from error
        return verdicts

    def _overtaken(self, verdicts: Verdicts, order: IntArray) -> Iterator[tuple[int, Sequence[Hook]]]:
        """Columns ran first. The per-node plugins that stand before a rejecting one have the first word."""
        earlier = {
            hook.plugin: [each for each in self.hooks[:index] if not each.columns]
            for index, hook in enumerate(self.hooks)
            if hook.columns
        }
        asked = np.array([bool(earlier.get(status.plugin)) for status in verdicts._statuses])[verdicts._index]
        return ((each, earlier[verdicts[each].plugin]) for each in order[asked[order]].tolist())

    async def _by_node(
        self,
        work: Iterable[tuple[int, Sequence[Hook]]],
        infos: Callable[[int], tuple[NodeInfo, ...]],
        verdicts: Verdicts,
        wanted: int,
    ) -> IntArray:
        state, pod = self.state, self.pod
        passed: list[tuple[int, int]] = []
        spent = dict.fromkeys(self.hooks, 0.0)

        def passes(position: int, hooks: Sequence[Hook]) -> bool:
            for node in infos(position):
                for hook in hooks:
                    began = perf_counter()
                    try:
                        result = hook.method(state, pod, node)
                    except Exception as error:
                        raise hook.crashed(error) from error
                    spent[hook] += perf_counter() - began
                    if result is not None and (status := hook.status(result)):
                        verdicts._set(position, status)
                        return False
            return True

        async def check(item: tuple[int, tuple[int, Sequence[Hook]]]) -> None:
            turn, (position, hooks) = item
            for node in infos(position):
                for hook in hooks:
                    if status := hook.status(await hook(state, pod, node)):
                        verdicts._set(position, status)
                        return
            passed.append((turn, position))

        if any(hook.is_async and not hook.columns for hook in self.hooks):
            await self.profile.fan_out.run(check, takewhile(lambda _: len(passed) < wanted, enumerate(work)))
            return np.array([position for _, position in sorted(passed)], np.int64)
        found: list[int] = []
        for position, hooks in work:
            if passes(position, hooks):
                found.append(position)
                if len(found) == wanted:
                    break
        for hook, seconds in spent.items():
            hook.blocked(seconds)
        return np.array(found, np.int64)


def _infos(nodes: View, crowded: View) -> Callable[[int], tuple[NodeInfo, ...]]:
    """For a position, the versions of its node that a pod has to fit."""
    if not crowded.hypothetical:
        infos = nodes.infos
        return lambda position: (infos[position],)

    def versions(position: int) -> tuple[NodeInfo, ...]:
        node = crowded[position]
        return (node, nodes[position]) if node.added and crowded is not nodes else (node,)

    return versions


def _record(hook: Hook, rejections: object, verdicts: Verdicts) -> None:
    if rejections is None:
        return
    if isinstance(rejections, Rejection) or not isinstance(rejections, Iterable):
        raise hook.error(f"returned {type(rejections).__name__} instead of yielding or listing Rejections")
    for mask, answer, cumulative in rejections:
        if mask.dtype != bool or mask.shape != (len(verdicts),):
            raise hook.error(f"a Rejection's mask must be {len(verdicts)} booleans, one for each node")
        if np.count_nonzero(mask) and (status := hook.status(answer)):
            (verdicts._accumulate if cumulative else verdicts.reject)(mask, status)
