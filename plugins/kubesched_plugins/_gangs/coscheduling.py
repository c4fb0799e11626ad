"""Coscheduling: gangs on the PodGroup of the scheduler-plugins project."""

from collections.abc import Collection, Iterable

from pydantic import Field

from kubesched import Change, Gang, Node, Pod, QueuedPod, Settings, WakeOn
from kubesched.objects import Object, Resources, Struct
from kubesched_plugins._gangs.base import GangPlugin

_LABEL = "scheduling.x-k8s.io/pod-group"


class _Spec(Struct, frozen=True):
    min_member: int = 0
    min_resources: Resources | None = None
    schedule_timeout_seconds: int | None = None


class PodGroup(Object, frozen=True):
    api_version, kind, plural = "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"
    spec: _Spec = _Spec()


class Coscheduling(GangPlugin[PodGroup]):
    class Args(Settings):
        permit_waiting_time_seconds: int = Field(default=60, ge=0)
        pod_group_backoff_seconds: int = Field(default=0, ge=0)

    args: Args
    watches = (PodGroup, Pod)
    group_kind = PodGroup

    @staticmethod
    def group_keys(pod: Pod) -> list[tuple[str, str]]:
        name = pod.labels.get(_LABEL)
        return [(pod.namespace, name)] if name else []

    def describe(self, group: PodGroup, members: Collection[Pod]) -> Gang:
        return Gang(
            name=f"PodGroup {group.key}",
            members=members,
            min_members=group.spec.min_member,
            min_resources=group.spec.min_resources or {},
            timeout=group.spec.schedule_timeout_seconds or self.args.permit_waiting_time_seconds or 60,
            backoff=self.args.pod_group_backoff_seconds,
        )

    def queue_sort(self, queued: QueuedPod) -> tuple[int, str, float]:
        """By priority, then the older group first."""
        created = (self.group_of(queued.pod) or queued.pod).metadata.creation_timestamp
        return -queued.pod.priority, created or "", queued.timestamp

    pre_filter = post_filter = reserve = permit = post_bind = GangPlugin._no_op

    def wake_on(self) -> Iterable[WakeOn]:
        yield from super().wake_on()
        yield WakeOn(Node, Change.ADD | Change.RESOURCES, self._has_min_resources)
        yield WakeOn(Pod, Change.DELETE | Change.RESOURCES, self._has_min_resources)

    def _has_min_resources(self, pod: Pod, old: object, new: object) -> bool:
        group = self.group_of(pod)
        return bool(group and group.spec.min_resources)
