"""GangScheduling: gangs on Kubernetes' own API, which is the Workload in 1.35 and the PodGroup from 1.36."""

from collections.abc import Iterator
from typing import Literal

from msgspec import field

from kubesched import Gang, Handle, Pod, Topology
from kubesched.objects import Manifest, Object, Struct
from kubesched_plugins._gangs.base import GangPlugin
from kubesched_plugins._gangs.members import GroupKey, Members
from kubesched_plugins._gangs.priority import PriorityClasses
from kubesched_plugins._gangs.reader import INVALID, Reader, Verdict

_V1ALPHA2 = "scheduling.k8s.io/v1alpha2"
_PERMIT_SECONDS = 300
_DISRUPTION: dict[str, Literal["single", "all"]] = {
    "Pod": "single",
    "PodGroup": "all",
    "single": "single",
    "all": "all",
}


class _GangPolicy(Struct, frozen=True):
    min_count: int


class _Policy(Struct, frozen=True):
    gang: _GangPolicy | None = None

    @property
    def minimum(self) -> int:
        return self.gang.min_count if self.gang else 0


class _TopologyConstraint(Struct, frozen=True):
    key: str


class _Constraints(Struct, frozen=True):
    topology: tuple[_TopologyConstraint, ...] = ()


class _Spec(Struct, frozen=True):
    scheduling_policy: _Policy = _Policy()
    scheduling_constraints: _Constraints = _Constraints()
    disruption_mode: str | dict[str, Struct] = ""
    """`Pod` or `PodGroup` in 1.36; `{single: {}}` or `{all: {}}` from 1.37."""
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    parent_composite_pod_group_name: str = ""
    resource_claims: tuple[Struct, ...] = ()

    @property
    def disruption(self) -> str:
        mode = self.disruption_mode
        return mode if isinstance(mode, str) else ", ".join(mode)


class _GroupStatus(Struct, frozen=True):
    conditions: tuple[Manifest, ...] = ()


class PodGroup(Object, frozen=True):
    api_version, kind, plural = "scheduling.k8s.io/v1beta1", "PodGroup", "podgroups"
    fallback_versions = ("scheduling.k8s.io/v1alpha3", _V1ALPHA2)
    read_as: str = field(default="", name="apiVersion")
    spec: _Spec = _Spec()
    status: _GroupStatus = _GroupStatus()


