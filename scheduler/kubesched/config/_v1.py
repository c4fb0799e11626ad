"""`kubescheduler.config.k8s.io/v1`, which is also the form that the engine runs on."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from kubesched.config._model import Duration, Settings

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"
DEFAULT_SCHEDULER = "default-scheduler"

Percentage = Annotated[int, Field(ge=0, le=100)]


def _require_unique(what: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{what}: {name!r} is given twice")


class PluginRef(Settings):
    name: str
    weight: int = Field(default=0, ge=0)


class PluginSet(Settings):
    enabled: list[PluginRef] = []
    disabled: list[PluginRef] = []


class Plugins(Settings):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


class PluginConfig(Settings):
    name: str
    args: dict[str, Any] = {}


class Profile(Settings):
    scheduler_name: str = Field(default=DEFAULT_SCHEDULER, min_length=1)
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: Plugins = Plugins()
    plugin_config: list[PluginConfig] = []

    @model_validator(mode="after")
    def _configured_once(self) -> Self:
        _require_unique("pluginConfig", [entry.name for entry in self.plugin_config])
        return self


class ManagedResource(Settings):
    name: str = Field(pattern=r"^[^/]+/[^/]+$")
    ignored_by_scheduler: bool = False


class ExtenderTLS(Settings):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = Field(default="", repr=False)
    ca_data: str = ""


class Extender(Settings):
    url_prefix: str
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    enable_https: bool = Field(default=False, alias="enableHTTPS")
    tls_config: ExtenderTLS | None = None
    http_timeout: Duration = 0.0
    node_cache_capable: bool = False
    managed_resources: list[ManagedResource] = []
    ignorable: bool = False

    @model_validator(mode="after")
    def _weighted(self) -> Self:
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("an extender with a prioritizeVerb needs a positive weight")
        return self


class ClientConnection(Settings):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = "application/json"
    qps: float = 50
    """Negative for no limit; as in kube-scheduler, 0 means the default."""
    burst: int = Field(default=100, ge=0)


class LeaderElection(Settings):
    leader_elect: bool = True
    lease_duration: Duration = 15.0
    renew_deadline: Duration = 10.0
    retry_period: Duration = 2.0
    resource_lock: str = "leases"
    resource_name: str = ""
    resource_namespace: str = "kube-system"

    @model_validator(mode="after")
    def _leaves_time_to_renew(self) -> Self:
        if self.leader_elect and not self.lease_duration > self.renew_deadline > 1.2 * self.retry_period > 0:
            raise ValueError("it needs leaseDuration > renewDeadline > 1.2 x retryPeriod > 0")
        return self


class Configuration(Settings):
    api_version: Literal["kubescheduler.config.k8s.io/v1"] = "kubescheduler.config.k8s.io/v1"
    kind: Literal["KubeSchedulerConfiguration"] = "KubeSchedulerConfiguration"
    parallelism: int = Field(default=16, gt=0)
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: int = Field(default=1, gt=0)
    pod_max_backoff_seconds: int = 10
    profiles: list[Profile] = Field(default=[Profile.model_validate({})], min_length=1)
    extenders: list[Extender] = []
    delay_cache_until_active: bool = False

    @property
    def lease_name(self) -> str:
        """Only the default scheduler takes kube-scheduler's Lease unasked: a second one would stop it."""
        names = [profile.scheduler_name for profile in self.profiles]
        return self.leader_election.resource_name or (
            "kube-scheduler" if DEFAULT_SCHEDULER in names else names[0]
        )

    @model_validator(mode="before")
    @classmethod
    def _name_profiles(cls, data: Any) -> Any:
        profiles = data.get("profiles") if isinstance(data, dict) else None
        if profiles == []:
            return {key: value for key, value in data.items() if key != "profiles"}
        if isinstance(profiles, list) and len(profiles) > 1:
            for index, profile in enumerate(profiles):
                if isinstance(profile, dict) and "schedulerName" not in profile:
                    raise ValueError(
                        f"profiles[{index}].schedulerName: required when there are several profiles"
                    )
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds:
            raise ValueError("podMaxBackoffSeconds: must be at least podInitialBackoffSeconds")
        _require_unique("profiles: schedulerName", [profile.scheduler_name for profile in self.profiles])
        if sum(bool(extender.bind_verb) for extender in self.extenders) > 1:
            raise ValueError("extenders: only one extender can have a bindVerb")
        managed = [resource.name for extender in self.extenders for resource in extender.managed_resources]
        _require_unique("extenders: managedResources", managed)
        return self
