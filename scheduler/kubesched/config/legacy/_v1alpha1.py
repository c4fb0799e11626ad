"""v1alpha1 as of Kubernetes 1.13: one scheduler, whose plugins come from a provider or a Policy."""

from typing import Literal

from pydantic import Field

from kubesched.config._findings import Place
from kubesched.config._model import Settings
from kubesched.config.legacy._beta import Listening
from kubesched.config.legacy._profile import ProfileBuilder
from kubesched.config.v1._schema import DEFAULT_SCHEDULER, LeaderElection, Percentage


class PolicyFile(Settings):
    path: str = Field(min_length=1)


class PolicyConfigMap(Settings):
    namespace: str = ""
    name: str = Field(min_length=1)


class PolicySource(Settings):
    file: PolicyFile | None = None
    config_map: PolicyConfigMap | None = None


class AlgorithmSource(Settings):
    policy: PolicySource = PolicySource()
    provider: Literal["", "DefaultProvider", "ClusterAutoscalerProvider"] = ""


class _LeaderElection(LeaderElection):
    lock_object_name: str = ""
    lock_object_namespace: str = ""


class V1alpha1(Listening):
    scheduler_name: str = DEFAULT_SCHEDULER
    algorithm_source: AlgorithmSource = AlgorithmSource()
    hard_pod_affinity_symmetric_weight: Percentage = 0
    leader_election: _LeaderElection = _LeaderElection()
    disable_preemption: bool = False
    bind_timeout_seconds: int | None = Field(default=None, ge=0)
    failure_domains: str = ""
    """It had no effect by 1.13."""

    def election(self) -> LeaderElection:
        old = self.leader_election
        fields = old.model_dump(by_alias=True, exclude_unset=True)
        for key in ("Name", "Namespace"):
            if value := fields.pop(f"lockObject{key}", None):
                fields.setdefault(f"resource{key}", value)
        return LeaderElection.model_validate(fields)

    def adjust(self, builder: ProfileBuilder, place: Place) -> None:
        """Apply the fields that later became plugin settings. A weight set in a Policy takes precedence."""
        used = {entry.name for entries in builder.points.values() for entry in entries}
        if self.disable_preemption:
            builder.points["post_filter"].clear()
        if self.bind_timeout_seconds is not None and "VolumeBinding" in used:
            builder.args("VolumeBinding", place)["bindTimeoutSeconds"] = self.bind_timeout_seconds
        if (weight := self.hard_pod_affinity_symmetric_weight) and "InterPodAffinity" in used:
            builder.args("InterPodAffinity", place).setdefault("hardPodAffinityWeight", weight)
