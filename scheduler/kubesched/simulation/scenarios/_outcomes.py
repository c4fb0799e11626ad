"""What became of each pod, and the problems that follow, by workload."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from kubesched.cluster.writes._recorder import Event
from kubesched.config._errors import counted, some
from kubesched.explanation._explanation import explain
from kubesched.objects import Pod
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._kubelet import refusals, unbound_volume
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import Owner, by_workload, is_mirror, subject_of, workload_of
from kubesched.simulation.scenarios._report import PodResult, Removal, Stalled

PREEMPTED = "Preempted"
_CAUSES = 4


class Outcomes:
    """With `everything`, pods that the cluster already had pending count. Else only those asked about do."""

    def __init__(self, box: Sandbox, controllers: Controllers, *, everything: bool, explained: int) -> None:
        self._box, self._controllers, self._everything = box, controllers, everything
        self._explanations_left = explained
        self._written = {each.key for each in controllers.pods.admitter.new_pods}
        made = controllers.pods.made
        self._earlier = {
            pod.uid: pod
            for pod in box.pods
            if not pod.finished and pod.uid not in made and self._may_wait(pod)
        }
        self._judged: set[Owner] = set()
        self.results: list[PodResult] = []
        self.stalled: list[Stalled] = []
        self.new: list[Pod] = []
        """The pods that went through admission in this run."""
        self.homeless: set[str] = set()
        """The UIDs of the pods that have a `nodeName`, and would take no room there."""

    async def record(self, only: Owner | None = None, *, explaining: bool) -> None:
        """Judge `only` a hook that is about to end, or else all that has not been judged."""
        box, workloads = self._box, self._controllers.workloads
        if not explaining:  # A plugin that hangs would hang `explain` too.
            self._explanations_left = 0
        keys = [only] if only else [key for key in workloads if key not in self._judged]
        unscheduled = self._controllers.pods.unscheduled
        refused = refusals(box.nodes, box.pods, unscheduled) | self._controllers.pods.refused
        idle = {
            uid: why for key in keys if key in workloads for uid, why in workloads[key].idle_members().items()
        }
        self.homeless |= {*refused, *idle}
        failed: defaultdict[tuple[Owner, str], list[tuple[Pod, str]]] = defaultdict(list)
        recorded = len(self.results)
        for pod, preempted in self._pods(only):
            code, why = (
                "unschedulable",
                "bound, and then preempted" if preempted else idle.get(pod.uid) or box.why_pending(pod),
            )
            if pod.uid in refused:
                code, why = "kubelet-refusal", refused[pod.uid]
            elif not why and (why := unbound_volume(box, pod, new=pod.uid in unscheduled)):
                code = "unbound-volume"
            placed, earlier = bool(pod.node_name) and not why, self._earlier.get(pod.uid)
            if earlier and earlier.node_name and placed:
                continue  # It needed no node.
            unrelated = bool(earlier) and not self._counts(
                subject_of(pod), (Pod.kind, pod.namespace, pod.name)
            )
            if not earlier or (Pod.kind, pod.namespace, pod.name) in self._written:
                self.new += [] if is_mirror(pod) else [pod]
            owner, node = workload_of(pod), pod.node_name if placed else None
            devices = self._controllers.pods.claims.devices(pod) if placed else []
            self.results.append(PodResult(pod.key, node, why, owner and label(*owner), unrelated, devices))
            if not (placed or unrelated):
                failed[subject_of(pod), code].append((pod, why))
        sizes = Counter(each.workload for each in self.results[recorded:])
        for (key, code), pods in failed.items():
            box.problems.add(code, label(*key), await self._failure_text(key, pods, sizes[label(*key)]))
        self._record_unmade(keys, {key for key, _ in failed})
        self._judged.update(keys)

    def removals(self) -> list[Removal]:
        """Also records the problems of the pods that were evicted."""
        box = self._box
        removed = [
            each for each in self._controllers.pods.removed if each.cause not in ("terminating", "finished")
        ]
        victims = [each.pod for each in removed if each.cause == "preempted"]
        preemptors = {
            event["regarding"]["uid"]: "{namespace}/{name}".format_map(event["related"])
            for event in (box.cluster.all(Event) if victims else ())
            if event["reason"] == PREEMPTED and "related" in event
        }
        for name, pods in by_workload(victims).items():
            by = some([*dict.fromkeys(preemptors[pod.uid] for pod in pods if pod.uid in preemptors)])
            lost = self._controllers.why_lost(pods[0])
            text = f"{some([pod.key for pod in pods])} would be preempted{f' by {by}' * bool(by)}"
            box.problems.add("preempted", name, f"{text}{f', and lost: {lost}' * bool(lost)}.")
        unreplaced = {each.pod.uid: each.refusal for each in removed if each.refusal}
        for name, pods in by_workload(each.pod for each in removed if each.refusal).items():
            refusal = unreplaced[pods[0].uid]
            box.problems.add(
                refusal.code, name, f"{name} cannot replace {counted(len(pods), 'evicted pod')}: {refusal}."
            )
        return [
            Removal(
                each.pod.key,
                each.pod.node_name or None,
                each.cause,
                preemptors.get(each.pod.uid),
                f"{each.pod.namespace}/{each.successor}" if each.successor else None,
            )
            for each in removed
        ]

    def _may_wait(self, pod: Pod) -> bool:
        return (
            not pod.node_name
            or pod.uid in self._controllers.pods.unscheduled
            or bool(unbound_volume(self._box, pod))
        )

    def _counts(self, *keys: Owner) -> bool:
        return self._everything or not self._controllers.asked.isdisjoint(keys)

    def _pods(self, only: Owner | None) -> Iterator[tuple[Pod, bool]]:
        """Each with whether it was preempted. A pod that its controller has replaced is left out."""
        pods = self._controllers.pods
        victims = {each.pod.uid: each.pod for each in pods.removed if each.cause == "preempted"}
        earlier = {} if only else {uid: (pod.name, pod.namespace) for uid, pod in self._earlier.items()}
        for uid, key in (earlier | pods.made).items():
            if (pod := self._box.pod(*key)) and pod.uid == uid:
                if only in (None, subject_of(pod)):
                    yield pod, False
            elif not only and uid in victims and not workload_of(victims[uid]):
                yield victims[uid], True

    async def _failure_text(self, key: Owner, failed: list[tuple[Pod, str]], made: int) -> str:
        pod, why = failed[0]
        if not pod.node_name and why.startswith("0/") and self._explanations_left > 0:
            self._explanations_left -= 1
            why = await self._causes(pod) or why
        why = why.partition(" preemption: ")[0].removesuffix(".")
        if key[0] == Pod.kind:
            return f"{label(*key)} would not start: {why}."
        workload = self._controllers.workloads.get(key)
        unmade = workload.unmade if workload and not workload.refusal else 0
        rest = f" Until then, {counted(unmade, 'more pod')} cannot be created." if unmade else ""
        return f"{label(*key)}: {len(failed):,} of {counted(made, 'pod')} would not start: {why}.{rest}"

    async def _causes(self, pod: Pod) -> str:
        answer = await explain(self._box.engine.decider, pod, with_fixes=False)
        texts = [f"{each.text} ({counted(len(each.nodes), 'node')})" for each in answer.causes]
        more = [f"And {counted(len(texts) - _CAUSES, 'more cause')}"] * (len(texts) > _CAUSES)
        return (
            ". ".join([*texts[:1], *(f"Also: {each}" for each in texts[1:_CAUSES]), *more])
            if answer.nearest
            else ""
        )

    def _record_unmade(self, keys: Iterable[Owner], reported: set[Owner]) -> None:
        for key in keys:
            if not (workload := self._controllers.workloads.get(key)):
                continue
            name, lacking = label(*key), counted(max(workload.unmade, 1), "pod")
            if refusal := workload.refusal:
                text = f"{name}: {lacking} would be refused: {refusal}."
                if self._counts(key) or workload.acts_on_new_nodes:
                    self._box.problems.add(refusal.code, name, text)
                else:
                    self._box.note(text)
            elif workload.unmade:
                self.stalled.append(Stalled(name, workload.unmade))
                if self._counts(key) and key not in reported:
                    self._box.problems.add(
                        "stalled", name, f"{name} is stalled, with {lacking} still to make."
                    )
