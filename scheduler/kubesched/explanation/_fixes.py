"""Finding changes that would make a pod fit. Plugins propose them, and only a new decision confirms one."""

import asyncio
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import numpy as np

from kubesched.decision._decider import Decider
from kubesched.decision._filtering import Filters
from kubesched.explanation._survey import Survey
from kubesched.explanation._what_if import what_if
from kubesched.framework._objection import Remedy
from kubesched.objects import Pod
from kubesched.runtime._hook import AttemptError
from kubesched.runtime._profile import Profile
from kubesched.state.cache._node_table import NO_PRIORITY

logger = logging.getLogger(__name__)

# Each try is a decision, for which a running scheduler has to wait.
_MAX_CAUSES = 8
_MAX_TRIES = 12
_MAX_STEPS = 5
MAX_SECONDS = 5.0
_NODES_TO_COMBINE_ON = 3
_NODES_TO_REMOVE_FROM = 100

_SYSTEM_CRITICAL = 2_000_000_000


class Fix(msgspec.Struct):
    """With these `changes` made, the pod `fits` so many nodes, and goes to `node`."""

    changes: list[str]
    node: str
    fits: int
    codes: list[str] = []
    """The stable code of each change."""


@dataclass(frozen=True, slots=True)
class Proposals:
    """The remedies that a survey suggests. They stay valid after the cycle lock is released."""

    pod: Pod
    """The pod that was surveyed, which may be another member of the gang."""
    likely: Sequence[Remedy]
    """For nodes with one cause."""
    unlikely: Sequence[Remedy]
    """For the nearest miss with several causes, in case one change removes them all."""
    nearest: Sequence[str]

    @staticmethod
    async def of(survey: Survey) -> "Proposals":
        nearest, asked = survey.nearest, []
        alone, others = nearest[survey.counts[nearest] == 1], nearest[survey.counts[nearest] > 1]
        # Ask each plugin only about the nodes that it alone rejects, so that its remedy suits those.
        groups = [np.flatnonzero(np.isin(alone, each.positions)) for each in survey.findings]
        for ranks in sorted(filter(len, groups), key=lambda each: each[0])[:_MAX_CAUSES]:
            asked += [finding.remedies for finding in (await survey.about(alone[ranks]))[:1]]
        likely = [*(each[0] for each in asked if each), *await _removals(survey)]
        likely += [remedy for each in asked for remedy in each[1:]]
        unlikely = [remedy for finding in await survey.about(others[:1]) for remedy in finding.remedies]
        names = [survey.decision.nodes[each].name for each in nearest[:_NODES_TO_COMBINE_ON].tolist()]
        return Proposals(survey.decision.pod, likely, unlikely, names)


async def fixes(decider: Decider, pod: Pod, profile: Profile, proposals: Proposals) -> list[Fix]:
    """The proposals that work. If none does, several changes that work together on a nearest miss."""
    search = _FixSearch(decider, pod, profile, proposals.pod)
    for remedies in (proposals.likely, proposals.unlikely):
        distinct = [*{each.text: each for each in remedies}.values()][:_MAX_TRIES]
        if found := [fix for each in distinct if (fix := await search.verify([each]))]:
            return found
    kinds: dict[frozenset[str], Fix] = {}
    for name in proposals.nearest:
        if fix := await search.combine(name):
            # The same changes with other numbers, or on another node, are no alternative.
            kinds.setdefault(
                frozenset(re.sub(r"[\d.]+", "", each.replace(name, "")) for each in fix.changes), fix
            )
    return sorted(kinds.values(), key=lambda fix: len(fix.changes))


