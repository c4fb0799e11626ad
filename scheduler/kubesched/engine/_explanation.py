"""A decision as plain data, which outlives the snapshot that it was made on."""

from typing import Self

import msgspec

from kubesched.engine._decision import Decision
from kubesched.engine._engine import Engine
from kubesched.framework._status import Code
from kubesched.objects import Pod


class NodeVerdict(msgspec.Struct, rename="camel", omit_defaults=True):
    feasible: bool
    score: int | None = None
    scores: dict[str, int] | None = None
    """Weighted, by plugin. Empty if this was the only feasible node, which is not scored."""
    plugin: str | None = None
    reasons: tuple[str, ...] | None = None


class Explanation(msgspec.Struct, rename="camel"):
    """Where a pod would go, or why nowhere, with the verdict on every node."""

    pod: str
    node: str | None = None
    message: str = ""
    nominated_node: str | None = None
    victims: list[str] = []
    nodes: dict[str, NodeVerdict] = {}
    error: bool = False
    """Something broke, as `message` says, and the nodes were not judged."""

    @classmethod
    def _of(cls, decision: Decision) -> Self:
        self = cls(decision.pod.key, decision.node)
        if failure := decision.failure:
            self.message, self.nominated_node = failure.message, failure.nominated_node or None
            if not failure.rejected_by:
                self.error = True
                return self
        if decision.plan:
            self.victims = [victim.key for victim in decision.plan.victims if not victim.terminating]
        scores = {plugin: values.tolist() for plugin, values in decision.scores.items()}
        ranks = {position: index for index, position in enumerate(decision.feasible.tolist())}
        for position, node in enumerate(decision.nodes):
            if position in ranks:
                own = {plugin: values[ranks[position]] for plugin, values in scores.items()}
                self.nodes[node.name] = NodeVerdict(True, sum(own.values()), own)
            else:
                status = decision.verdicts[position]
                self.nodes[node.name] = NodeVerdict(False, plugin=status.plugin, reasons=status.reasons)
        return self


async def explain(engine: Engine, pod: Pod) -> Explanation:
    """Judge the pod alone against the cluster as it is."""
    profile = engine.rules.profile_of(pod)
    if profile is None:
        return Explanation(pod.key, message=no_profile(pod))
    if gate := await engine.rules.awaited_gate(pod):
        message = gate.message or f"held back by {gate.plugin}"
        return Explanation(pod.key, message=message, error=gate.code is Code.ERROR)
    async with engine.explain(pod, profile) as decision:
        return Explanation._of(decision)


def no_profile(pod: Pod) -> str:
    return f"no profile has the schedulerName {pod.spec.scheduler_name!r}"
