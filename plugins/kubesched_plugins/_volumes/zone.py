"""VolumeZone: a node must be in the zone and region that a pod's volumes are labelled with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kubesched import (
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
from kubesched.objects import NodeSelector, NodeSelectorTerm, Requirement
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._objections.wording import alternatives
from kubesched_plugins._volumes.objections import claim_problems
from kubesched_plugins._volumes.shared.claims import SKIP, lookup_claims, named_claims, not_found, retargeted
from kubesched_plugins._volumes.shared.kinds import PersistentVolume, PersistentVolumeClaim, StorageClass
from kubesched_plugins._volumes.shared.migration import BETA_REGION, BETA_ZONE, REGION, ZONE, ZONE_SEPARATOR
from kubesched_plugins._volumes.shared.topics import by_claim, changed_claim, claims_naming

_LABELS = (BETA_ZONE, BETA_REGION, ZONE, REGION)
_SUCCESSORS = {BETA_ZONE: ZONE, BETA_REGION: REGION}
# A cluster in one zone need not label its nodes.
_UNLABELLED = NodeSelectorTerm(tuple([Requirement(label, "DoesNotExist") for label in _LABELS]))
_ELSEWHERE = Status.unresolvable("node(s) had no available volume zone")

_Selectors: TypeAlias = list[NodeSelector]
"""A node must meet them all."""


@dataclass(frozen=True, slots=True)
class _Zones:
    selectors: _Selectors


class VolumeZone(Plugin):
    watches = (PersistentVolumeClaim, PersistentVolume, StorageClass)

    def setup(self) -> None:
        self._claims = self.handle.store(PersistentVolumeClaim)
        self._volumes, self._classes = self.handle.store(PersistentVolume), self.handle.store(StorageClass)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        found = self._selectors(pod) if pod.spec.volumes else SKIP
        if isinstance(found, Status):
            return found
        if not found:
            return SKIP
        state.write(_Zones(found))
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        zones = state.get(_Zones)  # Older configurations enable the plugin at Filter alone.
        found = zones.selectors if zones else self._selectors(pod)
        if isinstance(found, Status):
            return [Rejection(np.ones(len(nodes), bool), found)]
        return [Rejection(~nodes.matches(selector), _ELSEWHERE) for selector in found]

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return await first_few(self._objections(pod, nodes), "claims")

    def _objections(self, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        if isinstance(self._selectors(pod), Status):
            yield from claim_problems(pod, self.handle)
            return
        for claim in lookup_claims(pod, self._claims):
            volume = self._volumes.get(claim.spec.volume_name)
            for selector in _volume_selectors(volume) if volume else ():
                label = alternatives(selector.terms[1:2])
                text = f"claim {claim.name} is bound to volume {claim.spec.volume_name}, which needs {label}"
                yield Objection(text, mask=~nodes.matches(selector), code="volume-elsewhere")

    def wake_on(self) -> Iterable[WakeOn]:
        its_claims = by_claim(lambda _, old, new: claims_naming(self._claims, new))
        return [
            WakeOn(Node, Change.ADD | Change.LABELS, self._node_moved),
            WakeOn(
                PersistentVolumeClaim, Change.ADD | Change.UPDATE, _claim_changed, by_claim(changed_claim)
            ),
            WakeOn(PersistentVolume, Change.ADD | Change.UPDATE, self._volume_changed, its_claims),
            WakeOn(StorageClass, Change.ADD, self._class_added),
        ]

    def _selectors(self, pod: Pod) -> _Selectors | Status:
        selectors = []
        for name in named_claims(pod):
            claim = self._claims.get(name, pod.namespace)
            if claim is None:
                return not_found("persistentvolumeclaim", name)
            if claim.spec.volume_name:
                volume = self._volumes.get(claim.spec.volume_name)
                if volume is None:
                    return not_found("persistentvolume", claim.spec.volume_name)
                selectors += _volume_selectors(volume)
            elif not claim.class_name:
                return Status.unresolvable("PersistentVolumeClaim had no pv name and storageClass name")
            elif (storage_class := self._classes.get(claim.class_name)) is None:
                return not_found("storageclass.storage.k8s.io", claim.class_name)
            elif not storage_class.waits_for_consumer:
                return Status.unresolvable("PersistentVolume had no name")
        return selectors

    def _node_moved(self, pod: Pod, old: Node | None, new: Node) -> bool:
        selectors = self._selectors(pod)
        if isinstance(selectors, Status):
            return False
        before, after = (node and all(each.matches(node) for each in selectors) for node in (old, new))
        return bool(after and not before)

    def _volume_changed(self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume) -> bool:
        named = any(claim.spec.volume_name == new.name for claim in lookup_claims(pod, self._claims))
        return named and (old is None or _volume_selectors(old) != _volume_selectors(new))

    def _class_added(self, pod: Pod, old: None, new: StorageClass) -> bool:
        return new.waits_for_consumer and any(
            claim.class_name == new.name and not claim.spec.volume_name
            for claim in lookup_claims(pod, self._claims)
        )


def _claim_changed(pod: Pod, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
    return retargeted(old, new) and new.namespace == pod.namespace and new.name in named_claims(pod)


def _volume_selectors(volume: PersistentVolume) -> _Selectors:
    selectors = []
    for label in _LABELS:
        values = tuple(volume.labels.get(label, "").split(ZONE_SEPARATOR))
        if not all(values):  # Missing, or malformed.
            continue
        terms = [_UNLABELLED, NodeSelectorTerm((Requirement(label, "In", values),))]
        if successor := _SUCCESSORS.get(label):
            terms.append(
                NodeSelectorTerm((Requirement(label, "DoesNotExist"), Requirement(successor, "In", values)))
            )
        selectors.append(NodeSelector(tuple(terms)))
    return selectors