class _PodGroupReader(Reader[PodGroup]):
    kind, marking = PodGroup, "spec.schedulingGroup"
    priority_classes: PriorityClasses

    def __init__(self, handle: Handle) -> None:
        super().__init__(handle)
        self.priority_classes = PriorityClasses(handle)

    @staticmethod
    def key_of(pod: Pod) -> GroupKey | None:
        group = pod.spec.scheduling_group
        return (pod.namespace, group.pod_group_name) if group and group.pod_group_name else None

    def describe(self, group: PodGroup, key: GroupKey) -> Gang:
        spec, topology = group.spec, group.spec.scheduling_constraints.topology
        named = self.priority_classes.get(self.priority_class(group))
        return Gang(
            name=f"PodGroup {group.key}",
            members=(),
            min_members=spec.scheduling_policy.minimum,
            timeout=_PERMIT_SECONDS,
            priority=self.priority(group),
            may_preempt=(spec.preemption_policy or (named and named.preemption_policy)) != "Never",
            topology=Topology(topology[0].key) if topology else None,
            disruption=_DISRUPTION.get(spec.disruption),
        )

    def priority_class(self, group: PodGroup) -> str:
        """The API server resolves the class. A manifest has not been through that."""
        return group.spec.priority_class_name if group.spec.priority is None else ""

    def priority(self, group: PodGroup) -> int | None:
        return super().priority(group) if group.spec.priority is None else group.spec.priority

    def obstacle(self, group: PodGroup, key: GroupKey) -> str:
        strict = self.handle.kubernetes_version >= (1, 37) and group.read_as != _V1ALPHA2
        disagreement = next(self._disagreements(group, self.members(key)), "") if strict else ""
        return super().obstacle(group, key) or disagreement

    def _disagreements(self, group: PodGroup, members: Members) -> Iterator[str]:
        rule = "all pods in a single pod group should have the same"
        if len(names := sorted({each.scheduler_name for each in members.traits})) > 1:
            yield f'{rule} .spec.schedulerName set, got: "{names[0]}" and "{names[1]}"'
        priorities, own = sorted({each.priority for each in members.traits}), self.priority(group)
        for priority in priorities:
            if priority != (expected := priorities[0] if own is None else own):
                yield f"{rule} priority as the pod group's priority, got {priority} and {expected}"
        if len(policies := sorted({each.preemption_policy for each in members.traits})) > 1:
            yield f"{rule} preemption policy, got {policies[0]} and {policies[1]}"

    def own_warnings(self, group: PodGroup) -> Iterator[str]:
        spec = group.spec
        if spec.parent_composite_pod_group_name:
            yield "parentCompositePodGroupName is not read: the group is placed without its CompositePodGroup"
        if spec.resource_claims:
            yield "resourceClaims is not read: claims that belong to a group are not supported"
        if len(spec.scheduling_constraints.topology) > 1:
            yield "only the first key of schedulingConstraints.topology is read"
        if spec.disruption and spec.disruption not in _DISRUPTION:
            yield f"the disruptionMode {spec.disruption} is not known"

    def status(self, group: PodGroup, members: Members, verdict: Verdict | None) -> Manifest | None:
        name = "PodGroupScheduled" if group.read_as == _V1ALPHA2 else "PodGroupInitiallyScheduled"
        before = [each for each in group.status.conditions if each.get("type") == name]
        if verdict is None or any(each.get("status") == "True" for each in before):  # True is final.
            return None
        refused = "SchedulerError" if verdict.reason == INVALID else "Unschedulable"
        fields = {
            "type": name,
            "status": str(verdict.placed),
            "reason": "Scheduled" if verdict.placed else refused,
            "message": verdict.message,
        }
        if any(fields.items() <= each.items() for each in before):
            return None
        others = [each for each in group.status.conditions if each not in before]
        return {"conditions": [*others, self.condition(fields, before)]}


class _WorkloadGroup(Struct, frozen=True):
    name: str
    policy: _Policy = _Policy()


class _WorkloadSpec(Struct, frozen=True):
    pod_groups: tuple[_WorkloadGroup, ...] = ()


class Workload(Object, frozen=True):
    api_version, kind, plural = "scheduling.k8s.io/v1alpha1", "Workload", "workloads"
    spec: _WorkloadSpec = _WorkloadSpec()

    def policy(self, name: str) -> _Policy | None:
        return next((each.policy for each in self.spec.pod_groups if each.name == name), None)


class _WorkloadReader(Reader[Workload]):
    """Each replica key of each of a Workload's groups is a gang. A Workload has no status."""

    kind, marking = Workload, "spec.workloadRef"

    @staticmethod
    def key_of(pod: Pod) -> GroupKey | None:
        ref = pod.spec.workload_ref
        return (
            (pod.namespace, ref.name, ref.pod_group, ref.pod_group_replica_key) if ref and ref.name else None
        )

    def describe(self, group: Workload, key: GroupKey) -> Gang:
        policy = group.policy(key[2]) or _Policy()
        name = f"Workload {group.key}, group {'/'.join(filter(None, key[2:]))}"
        return Gang(name=name, members=(), min_members=policy.minimum, timeout=_PERMIT_SECONDS)

    def obstacle(self, group: Workload, key: GroupKey) -> str:
        return "" if group.policy(key[2]) else "the Workload has no such entry in podGroups"


class GangScheduling(GangPlugin):
    def setup(self) -> None:
        workloads = [_WorkloadReader(self.handle)] if self.handle.kubernetes_version == (1, 35) else []
        self._read(_PodGroupReader(self.handle), *workloads)

    pre_enqueue = permit = post_bind = GangPlugin._no_op
