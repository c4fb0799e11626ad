"""Finding changes that would make a pod fit. Plugins propose them, and only a new decision confirms one."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from kubesched.engine._engine import Engine
from kubesched.engine._filtering import Filters
from kubesched.engine._hook import AttemptError
from kubesched.engine._profile import Profile
from kubesched.engine._supposition import supposing
from kubesched.engine._survey import Survey
from kubesched.framework._objection import Remedy
from kubesched.objects import Pod
from kubesched.state._node_table import NO_PRIORITY

logger = logging.getLogger(__name__)

# Each try is a decision, for which a running scheduler has to wait.
_MAX_CAUSES = 8
_MAX_TRIES = 16
_MAX_FIXES = 8
_MAX_STEPS = 5
_MAX_SECONDS = 5.0
_NODES_TO_COMBINE_ON = 3
_NODES_TO_REMOVE_FROM = 100


class Fix(msgspec.Struct):
    """With these `changes` made, the pod `fits` so many nodes, and goes to `node`."""

    changes: list[str]
    node: str
    fits: int


async def proposals(survey: Survey) -> list[Remedy]:
    """What might help on its own, the likeliest first."""
    nearest, asked = survey.nearest, []
    alone = nearest[survey.counts[nearest] == 1]
    # Asked about just the nodes that have nothing else against them, a plugin gets its numbers right.
    groups = [np.flatnonzero(np.isin(alone, each.positions)) for each in survey.findings]
    for ranks in sorted(filter(len, groups), key=lambda each: each[0])[:_MAX_CAUSES]:
        asked.append((await survey.about(alone[ranks]))[0].remedies)
    remedies = [*(each[0] for each in asked if each), *await _removals(survey)]
    remedies += [remedy for each in asked for remedy in each[1:]]
    if len(alone) < len(nearest):  # One change can cure two causes.
        findings = await survey.about(nearest[survey.counts[nearest] > 1][:1])
        remedies += [remedy for finding in findings for remedy in finding.remedies]
    return list({each.text: each for each in remedies}.values())[:_MAX_TRIES]


async def fixes(
    engine: Engine, pod: Pod, profile: Profile, proposed: Sequence[Remedy], nearest: Sequence[str]
) -> list[Fix]:
    """The proposals that work. If none does, several changes that work together on a nearest miss."""
    search, found = _Search(engine, pod, profile), list[Fix]()
    for remedy in proposed:
        if len(found) < _MAX_FIXES and (fix := await search.verify([remedy])):
            found.append(fix)
    if found:
        return found
    combined = [await search.combine(name) for name in nearest[:_NODES_TO_COMBINE_ON]]
    distinct = {frozenset(fix.changes): fix for fix in combined if fix}
    return sorted(distinct.values(), key=lambda fix: len(fix.changes))[:2]


class _Search:
    def __init__(self, engine: Engine, pod: Pod, profile: Profile) -> None:
        self._subject = engine, pod, profile
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + _MAX_SECONDS

    async def verify(self, remedies: Sequence[Remedy]) -> Fix | None:
        outcome = await self._try(remedies, None)
        return outcome if isinstance(outcome, Fix) else None

    async def combine(self, node_name: str) -> Fix | None:
        """Cure one of the node's causes after another, then take back each change that is not needed."""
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
        """The fix if they are one, or else what to try next on the node."""
        await asyncio.sleep(0)
        if self._now() > self._deadline:
            return None
        try:
            async with supposing(*self._subject, remedies) as judged:
                if judged.node:
                    return Fix([each.text for each in remedies], judged.node, len(judged.decision.feasible))
                position = judged.decision.nodes.position(node_name) if node_name else None
                if position is None:
                    return None
                async with judged.survey() as survey:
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
    """One pod whose removal is enough. All nodes give up their least important pod first, in step."""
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
            _, found = await filters.run(residents.without(gone), residents.position[gone], len(nodes))
            if len(found):
                freeing = np.flatnonzero(gone & np.isin(residents.position, found)).tolist()
                pods = map(residents.__getitem__, freeing)
                return [_removal(min(pods, key=lambda each: (not each.terminating, each.priority)))]
    return []


def _is_movable(pod: Pod) -> bool:
    """A DaemonSet's pod, or a static one, would come straight back."""
    return pod.terminating or not pod.controller or pod.controller.kind not in ("DaemonSet", "Node")


def _removal(pod: Pod) -> Remedy:
    text = "wait for the terminating pod {} to leave {}" if pod.terminating else "remove pod {} from {}"
    return Remedy(text.format(pod.key, pod.node_name), without=[pod])
