"""PreFilter and Filter: finding the nodes that a pod fits."""

import asyncio
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field

import numpy as np

from kubesched.decision._deferred_checks import Referrals
from kubesched.decision._node_walk import NodeWalk
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray
from kubesched.framework._status import Code, Status
from kubesched.framework._verdicts import Rejection, Verdicts
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.runtime._profile import Profile
from kubesched.runtime._signatures import Answers
from kubesched.state.cache._view import View

_LARGE_POD_BYTES = 300_000  # Each plugin may take a while over such a pod, so the loop runs between them.


@dataclass(slots=True)
class Filters:
    """What PreFilter left to do for one pod. It is kept in the cycle state, for PostFilter's questions.

    It does not refer back to the state, so that an attempt's arrays are freed without a garbage collection.
    """

    profile: Profile
    pod: Pod
    hooks: list[Hook] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)
    rejection: Status | None = None
    """The pod fits nowhere."""
    names: Set[str] | None = None
    """It can fit only on these nodes, says `narrowed_by`."""
    narrowed_by: list[str] = field(default_factory=list)
    walked: bool = False
    """Per-node filters have run, so a node without a verdict may not have been asked about."""
    later_objectors: set[str] = field(default_factory=set)
    """The plugins that rejected PostFilter's hypotheses. On the real nodes another may have spoken first."""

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
            # After a rejection that preemption might cure, it needs the other plugins' state.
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
        crowded, contested = nodes.with_nominees(self.pod) or (nodes, None)
        referrals = Referrals()
        verdicts = await self._by_columns(state, crowded, referrals)
        if contested is not None:
            again = np.unique(contested[verdicts.feasible[contested]])
            if len(again):
                verdicts.adopt(again, await self._by_columns(state, nodes.select(again), referrals))
        found = order[verdicts.feasible[order]] if verdicts._rejects_any else order

        hooks = [*referrals.among(self.hooks)] if referrals else self.hooks
        if per_node := [hook for hook in hooks if not hook.columns]:
            self.walked = True
            walk = NodeWalk(self.profile, state, self.pod, nodes, crowded, verdicts)
            found = await walk.run(per_node, found, wanted)
            if not len(found) or wanted >= len(order):
                for earlier, positions in list(self._overtaken(hooks, verdicts, order)):
                    await walk.run(earlier, positions, len(positions))
        return verdicts, found[:wanted]

    def _narrow(self, plugin: str, names: Set[str]) -> None:
        self.names = names if self.names is None else self.names & names
        self.narrowed_by = sorted([*self.narrowed_by, plugin])
        if not self.names:
            who = f"plugin(s) [{' '.join(self.narrowed_by)}] simultaneously"
            reason = f"node(s) didn't satisfy {who if len(self.narrowed_by) > 1 else f'plugin {plugin}'}"
            self.rejection = Status.unresolvable(reason)._from(plugin)

    async def _by_columns(self, state: CycleState, nodes: View, referrals: Referrals) -> Verdicts:
        verdicts, large = Verdicts(len(nodes)), len(self.pod._json) > _LARGE_POD_BYTES
        for hook in self.hooks:
            if not hook.columns:
                continue
            if large:
                await asyncio.sleep(0)
            if answers := self.profile.signatures.answers(hook, self.pod, nodes):
                await self._recall(state, hook, answers, nodes, verdicts, referrals)
            else:
                arguments = state, self.pod, nodes
                rejections = await hook(*arguments) if hook.is_async else hook.plain(*arguments)
                _record(hook, rejections, nodes, verdicts, referrals)
        return verdicts

    async def _recall(
        self,
        state: CycleState,
        hook: Hook,
        answers: Answers,
        nodes: View,
        verdicts: Verdicts,
        referrals: Referrals,
    ) -> None:
        numbers, stale = answers.recall(nodes)
        if len(stale):
            changed, fresh = nodes.select(stale), Verdicts(len(stale))
            _record(hook, await hook(state, self.pod, changed), changed, fresh, referrals)
            numbers[stale] = answers.numbers([None, *fresh._statuses[1:]])[fresh._index]
            settled = stale[~changed.named(set[str]().union(*referrals.get(hook, {}).values()))]
            answers.keep(nodes, settled, numbers[settled])
        (undecided,) = verdicts.feasible.nonzero()
        verdicts._set_each(undecided, *answers.distinct(numbers[undecided]))

    @staticmethod
    def _overtaken(
        hooks: list[Hook], verdicts: Verdicts, order: IntArray
    ) -> Iterator[tuple[list[Hook], IntArray]]:
        """Columns ran first. The per-node plugins that stand before a rejecting one have the first word."""
        for index, hook in enumerate(hooks):
            if hook.columns and (earlier := [each for each in hooks[:index] if not each.columns]):
                yield earlier, order[verdicts._rejected_by(hook.plugin)[order]]


def _record(hook: Hook, rejections: object, nodes: View, verdicts: Verdicts, referrals: Referrals) -> None:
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
                referrals.add(hook, answer, nodes, mask & verdicts.feasible)
            elif np.count_nonzero(mask) and (status := hook.status(answer)):
                (verdicts._accumulate if cumulative else verdicts.reject)(mask, status)
    except Exception as error:
        raise hook.crashed(error) from error
