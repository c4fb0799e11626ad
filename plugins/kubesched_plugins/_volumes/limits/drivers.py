"""CSI drivers that ask to keep their pods off the nodes where they are not installed."""

from collections.abc import Iterator

import numpy as np

from kubesched import BoolArray, Change, Handle, Nodes, Pod, WakeOn
from kubesched_plugins._volumes.limits.attachments import Attachments
from kubesched_plugins._volumes.shared.kinds import CSIDriver, CSINode


class RequiredDrivers:
    def __init__(self, handle: Handle, attachments: Attachments) -> None:
        self._drivers, self._csi_nodes = handle.watch(CSIDriver), handle.store(CSINode)
        self._attachments = attachments

    def missing(self, pod: Pod, cluster: Nodes) -> Iterator[tuple[BoolArray, str]]:
        """For each driver that the pod requires: the nodes that lack it, and the reason to give."""
        names = sorted(self._used_by(pod))
        if names and self._drivers.forbidden:
            yield np.ones(len(cluster), bool), self._drivers.forbidden
        for name in names:
            if _is_required(self._drivers.get(name)):
                installed = cluster.named([each.name for each in self._csi_nodes.lookup(_installed, name)])
                yield ~installed, f"{name} CSI driver is not installed on the node"

    def wake_on(self) -> list[WakeOn]:
        return [
            WakeOn(CSINode, Change.ADD | Change.UPDATE, self._was_installed),
            WakeOn(CSIDriver, Change.UPDATE | Change.DELETE, self._became_optional),
        ]

    def _used_by(self, pod: Pod) -> set[str]:
        return {each.driver for each in self._attachments.of_pod(pod)}

    def _was_installed(self, pod: Pod, old: CSINode | None, new: CSINode) -> bool:
        added = _installed(new) - _installed(old) if old else _installed(new)
        required = {name for name in added if _is_required(self._drivers.get(name))}
        return bool(required and required & self._used_by(pod))

    def _became_optional(self, pod: Pod, old: CSIDriver, new: CSIDriver | None) -> bool:
        return _is_required(old) and not _is_required(new) and old.name in self._used_by(pod)


def _is_required(driver: CSIDriver | None) -> bool:
    return driver is not None and driver.spec.prevent_pod_scheduling_if_missing


def _installed(csi_node: CSINode) -> set[str]:
    return {driver.name for driver in csi_node.spec.drivers}
