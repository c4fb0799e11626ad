"""Which webhooks and admission policies an object would be put to. None of them is run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from kubesched.objects import Manifest, Object, Selector
from kubesched.simulation._kinds import ADMISSION_POLICIES, WEBHOOKS, Match, Rule
from kubesched.simulation._problems import label


@dataclass(frozen=True)
class AdmissionRequest:
    group: str
    resource: str
    operation: str
    labels: Mapping[str, str]
    namespace_labels: Mapping[str, str]


@dataclass(frozen=True)
class Interceptor:
    code: str
    label: str
    power: str
    """What it can do to an object."""
    ways: list[tuple[Match, ...]]
    """It sees a request that meets every Match of one of these."""

    def sees(self, request: AdmissionRequest) -> bool:
        """Match conditions and exclusions are not evaluated, so this errs towards yes."""
        return any(all(_meets(each, request) for each in way) for way in self.ways)


def interceptors(read: Callable[[type[Object]], Iterable[Manifest]]) -> Iterator[Interceptor]:
    for kind in WEBHOOKS:
        for found in map(kind.from_manifest, read(kind)):
            ways: list[tuple[Match, ...]] = [(each,) for each in found.webhooks if each.rules]
            yield Interceptor("webhook", label(kind.kind, "", found.name), _power(kind), ways)
    for policy_kind, binding_kind in ADMISSION_POLICIES.items():
        for policy in map(policy_kind.from_manifest, read(policy_kind)):
            ways = [
                (policy.spec.match_constraints, each.spec.match_resources)
                for each in map(binding_kind.from_manifest, read(binding_kind))
                if each.spec.policy_name == policy.name and "Deny" in each.spec.validation_actions
            ]
            name = label(policy_kind.kind, "", policy.name)
            yield Interceptor("admission-policy", name, _power(policy_kind), ways)


def _power(kind: type[Object]) -> str:
    return "change or refuse" if kind.kind.startswith("Mutating") else "refuse"


def _meets(match: Match, request: AdmissionRequest) -> bool:
    rules = match.rules or match.resource_rules
    return (
        (not rules or any(_is_about(each, request) for each in rules))
        and Selector.compile(match.namespace_selector).matches(request.namespace_labels)
        and Selector.compile(match.object_selector).matches(request.labels)
    )


def _is_about(rule: Rule, request: AdmissionRequest) -> bool:
    resources = {"*", "*/*", request.resource, f"{request.resource}/*"}
    return not (
        {"*", request.operation}.isdisjoint(rule.operations)
        or {"*", request.group}.isdisjoint(rule.api_groups)
        or resources.isdisjoint(rule.resources)
    )
