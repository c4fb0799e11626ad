"""Telling the log, the metrics and the journal what a dry run finds."""

import asyncio
import logging
from collections import Counter as Tally

from prometheus_client import CollectorRegistry, Counter, Histogram

from kubesched.decision._journal import AttemptRecord, Journal

logger = logging.getLogger(__name__)
SAMPLING = (
    "kubesched ranks every node. Above 100 nodes kube-scheduler scores only a sample of them, "
    "so a rank below first is expected there."
)
_SKIP_WARNING_SECONDS = 10.0


class DryRunReport:
    def __init__(self, journal: Journal, registry: CollectorRegistry) -> None:
        self.tally = Tally(dict.fromkeys(("feasible", "infeasible", "error", "skipped"), 0))
        """By result. Also the feasible ones that ranked `first`, or fitted only on a recheck (`doubted`)."""
        self._journal = journal
        self._warned: dict[str, float] = {}
        self._bindings = Counter(
            "kubesched_dry_run_bindings", "Bindings by another scheduler.", ("result",), registry=registry
        )
        self._ranks = Histogram(
            "kubesched_dry_run_rank", "The rank of the node that another scheduler chose.",
            buckets=(1, 2, 5, 10, 20, 50, 100, 200, 500, 1000), registry=registry,
        )  # fmt: skip
        for result in self.tally:
            self._bindings.labels(result)

    def began(self) -> None:
        logger.info("Judging the bindings that other schedulers make from now on. Nothing is written.")
        logger.info(SAMPLING)

    def judged(self, record: AttemptRecord, doubted: bool) -> None:
        self._count(record)
        subject = f"{record.pod} on {record.node}"
        if record.result == "error":
            logger.error("%s: cannot be judged: %s", subject, record.message)
        elif record.result == "infeasible":
            why = f"{', '.join(record.rejected_by)}: {record.message}".removeprefix(": ")
            logger.warning("%s: not feasible: %s", subject, why)
        else:
            self._ranks.observe(record.rank)
            self.tally.update(first=record.rank == 1, doubted=doubted)
            remark = f"; {record.message}" if doubted else ""
            logger.info(
                "%s: feasible, rank %d of %d%s%s", subject, record.rank, record.feasible, _gap(record), remark
            )

    def skipped(self, record: AttemptRecord, why: str) -> None:
        self._count(record)
        logger.debug("%s on %s: skipped: %s", record.pod, record.node, record.message)
        now = asyncio.get_running_loop().time()
        if why not in self._warned or now - self._warned[why] >= _SKIP_WARNING_SECONDS:
            self._warned[why] = now
            logger.warning("%s on %s: skipped, perhaps with others: %s", record.pod, record.node, why)

    def ended(self) -> None:
        tally = self.tally
        doubted = f", {tally['doubted']} only at a later look" if tally["doubted"] else ""
        logger.info(
            "Bindings: %d feasible (%d ranked first%s), %d not feasible, %d with errors, %d skipped",
            tally["feasible"], tally["first"], doubted, tally["infeasible"], tally["error"], tally["skipped"],
        )  # fmt: skip
        if tally["first"] < tally["feasible"]:
            logger.info(SAMPLING)

    def _count(self, record: AttemptRecord) -> None:
        self._journal.add(record)
        self.tally[record.result] += 1
        self._bindings.labels(record.result).inc()


def _gap(record: AttemptRecord) -> str:
    if record.ranking is None or record.rank == 1:
        return ""
    own, best, *_ = record.ranking.totals()
    return f" (score {own}, against {best} on {record.ranking.names[1]})"
