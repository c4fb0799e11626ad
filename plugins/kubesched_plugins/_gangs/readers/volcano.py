"""VolcanoGangs: gangs on Volcano's PodGroup, which Kubeflow, KubeRay, Spark and LeaderWorkerSet create."""

from collections.abc import Iterator, Mapping

from kubesched import Gang, Handle, Pod, Settings
from kubesched.objects import Manifest
from kubesched_plugins._gangs.base import GangPlugin
from kubesched_plugins._gangs.members import FailedPod, GroupKey, Members, SucceededPod, role_of
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL, PriorityClass, PriorityClasses
from kubesched_plugins._gangs.reader import INCOMPLETE, UNSCHEDULABLE, Reader, Verdict
from kubesched_plugins._gangs.readers.volcano_phase import Admission, PodGroup, phase

_ANNOTATION = "scheduling.k8s.io/group-name"
_REASONS = {UNSCHEDULABLE: "NotEnoughResources", INCOMPLETE: "NotEnoughTasks"}  # As Volcano spells them.


class VolcanoReader(Reader[PodGroup]):
    kind, marking = PodGroup, _ANNOTATION
    finished_kinds = (SucceededPod, FailedPod)
    status_subresource = ""
    priority_classes: PriorityClasses

    def __init__(self, handle: Handle, *, manages_empty_groups: bool) -> None:
        super().__init__(handle)
        self.priority_classes, self.manages_empty_groups = PriorityClasses(handle), manages_empty_groups
        self._admission = handle.shared(Admission)
        self._admission.replaces_volcano = manages_empty_groups

    @classmethod
    def watch(cls, handle: Handle) -> None:
        """For another plugin's `setup`: watch all that the groups' index reads."""
        for kind in (PodGroup, PriorityClass, *cls.finished_kinds):
            handle.watch(kind)

    @staticmethod
    def key_of(pod: Pod) -> GroupKey | None:
        return (pod.namespace, name) if (name := pod.annotations.get(_ANNOTATION)) else None

    def exempt(self, pod: Pod) -> bool:
        return pod.priority >= SYSTEM_CRITICAL

    def priority_class(self, group: PodGroup) -> str:
        return group.spec.priority_class_name

    def describe(self, group: PodGroup, key: GroupKey) -> Gang:
        named = self.priority_classes.get(group.spec.priority_class_name)
        return Gang(
            name=f"PodGroup {group.key}",
            members=(),
            min_members=group.spec.min_member,
            min_per_role=group.spec.min_task_member,
            role_of=role_of,
            min_resources=_min_resources(group)[0],
            priority=named.value if named else None,
            may_preempt=not named or named.preemption_policy != "Never",
        )

    def obstacle(self, group: PodGroup, key: GroupKey) -> str:
        return super().obstacle(group, key) or _min_resources(group)[1]

    def own_warnings(self, group: PodGroup) -> Iterator[str]:
        if group.spec.network_topology is not None:
            yield "networkTopology is not read; give its pods kueue.x-k8s.io/podset-required-topology"
        if group.spec.sub_group_policy:
            yield "subGroupPolicy is not read"

    def status(self, group: PodGroup, members: Members, verdict: Verdict | None) -> Manifest | None:
        before, conditions = group.status, self._conditions(group, members, verdict)
        refused = any(
            (each.get("type"), each.get("status")) == ("Unschedulable", "True") for each in conditions
        )
        placed = bool(verdict and verdict.placed)
        status = {
            "phase": phase(group, members, self._admission, placed=placed, refused=refused),
            "running": members.running,
            "succeeded": len(members.succeeded),
            "failed": members.failed,
            "conditions": tuple(conditions),
        }
        return status if any(getattr(before, name) != value for name, value in status.items()) else None

    def _conditions(self, group: PodGroup, members: Members, verdict: Verdict | None) -> list[Manifest]:
        before = group.status.conditions
        if verdict is None:  # While pods wait, an earlier leader's reason stands until they are tried.
            return [each for each in before if members.unbound or each.get("type") != "Unschedulable"]
        fields = {
            "type": "Scheduled" if verdict.placed else "Unschedulable",
            "status": "True",
            "reason": _REASONS.get(verdict.reason, verdict.reason),
            "message": verdict.message,
        }
        others = [each for each in before if each.get("type") not in ("Scheduled", "Unschedulable")]
        return [*others, self.condition(fields, before)]


def _min_resources(group: PodGroup) -> tuple[Mapping[str, int], str]:
    """The amounts, or why they cannot be read."""
    try:
        return group.min_resources(), ""
    except ValueError as error:
        return {}, f"its minResources cannot be read: {error}"


class VolcanoGangs(GangPlugin):
    class Args(Settings):
        replaces_volcano: bool = False

    args: Args

    def setup(self) -> None:
        self._read(VolcanoReader(self.handle, manages_empty_groups=self.args.replaces_volcano))
