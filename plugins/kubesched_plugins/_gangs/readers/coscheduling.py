"""Coscheduling: gangs on the PodGroup of the scheduler-plugins project."""

from pydantic import Field

from kubesched import Gang, Handle, Pod, QueuedPod, Settings
from kubesched.objects import Object, Resources, Struct
from kubesched_plugins._gangs.base import GangPlugin
from kubesched_plugins._gangs.members import GroupKey
from kubesched_plugins._gangs.reader import Reader

_LABEL = "scheduling.x-k8s.io/pod-group"


class _Spec(Struct, frozen=True):
    min_member: int = 0
    min_resources: Resources | None = None
    schedule_timeout_seconds: int | None = None


class PodGroup(Object, frozen=True):
    api_version, kind, plural = "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"
    spec: _Spec = _Spec()


class _Reader(Reader[PodGroup]):
    """It writes no status: that belongs to the project's controller, and has no place for a reason."""

    kind, marking = PodGroup, _LABEL

    def __init__(self, handle: Handle, args: "Coscheduling.Args") -> None:
        super().__init__(handle)
        self._args = args

    @staticmethod
    def key_of(pod: Pod) -> GroupKey | None:
        return (pod.namespace, name) if (name := pod.labels.get(_LABEL)) else None

    def describe(self, group: PodGroup, key: GroupKey) -> Gang:
        return Gang(
            name=f"PodGroup {group.key}",
            members=(),
            min_members=group.spec.min_member,
            min_resources=group.spec.min_resources or {},
            timeout=group.spec.schedule_timeout_seconds or self._args.permit_waiting_time_seconds or 60,
            backoff=self._args.pod_group_backoff_seconds,
        )


class Coscheduling(GangPlugin):
    class Args(Settings):
        permit_waiting_time_seconds: int = Field(default=60, ge=0)
        pod_group_backoff_seconds: int = Field(default=0, ge=0)

    args: Args
    watches = (PodGroup, Pod)

    def setup(self) -> None:
        self._reader = _Reader(self.handle, self.args)
        self._read(self._reader)

    def queue_sort(self, queued: QueuedPod) -> tuple[int, str, float]:
        """By priority, then the older group first."""
        key = self._reader.key_of(queued.pod)
        job = (self._reader.group(key) if key else None) or queued.pod
        return -queued.pod.priority, job.metadata.creation_timestamp or "", queued.timestamp

    pre_filter = post_filter = reserve = permit = post_bind = GangPlugin._no_op
