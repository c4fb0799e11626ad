"""Noticing a pod that asks for a gang when none of its profile's plugins will give it one."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from kubesched.objects import Pod
from kubesched.runtime._profile import Profile

logger = logging.getLogger(__name__)
_REPEAT_SECONDS = 60.0
_LABELS = {
    "scheduling.x-k8s.io/pod-group": "scheduler-plugins",
    "pod-group.scheduling.sigs.k8s.io": "scheduler-plugins",
    "pod-group.scheduling.sigs.k8s.io/name": "scheduler-plugins",
    "kai.scheduler/queue": "KAI",  # It makes a gang of the pods of one owner.
}
_ANNOTATIONS = {
    "scheduling.k8s.io/group-name": "Volcano",
    "scheduling.volcano.sh/group-name": "Volcano",
    "scheduling.volcano.sh/group-min-member": "Volcano",
    "pod-group-name": "KAI",
    "yunikorn.apache.org/task-groups": "YuniKorn",
    "yunikorn.apache.org/task-group-name": "YuniKorn",
}


class Marking(NamedTuple):
    name: str
    project: str

    def warning(self, pod: Pod) -> str:
        return (
            f"{pod.key} has the gang marking {self.name} ({self.project}), which no enabled plugin reads, "
            "so it is scheduled without regard to the rest of its group"
        )


class MarkingLog:
    """Names each marking once a minute at most."""

    def __init__(self) -> None:
        self._quiet_until: dict[Marking, float] = {}

    def warn(self, marking: Marking, pod: Pod, now: float) -> None:
        if now >= self._quiet_until.get(marking, now):
            self._quiet_until[marking] = now + _REPEAT_SECONDS
            logger.warning("%s. So is any other pod with that marking", marking.warning(pod))


def unread_markings(profile: Profile, pod: Pod) -> list[Marking]:
    """Ask only about a pod for which no plugin has given a gang: not all declare what they read."""
    if not (found := list(_markings(pod))):
        return []
    read = {name for plugin in profile.plugins.values() for name in plugin.gang_markings}
    return [] if any(each.name in read for each in found) else found


def _markings(pod: Pod) -> Iterator[Marking]:
    if pod.spec.scheduling_group:
        yield Marking("spec.schedulingGroup", "Kubernetes")
    if pod.spec.workload_ref:
        yield Marking("spec.workloadRef", "Kubernetes")
    for known, own in ((_LABELS, pod.labels), (_ANNOTATIONS, pod.annotations)):
        if own:
            yield from (Marking(name, project) for name, project in known.items() if own.get(name))
