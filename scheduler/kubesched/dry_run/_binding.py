"""Judging where another scheduler has put a pod."""

from dataclasses import dataclass, field

import numpy as np

from kubesched.decision._decide import Decision
from kubesched.decision._decider import Decider
from kubesched.decision._journal import AttemptRecord
from kubesched.decision._transaction import Transaction, transaction
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile


@dataclass(slots=True, eq=False)
class ObservedBinding:
    pod: Pod
    """As it was while pending."""
    node: str
    arrivals: int
    """How many pending pods had been seen by the time of the binding."""
    wait: float = 0.0
    """The delay before the latest recheck."""
    _doubt: AttemptRecord | None = None
    _neighbours: list[Pod] = field(default_factory=list)

    async def judge(self, decider: Decider) -> AttemptRecord:
        """Decide the pod on every node, in a transaction that is rolled back."""
        async with decider.lock:
            with transaction(decider) as tentative:
                self._rewind(tentative)
                decision = await decider.decide(
                    self._profile(decider),
                    self.pod,
                    exhaustive=True,
                    first_choice=self.node,
                    post_filter=(),
                )
                record = self._record(decision)
                if record.result == "infeasible" and self._doubt is None:
                    entry = decider.cache.node(self.node)
                    self._doubt, self._neighbours = record, [*entry.pods] if entry else []
        return record

    def verdict(self, last: AttemptRecord) -> tuple[AttemptRecord, bool]:
        """The record to keep after the last check, and whether that overturned the first check."""
        if self._doubt is None or last.result == "error":
            return last, False
        if last.result == "infeasible":
            return self._doubt, False
        last.end("feasible", f"it fitted only at a later look. At first: {self._doubt.message}")
        return last, True

    def unjudged(self, decider: Decider, why: str) -> AttemptRecord:
        record = AttemptRecord(self.pod.key, self.pod.uid, self._profile(decider).name, self.node)
        record.end("skipped", f"{why}. It was in doubt: {self._doubt.message}" if self._doubt else why)
        return record

    def _profile(self, decider: Decider) -> Profile:
        return decider.router.named_or_first(self.pod.spec.scheduler_name)

    def _rewind(self, tentative: Transaction) -> None:
        """Take the node back to how it was when the other scheduler chose it."""
        cache = tentative.decider.cache
        tentative.evict(self.pod)
        for nominee in cache.nominees(self.node):  # It may have been nominated after this pod was decided.
            tentative.clear_nomination(nominee)
        # Pod events arrive in order, so a pod deleted since the first check was there at the binding.
        gone = [each for each in self._neighbours if cache.pod(each.uid) is None]
        if gone and (entry := cache.node(self.node)):
            earlier = {each.uid for each in self._neighbours}
            for later in [each for each in entry.pods if each.uid not in earlier]:
                tentative.evict(later)
            for each in gone:
                tentative.put(each, self.node)

    def _record(self, decision: Decision) -> AttemptRecord:
        fits, row = decision.node == self.node, decision.nodes.position(self.node)
        record = AttemptRecord.of(decision)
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
