"""Every cause that keeps a pod off each node. A decision finds only the first on each node."""

import asyncio
import copy
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kubesched.decision._decide import Decision
from kubesched.decision._filtering import Filters
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.framework._objection import Objection, Remedy
from kubesched.framework._status import Status
from kubesched.framework._verdicts import Verdicts
from kubesched.runtime._hook import AttemptError, Hook

logger = logging.getLogger(__name__)
_MAX_REASONS = 5
"""For a plugin without `explain`. If its reasons name the node, there are thousands of distinct ones."""
_MAX_REASONS_OF_A_NODE = 20
# Nearest misses are ranked by distance. A cause adds 1 to 2, and more without a remedy, as for a missing GPU.
_NO_REMEDY = 3
_RULED_OUT = 100


@dataclass(slots=True)
class NodeFinding:
    """An objection, with the nodes that it is about as positions in the cluster."""

    plugin: str
    text: str
    positions: IntArray
    shortfall: NDArray[np.float64]
    remedies: Sequence[Remedy] = ()
    code: str = "other"


@dataclass
class Survey:
    """Each plugin's verdicts, from running it on its own. Valid for as long as the decision is."""

    decision: Decision
    verdicts: dict[str, Verdicts] = field(default_factory=dict)
    """By plugin."""
    findings: list[NodeFinding] = field(default_factory=list)
    """For the whole cluster."""
    _state: CycleState = field(default_factory=CycleState)
    _broken: set[str] = field(default_factory=set)
    _ruled_out: list[BoolArray] = field(default_factory=list)

    @staticmethod
    async def of(decision: Decision, gate: Status | None = None) -> "Survey":
        """The decision must be exhaustive."""
        self = Survey(decision)
        nodes, profile = decision.nodes, decision.profile
        rejected = np.flatnonzero(~decision.verdicts.feasible)
        if gate:
            self._verdicts_of(gate.plugin).reject(np.ones(len(nodes), bool), gate)
        if len(rejected):
            plugins = dict.fromkeys(hook.plugin for hook in (*profile.pre_filter, *profile.filter))
            # One state, and every PreFilter first: a plugin may read what another has written.
            prepared = {plugin: await self._prepare(plugin) for plugin in plugins}
            for plugin, filters in prepared.items():
                if filters:
                    await self._filter(plugin, filters, rejected)
            self._add_decided(rejected)
        self.findings = await self.about(np.arange(len(nodes)))
        return self

    @cached_property
    def counts(self) -> IntArray:
        """How many causes each node has."""
        counts = np.zeros(len(self.decision.nodes), np.int64)
        for finding in self.findings:
            counts[finding.positions] += 1
        return counts

    @cached_property
    def nearest(self) -> IntArray:
        """The rejected nodes, from the nearest miss on."""
        distance = _RULED_OUT * sum(self._ruled_out, np.zeros(len(self.counts)))
        for each in self.findings:
            incurable = (each.shortfall == 1) & ~self.verdicts[each.plugin].resolvable[each.positions]
            distance[each.positions] += 1 + each.shortfall + incurable * (0 if each.remedies else _NO_REMEDY)
        order: IntArray = distance.argsort(kind="stable")
        return order[self.counts[order] > 0]

    @property
    def resolvable(self) -> BoolArray:
        """The nodes on which removing pods might cure every cause."""
        curable = np.ones(len(self.counts), bool)
        for verdicts in self.verdicts.values():
            curable &= verdicts.feasible | verdicts.resolvable
        return curable & (self.counts > 0)

    async def about(self, positions: IntArray) -> list[NodeFinding]:
        """What the plugins say of just these nodes. Where several say the same, it is one cause."""
        merged: dict[str, NodeFinding] = {}
        for plugin, verdicts in self.verdicts.items():
            rejected = positions[~verdicts.feasible[positions]]
            for finding in await self._findings(plugin, rejected) if len(rejected) else ():
                first = merged.setdefault(finding.text, finding)
                if first is not finding:
                    new = ~np.isin(finding.positions, first.positions)
                    first.positions = np.concatenate((first.positions, finding.positions[new]))
                    first.shortfall = np.concatenate((first.shortfall, finding.shortfall[new]))
        return list(merged.values())

    def _verdicts_of(self, plugin: str) -> Verdicts:
        return self.verdicts.setdefault(plugin, Verdicts(len(self.decision.nodes)))

    async def _prepare(self, plugin: str) -> Filters | None:
        decision, alone = self.decision, copy.copy(self.decision.profile)
        alone.pre_filter = [hook for hook in alone.pre_filter if hook.plugin == plugin]
        alone.filter = [hook for hook in alone.filter if hook.plugin == plugin]
        with suppress(AttemptError):  # It may need earlier plugins. Then the decision's verdicts are used.
            return await Filters.prepare(alone, self._state, decision.pod, decision.nodes)
        return None

    async def _filter(self, plugin: str, filters: Filters, positions: IntArray) -> None:
        nodes, verdicts = self.decision.nodes, self._verdicts_of(plugin)
        if filters.rejection:
            verdicts.reject(verdicts.feasible, filters.rejection)
        elif filters.names is not None:
            self._ruled_out.append(~nodes.named(filters.names))
            reason = f"node(s) didn't satisfy plugin(s) [{plugin}]"
            verdicts.reject(self._ruled_out[-1], Status.unresolvable(reason)._from(plugin))
        positions = positions[verdicts.feasible[positions]]
        if filters.hooks and len(positions):
            await asyncio.sleep(0)  # Let watches, bindings and the Lease make progress.
            with suppress(AttemptError):
                found, _ = await filters.run(
                    self._state, nodes.select(positions), np.arange(len(positions)), len(positions)
                )
                verdicts.adopt(positions, found)

    def _add_decided(self, positions: IntArray) -> None:
        """Use the decision's verdict where no plugin alone rejects a node. Extenders are not rerun."""
        for verdicts in self.verdicts.values():
            positions = positions[verdicts.feasible[positions]]
        for position in positions.tolist():
            status = self.decision.verdicts[position]
            self._verdicts_of(status.plugin)._set(position, status)

    async def _findings(self, plugin: str, positions: IntArray) -> list[NodeFinding]:
        decision, findings = self.decision, []
        can_explain = plugin in decision.profile.plugins and plugin not in self._broken
        if can_explain and (hook := decision.profile.hook(plugin, "explain")):
            nodes = decision.nodes.select(positions)
            with_nominated, _ = nodes.with_nominees(decision.pod) or (nodes, None)
            try:
                findings = list(
                    _checked(hook, await hook(self._state, decision.pod, with_nominated), positions)
                )
            except AttemptError as error:
                logger.warning("%s", error)
                self._broken.add(plugin)
        explained = np.concatenate([positions[:0], *(each.positions for each in findings)])
        return [
            *findings,
            *_reasons(plugin, self.verdicts[plugin], positions[~np.isin(positions, explained)]),
        ]


