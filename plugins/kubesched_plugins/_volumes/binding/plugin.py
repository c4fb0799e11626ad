"""VolumeBinding: a node must have access to a pod's bound volumes, and be able to bind its other claims."""

import asyncio
from collections.abc import Iterable

from pydantic import Field

from kubesched import (
    ApiError,
    CycleState,
    IntArray,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    WakeOn,
)
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._shared.shape import Shape, ShapePoint, score_table
from kubesched_plugins._volumes.binding.capacity_score import capacity_scores
from kubesched_plugins._volumes.binding.hints import BindingHints
from kubesched_plugins._volumes.binding.matching import NO_VOLUME, Matcher, VolumeMatches
from kubesched_plugins._volumes.binding.reservation import BindingError, Choice, VolumeReservation
from kubesched_plugins._volumes.objections import binding_objections
from kubesched_plugins._volumes.shared.claims import SKIP, usable_claims
from kubesched_plugins._volumes.shared.kinds import (
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)

_SCORING_GATE = "StorageCapacityScoring"
_PREFER_EMPTY = [ShapePoint(utilization=0, score=10), ShapePoint(utilization=100, score=0)]
_UNBOUND = Status.unresolvable("pod has unbound immediate PersistentVolumeClaims")


class VolumeBinding(Plugin):
    class Args(Settings):
        bind_timeout_seconds: int = Field(600, ge=0)
        shape: Shape | None = None

    args: Args
    timeout = None  # PreBind has bindTimeoutSeconds.
    watches = (PersistentVolumeClaim, PersistentVolume, StorageClass, CSINode, CSIDriver, CSIStorageCapacity)

    def setup(self) -> None:
        self._scoring = self.handle.feature_enabled(_SCORING_GATE)
        if self.args.shape and not self._scoring and self.handle.kubernetes_version < (1, 37):
            raise ValueError(f"args.shape needs the feature gate {_SCORING_GATE}")
        self._score_table = score_table(self.args.shape or _PREFER_EMPTY)
        self._claims = self.handle.store(PersistentVolumeClaim)
        self._matcher = self.handle.shared(Matcher)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        claims = usable_claims(pod, self._claims) if pod.spec.volumes else SKIP
        if isinstance(claims, Status):
            return claims
        if not claims:
            return SKIP
        if not all(claim.bound or self._matcher.delayed_class(claim) for claim in claims):
            return _UNBOUND
        state.write(self._matcher.evaluate(claims, nodes))
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        for mask, status, cumulative in state.read(VolumeMatches).rejections:
            yield Rejection(nodes.take(mask), status, cumulative)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        matches = state.get(VolumeMatches) if self._scoring else None
        return None if matches and matches.unbound else SKIP

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        matches = state.get(VolumeMatches) if self._scoring else None
        return capacity_scores(matches.unbound if matches else (), nodes, self._score_table)

    def reserve_tentatively(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if not (choices := self._choices(state, node_name)):
            return None
        return None if VolumeReservation(self.handle, node_name).assume_tentatively(choices) else NO_VOLUME

    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if not (choices := self._choices(state, node_name)):
            return None
        state.write(reservation := VolumeReservation(self.handle, node_name))
        return None if reservation.assume(choices) else NO_VOLUME

    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if reservation := state.get(VolumeReservation):
            reservation.release()

    def pre_bind_preflight(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        return None if state.get(VolumeReservation) else SKIP

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        reservation = state.get(VolumeReservation)
        if reservation is None:
            return None
        try:
            await reservation.write()
            async with asyncio.timeout(self.args.bind_timeout_seconds):
                await reservation.wait()
        except (ApiError, BindingError) as error:
            return Status.error(f"binding volumes: {error}")
        except TimeoutError:
            return Status.error("binding volumes: context deadline exceeded")
        return None

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return await first_few(binding_objections(pod, nodes, self.handle, self._matcher), "claims")

    def wake_on(self) -> Iterable[WakeOn]:
        return BindingHints(self.handle, self._matcher).events()

    def _choices(self, state: CycleState, node_name: str) -> list[Choice]:
        matches = state.get(VolumeMatches)
        if matches is None or not matches.unbound:
            return []
        position = self.handle.nodes.named([node_name]).argmax()
        return [(each.claim, each.volumes.items[position]) for each in matches.unbound]
