"""Answering a question to `explain`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from kubesched.config._errors import InputError, suggestion
from kubesched.explanation._explanation import Explanation, explain
from kubesched.explanation._pods import is_untried, workload_of
from kubesched.objects import Pod
from kubesched.simulation._inputs import Inputs
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._kubelet import unbound_volume
from kubesched.simulation.input._live import MissingPermissionError, PartialView
from kubesched.snapshot._reported import reported
from kubesched.snapshot._selection import Question, Selection, by_workload, exists, replicas_apart
from kubesched.snapshot._shortfalls import Shortfall, shortfalls


class Diagnosis(msgspec.Struct):
    """What `explain -o json` prints."""

    pods: list[Explanation]
    workloads: list[Shortfall] = []
    """Those that have not created all of their pods."""


@dataclass(frozen=True)
class Group:
    """Pods of one workload, of which the first stands for the others."""

    pods: Sequence[Pod]
    exist: bool
    """Whether they are in a cluster or its dump, and not just in manifests."""
    answer: Explanation | None = None
    """None for those beyond the question's limit."""
    obstacle: str = ""
    """Why it never starts, although it has a node."""

    @property
    def workload(self) -> str | None:
        return _workload(self.pods[0])

    @property
    def untried(self) -> list[Pod]:
        gated = self.answer and not self.answer.untried and is_untried(self.pods[0])
        return [*filter(is_untried, self.pods)] if self.exist and not gated else []


@dataclass
class Findings:
    groups: list[Group]
    shortfalls: list[Shortfall]
    remarks: list[str]
    """On the input."""
    hidden: list[str] = field(default_factory=list)
    """What may not be read. If anything, the answers have only what can be said without it."""
    denial: MissingPermissionError | None = None

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis([each.answer for each in self.groups if each.answer], self.shortfalls)


async def investigate(given: Inputs, question: Question) -> Findings:
    """Without the right to read the whole cluster, it says what it can from one namespace."""
    selection = Selection(question, given.namespace)
    try:
        return await _investigate(given, question, selection)
    except MissingPermissionError as denial:
        if given.sources or not given.live or not (view := given.live.seen_from(selection.home)):
            raise
        try:
            findings = await _investigate(replace(given, live=view), replace(question, in_full=()), selection)
        except InputError as error:
            raise denial if Pod.plural in view.hidden else InputError(f"{error}; also, {denial}") from None
        if Pod.plural in view.hidden:
            raise
        findings.hidden, findings.denial = view.hidden, denial
        return findings


async def _investigate(given: Inputs, question: Question, selection: Selection) -> Findings:
    async with given.sandbox() as box:
        for name in question.in_full:
            if not box.engine.cache.node(name):
                raise InputError(f"there is no node {name}{suggestion(name, (it.name for it in box.nodes))}")
        if question.name is None:
            lacking = await shortfalls(given, box, selection.covers, named=False)
            pods = selection.pending_pods(box)
            chosen = replicas_apart(box, pods) if question.workloads is None else _largest(box, pods, lacking)
        else:
            chosen, lacking = await _named(given, box, selection)
        groups = [Group(pods, exists(box, pods[0])) for pods in chosen]
        for index, group in enumerate(groups[: question.workloads]):
            groups[index] = await _explained(given, box, group, question.in_full)
    # A misspelt field has had its warning.
    remarks = [*box.notes, *(each.text for each in box.problems if each.code != "unknown-field")]
    return Findings(groups, lacking, remarks)


def _largest(box: Sandbox, pods: Sequence[Pod], lacking: Sequence[Shortfall]) -> list[list[Pod]]:
    """By workload. The pods that a dumped one lacks were made here, and are left to its shortfall."""
    missing = {each.workload: each.missing for each in lacking}
    kept = [pod for pod in pods if exists(box, pod) or _workload(pod) not in missing]
    return sorted(by_workload(kept), key=lambda each: -len(each) - missing.get(_workload(each[0]) or "", 0))


def _workload(pod: Pod) -> str | None:
    return label(*owner) if (owner := workload_of(pod)) else None


async def _named(
    given: Inputs, box: Sandbox, selection: Selection
) -> tuple[list[list[Pod]], list[Shortfall]]:
    try:
        pod = selection.named_pods(box)[0]
    except InputError:
        if lacking := await shortfalls(given, box, selection.covers, named=True):
            return [], lacking
        raise
    is_pod = pod.name == selection.name and selection.kind in (None, Pod.kind)
    return [[pod]], [] if is_pod else await shortfalls(given, box, selection.covers, named=True)


async def _explained(given: Inputs, box: Sandbox, group: Group, in_full: Sequence[str]) -> Group:
    pod = group.pods[0]
    if isinstance(given.live, PartialView):
        return replace(group, answer=await reported(box, pod, given.live.hidden))
    answer, obstacle = await explain(box.engine.decider, pod, in_full), unbound_volume(box, pod)
    answer.message = obstacle or answer.message
    answer.untried &= group.exist
    return replace(group, answer=answer, obstacle=obstacle)