def _checked(hook: Hook, result: object, positions: IntArray) -> Iterator[NodeFinding]:
    if result is None:
        return
    if not isinstance(result, Iterable):
        raise hook.error(f"returned {type(result).__name__} instead of yielding or listing Objections")
    for each in result:
        if not isinstance(each, Objection):
            raise hook.error(f"gave {type(each).__name__} instead of an Objection")
        mask = np.ones(len(positions), bool) if each.mask is None else each.mask
        shortfall = np.ones(len(positions)) if each.shortfall is None else each.shortfall
        arrays = all(isinstance(it, np.ndarray) and it.shape == positions.shape for it in (mask, shortfall))
        if not arrays or mask.dtype != bool:
            raise hook.error("an Objection's mask and shortfall must be arrays with one entry for each node")
        if shortfall.dtype.kind not in "fiub":
            raise hook.error("an Objection's shortfall must be numbers")
        if mask.any():
            yield NodeFinding(
                hook.plugin, each.text, positions[mask], shortfall[mask].clip(0, 1), each.remedies, each.code
            )


def abridged(reasons: tuple[str, ...]) -> tuple[str, ...]:
    """A pod can have a reason for each of thousands of resources, and they are repeated for every node."""
    rest = len(reasons) - _MAX_REASONS_OF_A_NODE
    return (*reasons[:_MAX_REASONS_OF_A_NODE], f"and {rest:,} more reasons") if rest > 1 else reasons


def _reasons(plugin: str, verdicts: Verdicts, positions: IntArray) -> Iterator[NodeFinding]:
    by_status = defaultdict(list)
    for position, number in zip(positions.tolist(), verdicts._index[positions].tolist(), strict=True):
        by_status[number].append(position)
    nodes: defaultdict[str, list[int]] = defaultdict(list)
    for alike in by_status.values():
        for reason in dict.fromkeys(abridged(verdicts[alike[0]].reasons) or [""]):
            nodes[reason or f"rejected by {plugin}, which gives no reason"] += alike
    groups = sorted(nodes.items(), key=lambda each: -len(each[1]))
    if len(positions) > 1 and len(groups) > _MAX_REASONS:
        named = sum(len(each) > 1 for _, each in groups[: _MAX_REASONS - 2])
        groups, rest = groups[:named], groups[named:]
        others = sorted({position for _, each in rest for position in each})
        groups.append((f"one of {len(rest):,} reasons, such as: {rest[0][0]}", others))
    for reason, group in groups:
        yield NodeFinding(plugin, reason, np.array(group, np.int64), np.ones(len(group)))
