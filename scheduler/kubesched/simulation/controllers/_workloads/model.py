"""The fields of a workload that are read. All kinds share one model, since their fields do not conflict."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from kubesched.objects import LabelSelector, Object, Struct
from kubesched.objects._node import Condition
from kubesched.simulation._kinds import ClaimTemplate, Natural, Share, Template

MAX_PODS = 150_000  # The most that Kubernetes supports in a cluster.
_Count: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_PODS)]
_DEFAULT_SHARE = "25%"


class _Rolling(Struct, frozen=True):
    max_surge: Share | None = None
    max_unavailable: Share | None = None
    partition: Natural = 0


class _Strategy(Struct, frozen=True):
    type: Literal["", "RollingUpdate", "Recreate", "OnDelete"] = ""
    rolling_update: _Rolling = _Rolling()


class _Ordinals(Struct, frozen=True):
    start: Natural = 0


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
    completions: Natural | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    suspend: bool = False
    manual_selector: bool = False


_Indexes: TypeAlias = Annotated[str, Meta(pattern=r"^(\d+(-\d+)?(,\d+(-\d+)?)*)?$")]


class _Status(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    succeeded: Natural = 0
    completed_indexes: _Indexes = ""
    failed_indexes: _Indexes = ""


class Model(Object, frozen=True, kw_only=True):
    spec: Spec
    status: _Status = _Status()


def share(amount: int | str, total: int, *, up: bool) -> int:
    """A number, or a percentage of the total."""
    return amount if isinstance(amount, int) else (int(amount[:-1]) * total + (99 if up else 0)) // 100


def rolling_limits(surge: int | str | None, unavailable: int | str | None, replicas: int) -> tuple[int, int]:
    """`maxSurge` and `maxUnavailable` in pods."""
    more, fewer = (
        share(_DEFAULT_SHARE if amount is None else amount, replicas, up=up)
        for amount, up in ((surge, True), (unavailable, False))
    )
    return more, min(fewer if more or fewer else 1, replicas)


def rolling_step(
    replicas: int, limits: tuple[int, int], *, old: int, new: int, ready: int
) -> tuple[int, int]:
    """How many new pods may be created now, and how many old ones removed. `ready` counts new pods."""
    surge, unavailable = limits
    leaving = min(max(old + ready - (replicas - unavailable), 0), old)
    return max(min(replicas - new, replicas + surge - old - new + leaving), 0), leaving
