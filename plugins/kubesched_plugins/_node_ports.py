"""NodePorts: two pods on one node cannot hold the same host port."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np

from kubesched import (
    Change,
    CycleState,
    Demand,
    IntArray,
    Node,
    NodeInfo,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Status,
    WakeOn,
)
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._objections.wording import only, some

_EVERY_ADDRESS = "0.0.0.0"
_IN_USE = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")
_MAX_SIGNED_PORTS = 256  # Signatures are computed often and cached, so they must be small.

_Ports: TypeAlias = dict[tuple[str, int], set[str]]
"""The addresses on which each protocol and port is held."""


@dataclass(frozen=True, slots=True)
class _Wanted:
    ports: _Ports


class NodePorts(Plugin):
    timeout = None  # It does no I/O, and awaits only to yield to the event loop.

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        ports = _ports([pod])
        if not ports:
            return Status.skip()
        state.write(_Wanted(ports))
        return None

    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        return _IN_USE if _clash(state.read(_Wanted).ports, node.memo(_held)) else None

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return await first_few(_objections(state.read(_Wanted).ports, nodes), "host ports")

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        exclusive = (port for port, addresses in _ports([pod]).items() if _EVERY_ADDRESS in addresses)
        return [Demand((self, port), 1, partial(_unused, port)) for port in islice(exclusive, 1)]

    def sign(self, pod: Pod) -> Hashable:
        if (
            sum([len(each.ports) for each in pod.spec.containers + pod.spec.init_containers])
            > _MAX_SIGNED_PORTS
        ):
            return None
        return tuple((port, frozenset(addresses)) for port, addresses in _ports([pod]).items())

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD), WakeOn(Pod, Change.DELETE, _port_freed)]


def _objections(wanted: _Ports, nodes: Nodes) -> Iterator[Objection | None]:
    positions: dict[tuple[str, int], list[int]] = {}
    for position, node in enumerate(nodes):
        held = node.memo(_held)
        for port in wanted.keys() & held.keys():
            if _overlap(wanted[port], held[port]):
                positions.setdefault(port, []).append(position)
        yield None
    for protocol, number in filter(positions.__contains__, wanted):
        one = {(protocol, number): wanted[protocol, number]}
        taken = np.bincount(positions[protocol, number], minlength=len(nodes)) > 0
        holders = (
            each.key for node in only(nodes, taken) for each in node.pods if _clash(one, _ports([each]))
        )
        yield Objection(
            f"host port {number}/{protocol} is held by {some(holders, 1, of=taken.sum())}",
            mask=taken,
            code="host-port",
        )


def _unused(port: tuple[str, int], nodes: Nodes) -> IntArray:
    return np.array([port not in node.memo(_held) for node in nodes], np.int64)


def _port_freed(pod: Pod, old: Pod, new: None) -> bool:
    freed = _ports([old])
    return bool(freed) and _clash(freed, _ports([pod]))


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


def _clash(one: _Ports, other: _Ports) -> bool:
    if len(other) < len(one):
        one, other = other, one
    for port, addresses in one.items():  # noqa: SIM110 (twice as fast as any(), on a hot path)
        if port in other and _overlap(addresses, other[port]):
            return True
    return False


def _overlap(one: set[str], other: set[str]) -> bool:
    return _EVERY_ADDRESS in one or _EVERY_ADDRESS in other or not one.isdisjoint(other)
