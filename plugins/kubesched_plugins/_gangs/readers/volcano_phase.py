"""Volcano's PodGroup, and how its phase is worked out."""

from collections.abc import Callable

from kubesched import Handle
from kubesched.objects import Manifest, Object, Resources, Struct
from kubesched_plugins._gangs.members import Members


class _Spec(Struct, frozen=True):
    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: dict[str, str | int | float] = {}
    queue: str = ""
    priority_class_name: str = ""
    network_topology: Struct | None = None
    sub_group_policy: tuple[Struct, ...] = ()


class _Status(Struct, frozen=True):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    conditions: tuple[Manifest, ...] = ()


class PodGroup(Object, frozen=True):
    api_version, kind, plural = "scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def min_resources(self) -> Resources:
        """In the names that nodes use. Volcano's job controller adds those of a ResourceQuota.

        Raises ValueError for a quantity that cannot be read.
        """
        given = self.spec.min_resources.items()
        named = {name.removeprefix("requests."): amount for name, amount in given}
        return Resources.parse(
            {name: each for name, each in named.items() if not name.startswith(("limits.", "count/"))}
        )


class Admission:
    """Whether a group may have its pods, which operators read from its phase. For `handle.shared`.

    Every group is admitted, unless a plugin sets `admits`. When its answer for a group changes, that plugin
    calls `handle.shared(VolcanoReader.build_index).touch((namespace, name), urgent=True)`.
    """

    def __init__(self, handle: Handle) -> None:
        self.admits: Callable[[PodGroup], bool] | None = None
        self.replaces_volcano = False
        """Whether no Volcano runs beside us, so that empty groups and queues are ours to write."""


def phase(group: PodGroup, members: Members, admission: Admission, *, placed: bool, refused: bool) -> str:
    finished = len(members.succeeded) + members.failed
    # It stays so when its finished pods are deleted, or it would take its minResources again.
    if not members.pods and (finished >= max(group.spec.min_member, 1) or group.status.phase == "Completed"):
        return "Completed"
    if placed:
        return "Running"
    if refused and members.running:
        return "Unknown"
    return "Inqueue" if admission.admits is None or admission.admits(group) else "Pending"
