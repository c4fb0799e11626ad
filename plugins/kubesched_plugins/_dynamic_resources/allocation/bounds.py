"""A pod's claims as Demands, from which the scheduler bounds how many of a gang's members fit."""

from collections import Counter
from functools import partial

from kubesched import Demand, Pod
from kubesched_plugins._dynamic_resources.allocation.demand import classes_for, demand_of
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError, UnschedulableError, claims_of
from kubesched_plugins._dynamic_resources.extended.resources import expressions_of
from kubesched_plugins._dynamic_resources.shared import SharedState

_MAX_DEMANDS = 8


def node_demands(pod: Pod, shared: SharedState) -> list[Demand]:
    """One for each class, and one for each class with further selectors.

    Left out is what may take no device from others: admin access, and claims that pods share.
    """
    try:
        claims = claims_of(pod, shared.claims)
        claims = [
            each for each in claims if not each.status.allocation and shared.users.is_only_user(pod, each)
        ]
        classes = classes_for(claims, shared.classes)
        requests = demand_of(claims, classes, shared.features).requests
    except (UnschedulableError, ClaimError):
        return []
    amounts: Counter[tuple[str, ...]] = Counter()
    for _, ways in requests:
        if not any(way.spec.admin_access for way in ways):
            selections = [
                {expressions_of(classes[way.spec.device_class_name]), way.expressions} for way in ways
            ]
            for expressions in sorted(set.intersection(*selections)):
                amounts[expressions] += min(way.exactly or 1 for way in ways)
    return [
        Demand(("devices", expressions), amount, partial(shared.counts.at_most_free, expressions))
        for expressions, amount in amounts.most_common(_MAX_DEMANDS)
    ]
