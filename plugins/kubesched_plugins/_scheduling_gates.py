"""SchedulingGates: a pod stays out of the queue until its gates are removed."""

from collections.abc import Iterable

from kubesched import CycleState, Nodes, Objection, Plugin, Pod, Remedy, Status, WakeOn
from kubesched_plugins._objections.wording import some


class SchedulingGates(Plugin):
    def pre_enqueue(self, pod: Pod) -> Status | None:
        if gates := pod.spec.scheduling_gates:
            return Status.unresolvable(
                f"waiting for scheduling gates: [{' '.join(gate.name for gate in gates)}]"
            )
        return None

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        gates = [gate.name for gate in pod.spec.scheduling_gates]
        what = f"the scheduling {'gate' if len(gates) == 1 else 'gates'} {some(gates)}"
        return [
            Objection(
                f"waits for {what}",
                [Remedy(f"remove {what}", {"spec": {"schedulingGates": None}}, code="remove-gate")],
                code="scheduling-gate",
            )
        ]

    def wake_on(self) -> Iterable[WakeOn]:
        return ()  # Only a change to the pod itself can help.
