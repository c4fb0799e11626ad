"""kube-scheduler's rules that relate one field to another, apart from those about plugins."""

from collections.abc import Iterable

from kubesched.config._errors import suggestion
from kubesched.config._findings import Findings, Place
from kubesched.config._formats import format_duration
from kubesched.config.v1._schema import Configuration, LeaderElection

_OLD_LOCKS = ("endpoints", "configmaps", "endpointsleases", "configmapsleases")
_JITTER = 1.2  # client-go stretches each retry by up to this factor.


def check_rules(config: Configuration, findings: Findings) -> None:
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        findings.error(
            findings.place("podMaxBackoffSeconds"),
            f"must be at least podInitialBackoffSeconds ({config.pod_initial_backoff_seconds}), "
            f"not {config.pod_max_backoff_seconds}",
        )
    if config.leader_election.leader_elect:
        _check_election(config.leader_election, findings)
    _check_profiles(config, findings)
    _check_extenders(config, findings)


def require_unique(names: Iterable[tuple[str, Place]], findings: Findings) -> None:
    seen = set()
    for name, place in names:
        if name in seen:
            findings.error(place, f"{name} is given twice")
        seen.add(name)


def _check_election(election: LeaderElection, findings: Findings) -> None:
    def require_above(field: str, seconds: float, floor: float, what: str) -> None:
        if seconds <= floor:
            findings.error(
                findings.place("leaderElection", field),
                f"must be longer than {what}, not {format_duration(seconds)}",
            )

    lease, renew, retry = election.lease_duration, election.renew_deadline, election.retry_period
    require_above("leaseDuration", lease, renew, f"renewDeadline ({format_duration(renew)})")
    require_above(
        "renewDeadline", renew, _JITTER * retry, f"{_JITTER} x retryPeriod ({format_duration(retry)})"
    )
    require_above("retryPeriod", retry, 0, "0s")
    lock, place = election.resource_lock, findings.place("leaderElection", "resourceLock")
    if lock in _OLD_LOCKS:
        findings.warn(
            place, f"a Lease is used instead of {lock}; stop any scheduler that holds only the old lock"
        )
    elif lock != "leases":
        findings.error(place, f"must be leases, not {lock!r}{suggestion(lock, ['leases'])}")


def _check_profiles(config: Configuration, findings: Findings) -> None:
    named = []
    for index, profile in enumerate(config.profiles):
        place = findings.place("profiles", index, "schedulerName")
        if "scheduler_name" in profile.model_fields_set:
            named.append((profile.scheduler_name, place))
        elif len(config.profiles) > 1:
            findings.error(place, "required when there are several profiles")
    require_unique(named, findings)


def _check_extenders(config: Configuration, findings: Findings) -> None:
    managed, binds = [], False
    for index, extender in enumerate(config.extenders):
        place = findings.place("extenders", index)
        if extender.prioritize_verb and extender.weight <= 0:
            findings.error(place.at("weight"), "must be positive for an extender with a prioritizeVerb")
        if extender.bind_verb and binds:
            findings.error(place.at("bindVerb"), "only one extender can bind")
        binds = binds or bool(extender.bind_verb)
        verbs = extender.filter_verb, extender.prioritize_verb, extender.preempt_verb, extender.bind_verb
        if any(verbs) and not extender.url_prefix.lower().startswith(("http://", "https://")):
            findings.warn(
                place.at("urlPrefix"), "not an http:// or https:// address, so every call will fail"
            )
        for number, resource in enumerate(extender.managed_resources):
            managed.append((resource.name, place.at("managedResources", number, "name")))
    require_unique(managed, findings)
