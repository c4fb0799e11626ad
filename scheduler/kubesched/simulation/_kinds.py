"""The kinds that the simulated controllers use. Most have no fields here, and are handled as dicts."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.objects import LabelSelector, Manifest, Metadata, Object, Pod, Resources, Struct
from kubesched.objects._node import Condition
from kubesched.objects._pod import PodSpec

_STORAGE, _RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"

Natural: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
Share: TypeAlias = Natural | Annotated[str, msgspec.Meta(pattern=r"^\d{1,9}%$")]


class Template(Struct, frozen=True):
    spec: PodSpec
    metadata: Metadata = Metadata()


class _WorkloadSpec(Struct, frozen=True):
    template: Template | None = None


class _Workload(Object, frozen=True):
    spec: _WorkloadSpec = _WorkloadSpec()


class Deployment(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "Deployment", "deployments"


class ReplicaSet(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "ReplicaSet", "replicasets"


class ReplicationController(_Workload, frozen=True):
    api_version, kind, plural = "v1", "ReplicationController", "replicationcontrollers"


class StatefulSet(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "StatefulSet", "statefulsets"


class DaemonSet(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "DaemonSet", "daemonsets"


class Job(_Workload, frozen=True):
    api_version, kind, plural = "batch/v1", "Job", "jobs"


class CronJob(Object, frozen=True):
    api_version, kind, plural = "batch/v1", "CronJob", "cronjobs"


class _Target(Struct, frozen=True):
    kind: str
    name: str


class _AutoscalerSpec(Struct, frozen=True):
    scale_target_ref: _Target
    max_replicas: Natural
    min_replicas: Natural = 1

    def __post_init__(self) -> None:
        if self.min_replicas > self.max_replicas:
            raise ValueError("minReplicas is above maxReplicas")


class HorizontalPodAutoscaler(Object, frozen=True, kw_only=True):
    api_version, kind, plural = "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"
    fallback_versions = ("autoscaling/v1",)
    spec: _AutoscalerSpec


class _BudgetSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    min_available: Share | None = None
    max_unavailable: Share | None = None
    unhealthy_pod_eviction_policy: Literal["IfHealthyBudget", "AlwaysAllow"] = "IfHealthyBudget"

    def __post_init__(self) -> None:
        if self.min_available is not None and self.max_unavailable is not None:
            raise ValueError("minAvailable and maxUnavailable cannot both be set")


class _BudgetStatus(Struct, frozen=True):
    expected_pods: int = 0
    conditions: tuple[Condition, ...] = ()


class PodDisruptionBudget(Object, frozen=True):
    api_version, kind, plural = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


_Scope: TypeAlias = Literal[
    "Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass",
    "CrossNamespacePodAffinity", "VolumeAttributesClass",
]  # fmt: skip


class _ScopeRequirement(Struct, frozen=True):
    scope_name: _Scope
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class _ScopeSelector(Struct, frozen=True):
    match_expressions: tuple[_ScopeRequirement, ...] = ()


class _QuotaSpec(Struct, frozen=True):
    hard: Resources | None = None
    scopes: tuple[_Scope, ...] = ()
    scope_selector: _ScopeSelector | None = None


class ResourceQuota(Object, frozen=True):
    api_version, kind, plural = "v1", "ResourceQuota", "resourcequotas"
    spec: _QuotaSpec = _QuotaSpec()


class Rule(Struct, frozen=True):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class Match(Struct, frozen=True):
    """The requests that a webhook, an admission policy or its binding is about."""

    name: str = ""
    rules: tuple[Rule, ...] = ()
    resource_rules: tuple[Rule, ...] = ()
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()


class MutatingWebhookConfiguration(Object, frozen=True):
    api_version, kind, plural = _ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"
    namespaced = False
    webhooks: tuple[Match, ...] = ()


class ValidatingWebhookConfiguration(MutatingWebhookConfiguration, frozen=True):
    kind, plural = "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"


class _PolicySpec(Struct, frozen=True):
    """The fields of both a policy and a binding."""

    match_constraints: Match = Match()
    policy_name: str = ""
    match_resources: Match = Match()
    validation_actions: tuple[str, ...] = ("Deny",)


class ValidatingAdmissionPolicy(Object, frozen=True):
    api_version, kind, plural = _ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"
    namespaced = False
    spec: _PolicySpec = _PolicySpec()


class ValidatingAdmissionPolicyBinding(ValidatingAdmissionPolicy, frozen=True):
    kind, plural = "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"


class MutatingAdmissionPolicy(ValidatingAdmissionPolicy, frozen=True):
    kind, plural, fallback_versions = (
        "MutatingAdmissionPolicy",
        "mutatingadmissionpolicies",
        (f"{_ADMISSION}beta1",),
    )


class MutatingAdmissionPolicyBinding(MutatingAdmissionPolicy, frozen=True):
    kind, plural = "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"


class PersistentVolume(Object, frozen=True):
    api_version, kind, plural, namespaced = "v1", "PersistentVolume", "persistentvolumes", False


class PersistentVolumeClaim(Object, frozen=True):
    api_version, kind, plural = "v1", "PersistentVolumeClaim", "persistentvolumeclaims"


class _Requests(Struct, frozen=True):
    requests: Resources
    limits: Resources | None = None


class _ClaimSpec(Struct, frozen=True):
    resources: _Requests
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""


class ClaimTemplate(Object, frozen=True, kw_only=True):
    """A template for a PersistentVolumeClaim."""

    metadata: Metadata = Metadata()
    spec: _ClaimSpec


class StorageClass(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "StorageClass", "storageclasses", False


class _NodeDriver(Struct, frozen=True):
    name: str
    topology_keys: tuple[str, ...] = ()


class _NodeDrivers(Struct, frozen=True):
    drivers: tuple[_NodeDriver, ...] = ()


class CSINode(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "CSINode", "csinodes", False
    spec: _NodeDrivers = _NodeDrivers()


class CSIDriver(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "CSIDriver", "csidrivers", False


class CSIStorageCapacity(Object, frozen=True):
    api_version, kind, plural = _STORAGE, "CSIStorageCapacity", "csistoragecapacities"


class ResourceClaim(Object, frozen=True):
    api_version, kind, plural = _RESOURCE, "ResourceClaim", "resourceclaims"


class ResourceSlice(Object, frozen=True):
    api_version, kind, plural, namespaced = _RESOURCE, "ResourceSlice", "resourceslices", False


class _DeviceTemplate(Struct, frozen=True):
    spec: Manifest


class ResourceClaimTemplate(Object, frozen=True, kw_only=True):
    api_version, kind, plural = _RESOURCE, "ResourceClaimTemplate", "resourceclaimtemplates"
    spec: _DeviceTemplate


WORKLOADS: tuple[type[Object], ...] = (
    DaemonSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
)
WEBHOOKS = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
ADMISSION_POLICIES = {
    ValidatingAdmissionPolicy: ValidatingAdmissionPolicyBinding,
    MutatingAdmissionPolicy: MutatingAdmissionPolicyBinding,
}
CONTEXT: tuple[type[Object], ...] = (
    *WORKLOADS,
    CronJob,
    HorizontalPodAutoscaler,
    PodDisruptionBudget,
    ResourceQuota,
    *WEBHOOKS,
    *ADMISSION_POLICIES,
    *ADMISSION_POLICIES.values(),
)
"""The kinds that the scheduler may not read, and that still decide whether pods come to be."""
SHORT_NAMES = {
    "cj": "CronJob", "deploy": "Deployment", "ds": "DaemonSet", "hpa": "HorizontalPodAutoscaler",
    "limits": "LimitRange", "pdb": "PodDisruptionBudget", "po": "Pod", "pvc": "PersistentVolumeClaim",
    "quota": "ResourceQuota", "rc": "ReplicationController", "rs": "ReplicaSet", "sts": "StatefulSet",
}  # fmt: skip
_WORKLOADS_BY_KIND = {each.kind: each for each in WORKLOADS}


def controller_kind(pod: Pod) -> type[Object] | None:
    """The kind of the pod's controller, if that is built in. Other API groups reuse these kinds' names."""
    owner = pod.controller
    return _WORKLOADS_BY_KIND.get(owner.kind) if owner and "." not in owner.api_version else None


def controller_of(cluster: MemoryCluster, pod: Pod) -> Manifest | None:
    """The pod's built-in controller, if that is in the cluster and has a template."""
    kind = controller_kind(pod)
    found = cluster.get(kind, pod.controller.name, pod.namespace) if kind and pod.controller else None
    return found if found and "template" in found.get("spec", ()) else None


def reference_to(owner: Manifest) -> Manifest:
    """The entry of `ownerReferences` that makes this object another's controller."""
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}


def from_template(kind: type[Object], name: str, namespace: str, template: Manifest) -> Manifest:
    """A new object, with copies of the template's labels, annotations and spec."""
    given = template.get("metadata", {})
    metadata = {key: dict(given.get(key, ())) for key in ("labels", "annotations")}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": copied(template["spec"]),
    }


def copied(manifest: Manifest) -> Manifest:
    copy: Manifest = msgspec.json.decode(msgspec.json.encode(manifest))
    return copy
