"""NodePorts: two pods on one node cannot hold the same host port."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kubesched import Change, CycleState, Node, NodeInfo, Nodes, Objection, Plugin, Pod, Status, WakeOn
from kubesched_plugins._objections.wording import only, some

_EVERY_ADDRESS = "0.0.0.0"
_IN_USE = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")

_Ports: TypeAlias = dict[tuple[str, int], set[str]]
"""The addresses on which each protocol and port is held."""


@dataclass(frozen=True, slots=True)
class _Wanted:
    ports: _Ports


class NodePorts(Plugin):
    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        ports = _ports([pod])
        if not ports:
            return Status.skip()
        state.write(_Wanted(ports))
        return None

    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        return _IN_USE if _clash(state.read(_Wanted).ports, node.memo(_held)) else None

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        for (protocol, number), addresses in state.read(_Wanted).ports.items():
            port = {(protocol, number): addresses}
            taken = np.array([_clash(port, node.memo(_held)) for node in nodes])
            holders = (
                each.key for node in only(nodes, taken) for each in node.pods if _clash(port, _ports([each]))
            )
            yield Objection(
                f"host port {number}/{protocol} is held by {some(holders, 1, of=taken.sum())}", mask=taken
            )

    def sign(self, pod: Pod) -> Hashable:
        return tuple((port, frozenset(addresses)) for port, addresses in _ports([pod]).items())

    def wake_on(self) -> Iterable[WakeOn]:
        return [
            WakeOn(Node, Change.ADD),
            WakeOn(Pod, Change.DELETE, lambda pod, old, new: _clash(_ports([old]), _ports([pod]))),
        ]


def _held(node: NodeInfo) -> _Ports:
    return _ports(node.pods)


def _ports(pods: Iterable[Pod]) -> _Ports:
    ports: _Ports = {}
    for pod in pods:
        # Other init containers have exited by the time the pod runs.
        sidecars = [each for each in pod.spec.init_containers if each.is_sidecar]
        for container in (*pod.spec.containers, *sidecars):
            for port in container.ports:
                if port.host_port > 0:
                    addresses = ports.setdefault((port.protocol or "TCP", port.host_port), set())
                    addresses.add(port.host_ip or _EVERY_ADDRESS)
    return ports


def _clash(wanted: _Ports, held: _Ports) -> bool:
    for port, addresses in wanted.items():
        taken = held.get(port)
        if taken and (
            _EVERY_ADDRESS in taken or _EVERY_ADDRESS in addresses or not taken.isdisjoint(addresses)
        ):
            return True
    return False
