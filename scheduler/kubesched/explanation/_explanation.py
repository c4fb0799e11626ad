"""A decision as plain data, which stays valid when the cache changes."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Self

import msgspec
import numpy as np

from kubesched.decision._decide import Decision
from kubesched.decision._decider import Decider
from kubesched.decision.gangs._markings import unread_markings
from kubesched.decision.gangs._unit import group_of
from kubesched.explanation._fixes import Fix, Proposals, fixes
from kubesched.explanation._pods import is_untried, workload_of
from kubesched.explanation._survey import NodeFinding, Survey, abridged
from kubesched.explanation._what_if import what_if
from kubesched.framework._status import Code
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile, held_back
from kubesched.runtime._router import no_profile

_NEAREST = 3
_RESOURCES = 16


class NodeVerdict(msgspec.Struct, rename="camel", omit_defaults=True):
    feasible: bool
    score: int | None = None
    scores: dict[str, int] | None = None
    """Weighted, by plugin. Empty if this was the only feasible node, which is not scored."""
    plugin: str | None = None
    reasons: tuple[str, ...] | None = None


class Cause(msgspec.Struct):
    """One thing that keeps the pod off some nodes."""

    plugin: str
    text: str
    nodes: list[str]
    """The nearest miss first."""
    alone: int
    """How many of them have no other cause."""
    code: str = "other"
    """It stays when the text is reworded. docs/reference/output.md lists the built-in ones."""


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
    bound_to: str | None = None
    """The node that the pod is on. It was judged as if it were pending."""
    causes: list[Cause] = []
    """Every cause, whereas `nodes` has only the first on each node."""
    nearest: list[str] = []
    """If it fits nowhere, the few nodes that miss by least."""
    details: dict[str, list[Cause]] = {}
    """For the `nearest` nodes and for `bound_to`, the causes with that node's own numbers."""
    fixes: list[Fix] = []
    """For a pending pod that fits nowhere. Each was confirmed by deciding again."""
    gang_member: str | None = None
    """Another member of its gang that finds no room. The causes are then that pod's."""
    preemption_obstacles: dict[str, int] = {}
    """If preemption found no room, how many nodes had each obstacle. See `Plan.obstacles`."""
    warnings: list[str] = []
    """What the pod asks for that no plugin reads."""
    notes: list[str] = []
    """What plugins say of where a pending pod stands, such as its place in a queue."""
    workload: str | None = None
    """The pod's controller, or the Deployment behind that, as `Kind namespace/name`."""
    untried: bool = False
    """No scheduler has taken the pod: it has neither a node nor a PodScheduled condition, and no gate."""
    moves_may_help: bool = False
    """It fits nowhere, but only pods are in its way on some node, and the cluster has enough free in all."""

    @classmethod
    def _of(cls, decision: Decision) -> Self:
        self = cls(decision.pod.key, decision.node)
        if failure := decision.failure:
            self.message, self.nominated_node = failure.message, failure.nominated_node or None
            if not failure.rejected_by:
                self.error = True
                return self
        self.preemption_obstacles = dict(decision.obstacles)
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
                self.nodes[node.name] = NodeVerdict(
                    False, plugin=status.plugin, reasons=abridged(status.reasons)
                )
        return self


async def explain(
    decider: Decider, pod: Pod, in_full: Collection[str] = (), *, with_fixes: bool = True
) -> Explanation:
    """Judge the pod alone against the cluster as it is. The nodes named `in_full` get `details` too."""
    profile = decider.router.profile_of(pod)
    if profile is None:
        return _about(pod, Explanation(pod.key, message=no_profile(pod)))
    async with what_if(decider, pod, profile) as judged:
        if gate := judged.gate:
            answer = Explanation(pod.key, message=held_back(gate), error=gate.code is Code.ERROR)
        else:
            answer = Explanation._of(judged.decision)
        _about(pod, answer, gated=gate is not None)
        if (markings := unread_markings(profile, pod)) and not await group_of(decider, profile, pod):
            answer.warnings = [each.warning(pod) for each in markings]
        if not answer.bound_to:
            answer.notes = await _notes(profile, pod)
        if answer.error or not len(judged.decision.nodes):
            return answer
        async with judged.survey() as survey:
            await _add_causes(answer, survey, [*in_full, pod.node_name])
            answer.moves_may_help = not (answer.bound_to or answer.nominated_node) and _is_fragmented(survey)
            if answer.bound_to or not (answer.nearest and with_fixes):
                return answer
            proposals = await Proposals.of(survey)
    answer.fixes = await fixes(decider, pod, profile, proposals)  # It releases the lock between tries.
    return answer


def _is_fragmented(survey: Survey) -> bool:
    nodes, requests = survey.decision.nodes, survey.decision.pod.requests
    if len(nodes) < 2 or not survey.counts.all() or not survey.resolvable.any():
        return False
    return all(
        (nodes.allocatable(name) - nodes.requested(name)).clip(0).sum(dtype=float) >= amount
        for name, amount in islice(requests.items(), _RESOURCES)
    )


def _about(pod: Pod, answer: Explanation, *, gated: bool = False) -> Explanation:
    """Add what the pod itself says."""
    answer.bound_to = pod.node_name or None
    if owner := workload_of(pod):
        answer.workload = "{} {}/{}".format(*owner)
    answer.untried = not gated and is_untried(pod)
    return answer


async def _notes(profile: Profile, pod: Pod) -> list[str]:
    notes = list[str]()
    for hook in profile.explain_pod:
        try:
            said = await hook(pod)
            notes += [said] if isinstance(said, str) else map(str, said if isinstance(said, Iterable) else ())
        except Exception as error:
            hook.crashed(error)  # That logs it. The rest of the explanation stands.
    return notes


async def _add_causes(answer: Explanation, survey: Survey, in_full: Collection[str]) -> None:
    nodes, nearest = survey.decision.nodes, survey.nearest
    names = np.array([node.name for node in nodes], object)
    rank = np.zeros(len(nodes), np.int64)
    rank[nearest] = np.arange(len(nearest))

    def cause(finding: NodeFinding) -> Cause:
        positions = finding.positions[rank[finding.positions].argsort()]
        alone = int(np.count_nonzero(survey.counts[positions] == 1))
        return Cause(finding.plugin, finding.text, names[positions].tolist(), alone, finding.code)

    # A cause that is the only one on some nodes comes first.
    answer.causes = sorted(map(cause, survey.findings), key=lambda each: (-each.alone, -len(each.nodes)))
    if survey.decision.pod.key != answer.pod:
        answer.gang_member = survey.decision.pod.key
    if survey.counts.all():
        answer.nearest = names[nearest[:_NEAREST]].tolist()
    for name in dict.fromkeys((*answer.nearest, *in_full)):
        if (position := nodes.position(name)) is not None:
            answer.details[name] = [*map(cause, await survey.about(np.array([position])))]
