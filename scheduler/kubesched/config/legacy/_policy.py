"""The Policy file of Kubernetes up to 1.22: predicates, priorities and extenders."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from kubesched.config._constants import MAX_INT32
from kubesched.config._documents import Document
from kubesched.config._errors import suggestion
from kubesched.config._findings import Findings, Place
from kubesched.config._formats import format_duration
from kubesched.config._model import Settings
from kubesched.config.v1._schema import Extender, ExtenderTLS, ManagedResource, Percentage

KIND = "Policy"


class _OneOf(Settings):
    @model_validator(mode="after")
    def _one(self) -> Self:
        if len(self.model_fields_set) != 1:
            keys = [str(field.alias) for field in type(self).model_fields.values()]
            raise ValueError(f"needs exactly one of {', '.join(keys)}")
        return self


class _Labels(Settings):
    labels: list[str] = []


class _LabelsPresence(_Labels):
    presence: bool = False


class _PredicateArgument(_OneOf):
    service_affinity: _Labels | None = None
    labels_presence: _LabelsPresence | None = None


class Predicate(Settings):
    name: str = ""
    argument: _PredicateArgument | None = None


class _Label(Settings):
    label: str = ""


class _LabelPreference(_Label):
    presence: bool = False


class PriorityArgument(_OneOf):
    service_anti_affinity: _Label | None = None
    label_preference: _LabelPreference | None = None
    requested_to_capacity_ratio_arguments: dict[str, Any] | None = None


class Priority(Settings):
    name: str = ""
    weight: int = Field(default=0, le=MAX_INT32)
    argument: PriorityArgument | None = None


class Policy(Settings):
    kind: Literal["Policy"] = "Policy"
    api_version: Literal["v1", "kubescheduler.config.k8s.io/v1"] = "v1"
    predicates: list[Predicate] | None = None
    """If omitted, the defaults apply; an empty list means none. The same holds for priorities."""
    priorities: list[Priority] | None = None
    extenders: list[Extender] = []
    hard_pod_affinity_symmetric_weight: Percentage = 0
    always_check_all_predicates: bool = False


def read_policy(document: Document, findings: Findings) -> Policy:
    data, place = dict(document.data), Place(document)
    if isinstance(extenders := data.get("extenders"), list):
        data["extenders"] = [
            _extender(each, place.at("extenders", index), findings) for index, each in enumerate(extenders)
        ]
    policy = findings.read(Policy, document, data)
    if policy.always_check_all_predicates:
        findings.warn(
            place.at("alwaysCheckAllPredicates"), "has no effect: a node's first rejection is reported"
        )
    return policy


def _extender(data: Any, place: Place, findings: Findings) -> Any:
    """A Policy's extender in v1's spelling. Its timeout is in nanoseconds."""
    data = _with_canonical_keys(data, Extender, place, findings)
    if isinstance(data, dict):
        if type(timeout := data.get("httpTimeout")) is int and abs(timeout) < 1 << 63:
            data["httpTimeout"] = format_duration(timeout / 1e9)
            if 0 < timeout < 1_000_000:
                findings.warn(
                    place.at("httpTimeout"), f"is in nanoseconds, so {timeout} leaves no time to answer"
                )
        if "tlsConfig" in data:
            data["tlsConfig"] = _with_canonical_keys(
                data["tlsConfig"], ExtenderTLS, place.at("tlsConfig"), findings
            )
        if isinstance(resources := data.get("managedResources"), list):
            data["managedResources"] = [
                _with_canonical_keys(each, ManagedResource, place.at("managedResources", index), findings)
                for index, each in enumerate(resources)
            ]
    return data


def _with_canonical_keys(data: Any, model: type[Settings], place: Place, findings: Findings) -> Any:
    """Match keys in any case and drop unknown ones, as kube-scheduler did. Real files rely on both."""
    if not isinstance(data, dict):
        return data
    keys = {str(field.alias).lower(): str(field.alias) for field in model.model_fields.values()}
    for key in data:
        if key.lower() not in keys:
            findings.warn(place.at(key), f"unknown field, which is ignored{suggestion(key, keys.values())}")
    return {keys[key.lower()]: value for key, value in data.items() if key.lower() in keys}
