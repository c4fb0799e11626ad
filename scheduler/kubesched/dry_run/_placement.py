"""Judging where another scheduler has put a pod."""

from dataclasses import dataclass, field

import numpy as np

from kubesched.decision._decide import Decision, decide
from kubesched.engine._engine import Engine
from kubesched.engine._journal import Record
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.state.cache._cache import Cache


@dataclass(slots=True, eq=False)
class Placement:
    pod: Pod
    """As it was while pending."""
    node: str
    arrivals: int
    """How many pending pods had been seen by the time of the binding."""
    wait: float = 0.0
    """The last wait for another look."""
    _doubt: Record | None = None
    _neighbours: list[Pod] = field(default_factory=list)

    async def judge(self, engine: Engine) -> Record:
        """On every node, and leaving no trace."""
        context, cache = engine.context, engine.cache
        async with context.snapshot:
            with cache.trial():
                self._rewind(cache)
                decision = await decide(
                    self._profile(engine), self.pod, cache, context.random,
                    exhaustive=True, first_choice=self.node, post_filter=False,
                )  # fmt: skip
                record = self._record(decision)
                if record.result == "infeasible" and self._doubt is None:
                    entry = cache.node(self.node)
                    self._doubt, self._neighbours = record, [*entry.pods] if entry else []
        return record

    def verdict(self, last: Record) -> tuple[Record, bool]:
        """The record to keep, given the last look, and whether it overturns the first."""
        if self._doubt is None or last.result == "error":
            return last, False
        if last.result == "infeasible":
            return self._doubt, False
        last.end("feasible", f"it fitted only at a later look. At first: {self._doubt.message}")
        return last, True

    def unjudged(self, engine: Engine, why: str) -> Record:
        record = Record(self.pod.key, self.pod.uid, self._profile(engine).name, self.node)
        record.end("skipped", f"{why}. It was in doubt: {self._doubt.message}" if self._doubt else why)
        return record

    def _profile(self, engine: Engine) -> Profile:
        return engine.rules.profile_of(self.pod) or next(iter(engine.profiles.values()))

    def _rewind(self, cache: Cache) -> None:
        cache.remove_pod(self.pod.uid)
        for nominee in cache.nominees(self.node):  # It may have been nominated after this pod was decided.
            cache.nominate(nominee, "")
        # Pods come through one watch, so those that have left since cannot have made the room that it took.
        gone = [each for each in self._neighbours if cache.pod(each.uid) is None]
        if gone and (entry := cache.node(self.node)):
            for later in {each.uid for each in entry.pods} - {each.uid for each in self._neighbours}:
                cache.remove_pod(later)
            for each in gone:
                cache.assume(each, self.node)

    def _record(self, decision: Decision) -> Record:
        fits, row = decision.node == self.node, decision.nodes.position(self.node)
        record = Record.of(decision)
        record.node = self.node
        if decision.failure and not decision.failure.rejected_by:
            record.end("error", decision.failure.message)
        elif row is None:
            record.end("infeasible", "there is no such node")
        elif not fits:
            status = decision.verdicts[row]
            record.end("infeasible", status.message or f"rejected by {status.plugin}")
            record.rejected_by = frozenset({status.plugin})
        else:
            better = decision.totals > record.ranking.totals()[0] if record.ranking else ()
            record.result, record.rank = "feasible", 1 + int(np.count_nonzero(better))
        return record
