"""NodeName: a pod that names a node fits only that one."""

from collections.abc import Hashable, Iterable

from kubesched import Change, CycleState, Node, Nodes, Plugin, Pod, Rejection, Rejections, Status, WakeOn

_OTHER_NODE = Status.unresolvable("node(s) didn't match the requested node name")


class NodeName(Plugin):
    reusable = ()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        return [Rejection(~nodes.named([pod.node_name]), _OTHER_NODE)] if pod.node_name else []

    def sign(self, pod: Pod) -> Hashable:
        return pod.node_name

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD, lambda pod, old, new: new.name == pod.node_name)]
