"""`explain`'s causes and fixes for one pod, worked out on request and cut to the size of a screen."""

import asyncio
import heapq
from contextlib import suppress
from functools import partial

from kubesched.decision._journal import RUNNERS_UP
from kubesched.explanation._explanation import Cause, Explanation, explain
from kubesched.explanation._fixes import MAX_SECONDS as FIX_SEARCH_SECONDS
from kubesched.objects import Manifest, Pod
from kubesched.service.page._messages import clipped, gist
from kubesched.service.page._shared import SharedAnswers
from kubesched.service.page._source import Source
from kubesched.service.page._turns import Turns

MAX_SECONDS = 10.0
MAX_OPEN = 4
MAX_CAUSES = 12
_KEPT_SECONDS = 2.0
_MAX_FIXES = 6
_MAX_NAMES = 3
_MAX_NOTES = 12


class Explainer:
    def __init__(self, source: Source, turns: Turns) -> None:
        self._source, self._turns = source, turns
        self._answers = SharedAnswers[Manifest](_KEPT_SECONDS, MAX_OPEN)

    async def answer(self, pod: Pod) -> Manifest:
        """Raises BusyError, or TimeoutError if not even the causes were found in time."""
        answer, age = await self._answers.get((pod.uid, pod.node_name), partial(self._work_out, pod))
        return {**answer, "age": age}

    async def _work_out(self, pod: Pod) -> Manifest:
        now, complete = asyncio.get_running_loop().time, True
        deadline = now() + MAX_SECONDS
        async with asyncio.timeout_at(deadline):
            found = await self._turns.run(lambda decider: explain(decider, pod, with_fixes=False))
        if found.nearest and not found.bound_to:
            began, complete = now(), False
            with suppress(TimeoutError):  # The causes stand without the fixes.
                async with asyncio.timeout_at(deadline):
                    found = await self._turns.run(lambda decider: explain(decider, pod))
                complete = now() - began < FIX_SEARCH_SECONDS
        unread = ", ".join(sorted({kind.plural for kind in self._source.unread_kinds()}))
        blind = [f"These may not be read, and count as absent: {unread}."] if unread else []
        warnings = [*blind, *found.warnings]
        return {**_abridged(found), "uid": pod.uid, "complete": complete, "warnings": _texts(warnings)}


def _abridged(found: Explanation) -> Manifest:
    scores = {name: each.score or 0 for name, each in found.nodes.items() if each.feasible}
    own = found.bound_to or found.node
    best = heapq.nlargest(RUNNERS_UP + 1, scores, key=lambda name: (name == own, scores[name]))
    return {
        "node": found.node,
        "boundTo": found.bound_to,
        "error": found.error,
        "untried": found.untried,
        "message": clipped(gist(found.message)),
        "nodes": len(found.nodes),
        "fits": len(scores),
        "ranking": [
            {"node": name, "score": scores[name], "scores": found.nodes[name].scores}
            for name in best
            if found.nodes[name].scores
        ],
        "causes": [*map(_cause, found.causes[:MAX_CAUSES])],
        "causeCount": len(found.causes),
        "details": [
            {"node": name, "causes": _texts([each.text for each in found.details[name]])}
            for name in ([found.bound_to] if found.bound_to else found.nearest)
            if found.details.get(name)
        ],
        "fixes": [
            {"changes": _texts(each.changes), "node": each.node, "fits": each.fits}
            for each in found.fixes[:_MAX_FIXES]
        ],
        "nominatedNode": found.nominated_node,
        "victims": found.victims[:_MAX_NOTES],
        "victimCount": len(found.victims),
        "preemptionObstacles": found.preemption_obstacles,
        "gangMember": found.gang_member,
        "notes": _texts(found.notes),
    }


def _cause(cause: Cause) -> Manifest:
    return {
        "plugin": cause.plugin,
        "text": clipped(cause.text),
        "count": len(cause.nodes),
        "alone": cause.alone,
        "nodes": cause.nodes[:_MAX_NAMES],
    }


def _texts(texts: list[str]) -> list[str]:
    rest = len(texts) - _MAX_NOTES
    return [*map(clipped, texts[:_MAX_NOTES]), *([f"and {rest:,} more"] if rest > 0 else [])]
