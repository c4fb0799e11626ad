"""`kubescheduler.config.k8s.io/v1`, which is also the form that the engine runs on.

The models check each field alone. The rules that relate fields are in `_rules`.
"""

import base64
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, field_validator, model_serializer
from pydantic.alias_generators import to_snake

from kubesched.config._constants import MAX_INT32
from kubesched.config._model import Duration, Settings

GROUP = "kubescheduler.config.k8s.io"
API_VERSION = f"{GROUP}/v1"
KIND = "KubeSchedulerConfiguration"
DEFAULT_SCHEDULER = "default-scheduler"

Percentage = Annotated[int, Field(ge=0, le=100)]

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_QUALIFIED_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*/[A-Za-z0-9](?:[-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?")


def _unset_means(default: object) -> Any:
    """Go cannot tell 0 or the empty string from a field that was left out."""
    return AfterValidator(lambda value: value or default)


class PluginRef(Settings):
    name: str
    weight: int = Field(default=0, ge=0, le=MAX_INT32)


class PluginSet(Settings):
    enabled: list[PluginRef] = []
    disabled: list[PluginRef] = []


class ClassicPlugins(Settings):
    """The extension points that every version has."""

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


class Plugins(ClassicPlugins):
    pre_enqueue: PluginSet = PluginSet()
    placement_generate: PluginSet = PluginSet()
    placement_score: PluginSet = PluginSet()
    pod_group_post_filter: PluginSet = PluginSet()
    multi_point: PluginSet = PluginSet()

    @model_serializer(mode="wrap")
    def _without_unset_newer_points(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """An earlier version would refuse the dump, even with these points empty."""
        unset = {"placement_generate", "placement_score", "pod_group_post_filter"} - self.model_fields_set
        return {key: value for key, value in dump(self).items() if to_snake(key) not in unset}


class ConvertedPlugins(Plugins):
    """The plugins of a file from before `multiPoint`, which newer defaults join all the same."""


class PluginConfig(Settings):
    name: str
    args: dict[str, Any] = {}


class Profile(Settings):
    scheduler_name: str = Field(default=DEFAULT_SCHEDULER, min_length=1)
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: Plugins = Plugins()
    plugin_config: list[PluginConfig] = []


class ManagedResource(Settings):
    name: str
    ignored_by_scheduler: bool = False

    @field_validator("name")
    @classmethod
    def _extended(cls, name: str) -> str:
        if not _QUALIFIED_NAME.fullmatch(name) or "kubernetes.io/" in name or name.startswith("requests."):
            raise ValueError(f"{name!r} is not the name of an extended resource, such as example.com/gpu")
        return name


class ExtenderTLS(Settings):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = Field(default="", repr=False)
    ca_data: str = ""

    @field_validator("cert_data", "key_data", "ca_data")
    @classmethod
    def _base64(cls, data: str) -> str:
        try:
            base64.b64decode("".join(data.splitlines()), validate=True)
        except ValueError:
            raise ValueError("must be base64") from None
        return data


class Extender(Settings):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: int = Field(default=0, le=MAX_INT32)
    enable_https: bool = Field(default=False, alias="enableHTTPS")
    tls_config: ExtenderTLS | None = None
    http_timeout: Annotated[Duration, _unset_means(5.0)] = 5.0
    node_cache_capable: bool = False
    managed_resources: list[ManagedResource] = []
    ignorable: bool = False


class ClientConnection(Settings):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = "application/json"
    """Accepted but ignored: the client always uses JSON."""
    qps: Annotated[float, _unset_means(50.0)] = 50
    """Negative for no limit."""
    burst: Annotated[int, Field(ge=0, le=MAX_INT32), _unset_means(100)] = 100


class LeaderElection(Settings):
    leader_elect: bool = True
    lease_duration: Annotated[Duration, _unset_means(15.0)] = 15.0
    renew_deadline: Annotated[Duration, _unset_means(10.0)] = 10.0
    retry_period: Annotated[Duration, _unset_means(2.0)] = 2.0
    resource_lock: Annotated[str, _unset_means("leases")] = "leases"
    resource_name: str = ""
    resource_namespace: Annotated[str, _unset_means("kube-system")] = "kube-system"


class Common(Settings):
    """The fields that every version has."""

    api_version: str = API_VERSION
    kind: Literal["KubeSchedulerConfiguration"] = "KubeSchedulerConfiguration"
    parallelism: int = Field(default=16, gt=0, le=MAX_INT32)
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: int = Field(default=1, gt=0, le=MAX_INT32)
    pod_max_backoff_seconds: int = Field(default=10, le=MAX_INT32)


class Configuration(Common):
    api_version: Literal["kubescheduler.config.k8s.io/v1"] = "kubescheduler.config.k8s.io/v1"
    profiles: Annotated[list[Profile], _unset_means([Profile()])] = [Profile()]
    extenders: list[Extender] = []
    delay_cache_until_active: bool = False

    @property
    def lease_name(self) -> str:
        """Only `default-scheduler` defaults to kube-scheduler's Lease: another would lock that one out."""
        names = [profile.scheduler_name for profile in self.profiles]
        return self.leader_election.resource_name or (
            "kube-scheduler" if DEFAULT_SCHEDULER in names else names[0]
        )
