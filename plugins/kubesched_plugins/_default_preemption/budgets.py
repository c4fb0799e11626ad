"""PodDisruptionBudgets. Preemption respects them where it can, and breaks them where it must."""

from collections.abc import Iterable

import numpy as np

from kubesched import BoolArray, IntArray, Residents
from kubesched.objects import LabelSelector, Object, PodSelector, Selector, Struct


class _Spec(Struct, frozen=True):
    selector: LabelSelector | None = None


class _BudgetStatus(Struct, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class PodDisruptionBudget(Object, frozen=True):
    api_version, kind, plural = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"
    spec: _Spec = _Spec()
    status: _BudgetStatus = _BudgetStatus()


def over_budget(pods: Residents, budgets: Iterable[PodDisruptionBudget]) -> BoolArray:
    """The pods whose eviction would break a budget, if each node's pods are evicted in order."""
    violating = np.zeros(len(pods), bool)
    for budget in budgets:
        selector = Selector.compile(budget.spec.selector)
        if not selector.requirements:  # To kube-scheduler, an empty selector covers no pod.
            continue
        covered = np.flatnonzero(pods.matches(PodSelector(selector, frozenset({budget.namespace}))))
        if counted := budget.status.disrupted_pods:  # Their eviction is in the budget's status already.
            covered = covered[[pods[index].name not in counted for index in covered.tolist()]]
        if selector.matches({}):  # To kube-scheduler, no budget covers a pod without labels.
            covered = covered[[bool(pods[index].labels) for index in covered.tolist()]]
        if len(covered):
            beyond = rank_on_node(pods.position[covered]) >= budget.status.disruptions_allowed
            violating[covered[beyond]] = True
    return violating


def rank_on_node(position: IntArray) -> IntArray:
    """For pods ordered by node, how many come before each on its own node."""
    return np.arange(len(position)) - np.searchsorted(position, position)