class _FixSearch:
    def __init__(self, decider: Decider, pod: Pod, profile: Profile, changed: Pod) -> None:
        self._subject, self._changed = (decider, pod, profile), changed
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + MAX_SECONDS

    async def verify(self, remedies: Sequence[Remedy]) -> Fix | None:
        outcome = await self._try(remedies, None)
        return outcome if isinstance(outcome, Fix) else None

    async def combine(self, node_name: str) -> Fix | None:
        """Add a remedy for each of the node's causes in turn, then drop those that are not needed."""
        remedies: list[Remedy] = []
        while isinstance(outcome := await self._try(remedies, node_name), Remedy):
            if len(remedies) == _MAX_STEPS:
                return None
            remedies.append(outcome)
        for spare in remedies[:-1] if outcome else ():
            fewer = [each for each in remedies if each is not spare]
            # A later patch may repeat an earlier one, which would then be made without being named.
            if not any(_overlap(spare, each) for each in fewer) and (fix := await self.verify(fewer)):
                remedies, outcome = fewer, fix
        return outcome if remedies else None

    async def _try(self, remedies: Sequence[Remedy], node_name: str | None) -> Fix | Remedy | None:
        """A Fix if the pod fits with these remedies, or else the next remedy to try on the node."""
        await asyncio.sleep(0)
        if self._now() > self._deadline:
            return None
        try:
            async with what_if(*self._subject, remedies, self._changed) as judged:
                if judged.node:
                    texts, codes = [each.text for each in remedies], [each.code for each in remedies]
                    return Fix(texts, judged.node, len(judged.decision.feasible), codes)
                position = judged.decision.nodes.position(node_name) if node_name else None
                if position is None:
                    return None
                async with judged.survey() as survey:
                    if survey.decision.pod.uid != self._changed.uid:
                        return None
                    findings = await survey.about(np.array([position]))
                    offered = [remedy for finding in findings for remedy in finding.remedies]
                    offered = offered or await _removals(survey, position)
        except ValueError as error:
            logger.warning("Cannot try to %s: %s", " and ".join(each.text for each in remedies), error)
            return None
        tried = {each.text for each in remedies}
        return next((each for each in offered if each.text not in tried), None)


def _overlap(one: Remedy, other: Remedy) -> bool:
    fields = [(each.patch or {}).get("spec") or {} for each in (one, other)]
    return one.node == other.node and not set(fields[0]).isdisjoint(fields[1])


async def _removals(survey: Survey, only: int | None = None) -> list[Remedy]:
    """Find one pod whose removal is enough. Each round tries one pod per node, least important first."""
    decision, positions = survey.decision, survey.nearest if only is None else np.array([only])
    filters = decision.state.get(Filters)
    nodes = decision.nodes.select(positions[survey.resolvable[positions]][:_NODES_TO_REMOVE_FROM])
    if filters is None or not len(nodes):
        return []
    residents = nodes.residents(below_priority=NO_PRIORITY)
    movable = np.array([_is_movable(residents[index]) for index in range(len(residents))], bool)
    turn = np.searchsorted(residents.position, residents.position, "right") - np.arange(len(residents))
    with suppress(AttemptError):
        for step in np.unique(turn[movable]).tolist():
            await asyncio.sleep(0)
            gone = movable & (turn == step)
            _, found = await filters.run(
                decision.state, residents.without(gone), residents.position[gone], len(nodes)
            )
            if len(found):
                freeing = np.flatnonzero(gone & np.isin(residents.position, found)).tolist()
                pods = map(residents.__getitem__, freeing)
                return [_removal(min(pods, key=lambda each: (not each.terminating, each.priority)))]
    return []


def _is_movable(pod: Pod) -> bool:
    """A DaemonSet's pod or a static one would come straight back, and the cluster needs a critical one."""
    pinned = pod.controller is not None and pod.controller.kind in ("DaemonSet", "Node")
    return pod.terminating or not (pinned or pod.priority >= _SYSTEM_CRITICAL)


def _removal(pod: Pod) -> Remedy:
    text = "wait for the terminating pod {} to leave {}" if pod.terminating else "remove pod {} from {}"
    code = "wait-for-pod" if pod.terminating else "remove-pod"
    return Remedy(text.format(pod.key, pod.node_name), without=[pod], code=code)
