"""Workloads that lack pods, and what their controllers say about it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import msgspec

from kubesched.cluster._permissions import why_forbidden
from kubesched.config._errors import counted
from kubesched.explanation._pods import Owner, workload_of
from kubesched.objects import Metadata, Object, Pod, Struct
from kubesched.objects._node import Condition
from kubesched.simulation._inputs import Inputs
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.snapshot._selection import exists

Kind = TypeVar("Kind", bound=Object)

_QUOTA = re.compile(r"(?:exceeded|failed) quota: ([\w.-]+)")
_LIMIT_RANGE = re.compile(r"(?:maximum|minimum) \S+ usage per|limit to request ratio per")
_ENDED = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class Shortfall(msgspec.Struct, rename="camel"):
    """A workload that has not created all of its pods."""

    workload: str
    """`Kind namespace/name`."""
    pods: int
    """How many exist, pending or not."""
    wanted: int
    missing: int
    """In a rollout, pods of the new template may be missing although enough of the old one exist."""
    code: str
    """It stays when `message` is reworded. docs/reference/output.md lists them."""
    message: str
    advice: str = ""
    """Unlike a `Fix`, it has not been tried."""
    since: str | None = None


class _Template(Struct, frozen=True):
    metadata: Metadata = Metadata()


class _Spec(Struct, frozen=True):
    """The fields of every kind of workload."""

    template: _Template = _Template()
    replicas: int = 1
    paused: bool = False
    pod_management_policy: str = "OrderedReady"
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


class _Status(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    start_time: str | None = None
    active: int = 0
    succeeded: int = 0
    failed: int = 0


class _Workload(Object, frozen=True):
    api_version: ClassVar[str] = "apps/v1"
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def owner(self) -> Owner:
        return self.kind, self.namespace, self.name

    @property
    def observed(self) -> bool:
        """Whether its controller has written its status."""
        return self.status != _Status()

    def counts(self) -> tuple[int, int]:
        """The pods that it has by its status, and those that it wants."""
        return self.status.replicas, self.spec.replicas

    def holds(self, type: str) -> Condition | None:
        return next((it for it in self.status.conditions if (it.type, it.status) == (type, "True")), None)


class _Deployment(_Workload, frozen=True):
    kind, plural = "Deployment", "deployments"


class _ReplicaSet(_Workload, frozen=True):
    kind, plural = "ReplicaSet", "replicasets"


class _ReplicationController(_Workload, frozen=True):
    api_version, kind, plural = "v1", "ReplicationController", "replicationcontrollers"


class _StatefulSet(_Workload, frozen=True):
    kind, plural = "StatefulSet", "statefulsets"


class _DaemonSet(_Workload, frozen=True):
    kind, plural = "DaemonSet", "daemonsets"

    def counts(self) -> tuple[int, int]:
        return self.status.current_number_scheduled, self.status.desired_number_scheduled


class _Job(_Workload, frozen=True):
    api_version, kind, plural = "batch/v1", "Job", "jobs"

    def counts(self) -> tuple[int, int]:
        spec, status = self.spec, self.status
        if any(map(self.holds, _ENDED)) or (spec.completions is None and status.succeeded):
            return 0, 0
        left = spec.parallelism if spec.completions is None else spec.completions - status.succeeded
        return status.active, min(spec.parallelism, left)


class _Involved(Struct, frozen=True):
    uid: str = ""


class _FailedCreate(Object, frozen=True):
    api_version, kind, plural, field_selector = "v1", "Event", "events", "reason=FailedCreate"
    involved_object: _Involved = _Involved()
    reason: str = ""
    message: str = ""
    first_timestamp: str | None = None
    last_timestamp: str | None = None


_WORKLOADS = (_Deployment, _ReplicaSet, _ReplicationController, _StatefulSet, _DaemonSet, _Job)
SHORTFALL_KINDS: tuple[type[Object], ...] = (*_WORKLOADS, _FailedCreate)


@dataclass(frozen=True)
class _Reason:
    code: str
    message: str
    advice: str = ""
    since: str | None = None


async def shortfalls(
    given: Inputs, box: Sandbox, chosen: Callable[[Owner, Mapping[str, str]], bool], *, named: bool
) -> list[Shortfall]:
    """Of the workloads in the cluster or its dump that are `chosen` by their name and their pods' labels.

    Those that are stopped on purpose count only if they are `named`.
    """
    pods: dict[Owner | None, list[Pod]] = {}
    for pod in box.pods:
        if exists(box, pod) and not (pod.finished or pod.terminating):
            pods.setdefault(workload_of(pod), []).append(pod)
    rewritten = {each.key for each in box.applied if not each.dumped}
    workloads = [each for kind in _WORKLOADS for each in await _read(kind, given, box, named)]
    found, events = [], None
    for each in workloads if named else _outermost(workloads):
        if each.terminating or each.owner in rewritten or not (each.observed or given.live):
            continue
        if not chosen(each.owner, {**each.labels, **each.spec.template.metadata.labels}):
            continue
        own, (reported, wanted) = pods.get(each.owner, []), each.counts()
        existing, failure = max(reported, len(own)), each.holds("ReplicaFailure")
        refused = failure is not None and failure.reason == "FailedCreate"
        missing = wanted - existing
        if missing <= 0 and refused and each.kind == _Deployment.kind:
            missing = wanted - each.status.updated_replicas
        if missing <= 0 or (each.spec.suspend and not named):
            continue
        if failure and refused:
            reason = _refusal(failure.message, failure.last_transition_time)
        elif not (known := _waiting(each, own)):
            events = _latest(await _read(_FailedCreate, given, box, named)) if events is None else events
            event = events.get(each.uid)
            reason = _refusal(event.message, event.first_timestamp) if event else _unexplained(each)
        else:
            reason = known
        found.append(
            Shortfall(
                label(*each.owner), existing, wanted, missing,
                reason.code, reason.message, reason.advice, reason.since,
            )
        )  # fmt: skip
    return found


async def _read(kind: type[Kind], given: Inputs, box: Sandbox, named: bool) -> list[Kind]:
    """With files, the question is about what is in them, unless it names something else."""
    found = {}
    if given.live and (named or not given.sources):
        listed = await given.live.objects(kind)
        if listed is None:
            box.note(f"A workload that lacks pods may go unexplained: {why_forbidden(kind)}")
        found = {each.key: each for each in listed or ()}
    for source in given.sources:
        if source.kind == kind.kind and source.dumped and source.api_version == kind.api_version:
            with source.naming_errors():
                each = kind.from_manifest(source.read())
            found[each.key] = each
    return list(found.values())


def _outermost(workloads: Sequence[_Workload]) -> Iterable[_Workload]:
    """A Deployment speaks for its ReplicaSets."""
    deployments = {each.uid for each in workloads if each.kind == _Deployment.kind}
    return (each for each in workloads if not (each.controller and each.controller.uid in deployments))


def _latest(events: Iterable[_FailedCreate]) -> dict[str, _FailedCreate]:
    ordered = sorted(events, key=lambda each: each.last_timestamp or "")
    return {each.involved_object.uid: each for each in ordered if each.reason == "FailedCreate"}


def _refusal(message: str, since: str | None) -> _Reason:
    message = f"FailedCreate: {message}"
    if quota := _QUOTA.search(message):
        unset = "must specify" in message
        advice = f"set what the quota {quota[1]} asks for" if unset else f"raise the quota {quota[1]}"
        return _Reason("quota", message, advice, since)
    if _LIMIT_RANGE.search(message):
        return _Reason("limit-range", message, "keep within the namespace's LimitRange", since)
    if "violates PodSecurity" in message:
        return _Reason("pod-security", message, "meet the namespace's Pod Security level", since)
    if "admission webhook" in message or "failed calling webhook" in message:
        return _Reason("webhook", message, since=since)
    return _Reason("failed-create", message, since=since)


def _waiting(workload: _Workload, pods: Sequence[Pod]) -> _Reason | None:
    """Why its controller does not even try."""
    if workload.spec.suspend:
        return _Reason("suspended", "it is suspended", "resume it")
    if workload.spec.paused and not pods:
        return _Reason("paused", "it is paused", "resume it")
    if workload.kind == _StatefulSet.kind and workload.spec.pod_management_policy == "OrderedReady":
        for pod in sorted(pods, key=lambda each: (len(each.name), each.name)):
            if not ((ready := pod.condition("Ready")) and ready.status == "True"):
                message = f"it creates its pods in order, and waits for {pod.name} to be ready"
                return _Reason("ordered-start", message, since=pod.metadata.creation_timestamp)
    return None


def _unexplained(workload: _Workload) -> _Reason:
    status = workload.status
    if status.failed:
        return _Reason("backoff", f"it waits before it retries, after {counted(status.failed, 'failed pod')}")
    if not workload.observed or 0 < status.observed_generation < workload.metadata.generation:
        advice = "if this lasts, check kube-controller-manager"
        return _Reason("not-observed", "its controller has not acted on it yet", advice)
    return _Reason("other", "its controller gives no reason, and may be about to create them")
