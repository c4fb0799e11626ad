"""NodeDeclaredFeatures: a pod that uses a new kubelet feature needs a node that declares it."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from kubesched import (
    BoolArray,
    Change,
    CycleState,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    WakeOn,
)

_UNDECLARED = Status.unresolvable("node(s) didn't match Pod's required features")


class _Feature(NamedTuple):
    name: str
    since: tuple[int, int]
    needed_by: Callable[[Pod], bool]
    needed_for: str


def _restarts_all_containers(pod: Pod) -> bool:
    for container in pod.spec.containers + pod.spec.init_containers:
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                return True
    return False


def _has_host_network_and_own_users(pod: Pod) -> bool:
    return pod.spec.host_network and not pod.spec.host_users


def _has_bind_mount_options(pod: Pod) -> bool:
    for container in pod.spec.containers + pod.spec.init_containers:
        for mount in container.volume_mounts:
            if mount.bind_mount_options:
                return True
    return False


_FEATURES = (
    _Feature(
        "RestartAllContainersOnContainerExits",
        (1, 35),
        _restarts_all_containers,
        "a restart rule with the action RestartAllContainers",
    ),
    _Feature(
        "UserNamespacesHostNetworkSupport",
        (1, 36),
        _has_host_network_and_own_users,
        "hostNetwork with hostUsers: false",
    ),
    _Feature("VolumeBindMountOptions", (1, 37), _has_bind_mount_options, "a volume mount's bindMountOptions"),
)


class NodeDeclaredFeatures(Plugin):
    reusable = ()

    def setup(self) -> None:
        enabled, version = self.handle.feature_enabled("NodeDeclaredFeatures"), self.handle.kubernetes_version
        self._features = [each for each in _FEATURES if enabled and each.since <= version]

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._needed(pod) else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        return [Rejection(_lacking(nodes, feature.name), _UNDECLARED) for feature in self._needed(pod)]

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        for feature in self._needed(pod):
            if (mask := _lacking(nodes, feature.name)).any():
                text = f"the kubelet does not declare {feature.name}, needed for {feature.needed_for}"
                yield Objection(text, mask=mask, code="node-feature")

    def sign(self, pod: Pod) -> Hashable:
        return tuple(feature.name for feature in self._needed(pod))

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.OTHER, self._became_feasible)]

    def _needed(self, pod: Pod) -> list[_Feature]:
        return [feature for feature in self._features if feature.needed_by(pod)]

    def _became_feasible(self, pod: Pod, old: Node | None, new: Node) -> bool:
        if old and old.status.declared_features == new.status.declared_features:
            return False
        needed = {feature.name for feature in self._needed(pod)}
        return needed.issubset(new.status.declared_features) and not (
            old and needed.issubset(old.status.declared_features)
        )


def _lacking(nodes: Nodes, name: str) -> BoolArray:
    return nodes.derive((_lacking, name), lambda node: name not in node.status.declared_features, np.bool_)
