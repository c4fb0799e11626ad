"""SchedulingGates: a pod stays out of the queue until its gates are removed."""

from collections.abc import Iterable

from kubesched import Plugin, Pod, Status, WakeOn


class SchedulingGates(Plugin):
    def pre_enqueue(self, pod: Pod) -> Status | None:
        if gates := pod.spec.scheduling_gates:
            return Status.unresolvable(
                f"waiting for scheduling gates: [{' '.join(gate.name for gate in gates)}]"
            )
        return None

    def wake_on(self) -> Iterable[WakeOn]:
        return ()  # Only a change to the pod itself can help.
