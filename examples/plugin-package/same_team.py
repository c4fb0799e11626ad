"""A node labelled `example.com/team` takes only the pods of the namespace that it names."""

from kubesched import Change, CycleState, Node, NodeInfo, Plugin, Pod, Status, WakeOn


class SameTeam(Plugin):
    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        if node.labels.get("example.com/team", pod.namespace) != pod.namespace:
            return Status.unresolvable("node(s) belonged to another team")
        return None

    def wake_on(self) -> list[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.LABELS)]
