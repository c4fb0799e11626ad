"""The fields of a workload that are read. All kinds share one model, since their fields do not conflict."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from kubesched.objects import LabelSelector, Object, Struct
from kubesched.objects._node import Condition
from kubesched.simulation._kinds import ClaimTemplate, Template

_MAX_PODS = 150_000  # The most that Kubernetes supports in a cluster.
_Count: TypeAlias = Annotated[int, Meta(ge=0, le=_MAX_PODS)]
_Natural: TypeAlias = Annotated[int, Meta(ge=0)]
_Share: TypeAlias = _Natural | Annotated[str, Meta(pattern=r"^\d{1,9}%$")]


class _Rolling(Struct, frozen=True):
    max_surge: _Share | None = None
    max_unavailable: _Share | None = None
    partition: _Natural = 0


class _Strategy(Struct, frozen=True):
    type: Literal["", "RollingUpdate", "Recreate", "OnDelete"] = ""
    rolling_update: _Rolling = _Rolling()


class _Ordinals(Struct, frozen=True):
    start: _Natural = 0


class Spec(Struct, frozen=True):
    template: Template
    selector: LabelSelector | None = None
    replicas: _Count = 1
    paused: bool = False
    strategy: _Strategy = _Strategy()
    update_strategy: _Strategy = _Strategy()
    # StatefulSet only.
    service_name: str = ""
    pod_management_policy: Literal["", "OrderedReady", "Parallel"] = ""
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    # Job only.
    parallelism: _Count = 1
    completions: _Natural | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    suspend: bool = False
    manual_selector: bool = False


_Indexes: TypeAlias = Annotated[str, Meta(pattern=r"^(\d+(-\d+)?(,\d+(-\d+)?)*)?$")]


class _Status(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    succeeded: _Natural = 0
    completed_indexes: _Indexes = ""
    failed_indexes: _Indexes = ""


class Model(Object, frozen=True, kw_only=True):
    spec: Spec
    status: _Status = _Status()


def share(amount: int | str, total: int, *, up: bool) -> int:
    """A number, or a percentage of the total."""
    return amount if isinstance(amount, int) else (int(amount[:-1]) * total + (99 if up else 0)) // 100
