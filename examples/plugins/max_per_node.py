"""At most `limit` pods on each node that have the same namespace and the same value of `label`."""

from pydantic import PositiveInt

from kubesched import Change, CycleState, Node, NodeInfo, Nodes, Plugin, Pod, Settings, Status, WakeOn


class MaxPerNode(Plugin):
    class Args(Settings):
        label: str = "app"
        limit: PositiveInt = 2

    args: Args

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self.args.label in pod.labels else Status.skip()

    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        # Count afresh: preemption asks about nodes with some pods taken off, and `node.pods` shows that.
        if sum(self._alike(pod, other) for other in node.pods) >= self.args.limit:
            return Status.unschedulable(f"node(s) had too many pods with the same {self.args.label}")
        return None

    def wake_on(self) -> list[WakeOn]:
        return [
            WakeOn(Node, Change.ADD),
            WakeOn(Pod, Change.DELETE | Change.LABELS, lambda pod, old, new: self._alike(pod, old)),
        ]

    def _alike(self, pod: Pod, other: Pod) -> bool:
        label = self.args.label
        return other.namespace == pod.namespace and other.labels.get(label) == pod.labels.get(label)
