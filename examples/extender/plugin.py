"""What server.py and config.yaml do, as a plugin: `kubesched run --plugin plugin.py`."""

from kubesched import CycleState, NodeInfo, Plugin, Pod, Status

LICENCE, COST = "example.com/licence", "example.com/cost"


class LicenceAndCost(Plugin):
    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        needed = pod.labels.get(LICENCE)
        if needed and node.labels.get(LICENCE) != needed:
            return Status.unresolvable("node(s) lacked the licence")
        return None

    def score(self, state: CycleState, pod: Pod, node: NodeInfo) -> int:
        return {"low": 100, "high": 0}.get(node.labels.get(COST, ""), 50)
