"""GangScheduling: gangs on Kubernetes' own PodGroup."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial

from kubesched import CycleState, Gang, Pod
from kubesched.objects import Object, Struct
from kubesched_plugins._gangs.base import GangPlugin

_SCHEDULED = "PodGroupScheduled"


class _GangPolicy(Struct, frozen=True):
    min_count: int


class _Policy(Struct, frozen=True):
    gang: _GangPolicy | None = None


class _Spec(Struct, frozen=True):
    scheduling_policy: _Policy = _Policy()


class _Condition(Struct, frozen=True):
    type: str
    status: str = ""
    message: str = ""
    last_transition_time: str = ""


class _GroupStatus(Struct, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class PodGroup(Object, frozen=True):
    api_version, kind, plural = "scheduling.k8s.io/v1alpha2", "PodGroup", "podgroups"
    spec: _Spec = _Spec()
    status: _GroupStatus = _GroupStatus()


class GangScheduling(GangPlugin[PodGroup]):
    timeout = None  # The rate limiter may delay a write.
    watches = (PodGroup, Pod)
    group_kind = PodGroup

    def setup(self) -> None:
        if not all(map(self.handle.feature_enabled, ("GenericWorkload", "GangScheduling"))):
            raise ValueError("it needs --feature-gates=GenericWorkload=true,GangScheduling=true")
        self._writing: set[tuple[str, str]] = set()

    @staticmethod
    def group_keys(pod: Pod) -> list[tuple[str, str]]:
        group = pod.spec.scheduling_group
        return [(pod.namespace, group.pod_group_name)] if group and group.pod_group_name else []

    def describe(self, group: PodGroup, members: Collection[Pod]) -> Gang | None:
        policy = group.spec.scheduling_policy.gang
        if policy is None:
            return None
        return Gang(
            name=f"PodGroup {group.key}",
            members=members,
            min_members=policy.min_count,
            timeout=300,
            on_rejected=partial(self._report, group, "False", "Unschedulable"),
        )

    pre_enqueue = permit = GangPlugin._no_op

    async def post_bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if group := self.group_of(pod):
            await self._report(group, "True", "Scheduled", "")

    async def _report(self, group: PodGroup, status: str, reason: str, message: str) -> None:
        old = next(
            (each for each in group.status.conditions if each.type == _SCHEDULED), _Condition(_SCHEDULED)
        )
        # A True condition is final. All members get here at once, so skip a write that is in flight.
        if (
            old.status == "True"
            or (old.status, old.message) == (status, message)
            or (group.uid, status) in self._writing
        ):
            return
        since = (
            old.last_transition_time
            if old.status == status
            else datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        )
        condition = {
            "type": _SCHEDULED,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": since,
        }
        self._writing.add((group.uid, status))
        try:
            patch = {"status": {"conditions": [condition]}}
            written = await self.handle.api.patch(group, patch, subresource="status", type="strategic-merge")
            self.handle.store(PodGroup).assume(written)
        finally:
            self._writing.remove((group.uid, status))
