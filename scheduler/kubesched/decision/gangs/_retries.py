"""Keeping gangs that wait from slowing the other pods."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress

from kubesched.decision.gangs._group import Member, PodGroupState
from kubesched.decision.gangs._preemption import without_lower_priorities
from kubesched.decision.gangs._unit import SchedulingUnit
from kubesched.runtime._hook import AttemptError
from kubesched.state.cache._view import View
from kubesched.state.queue._pending import PartialKey, PendingPod

_SMALL, _LARGE = 32, 100
# Each is some 50 times what the work takes, so retries use a few percent of the scheduler's time.
_SECONDS_PER_MEMBER, _SECONDS_PER_DECISION = 0.002, 0.01
_MAX_BACKOFF = 10.0


def backoff_after(group: PodGroupState, decisions: int) -> float:
    """How long a gang is left alone after a failure, given how many decisions its next attempt may take."""
    if max(len(group.pods), decisions / 5) < _LARGE:
        return group.gang.backoff
    seconds = max(len(group.pods) * _SECONDS_PER_MEMBER, decisions * _SECONDS_PER_DECISION)
    return max(group.gang.backoff, min(seconds, _MAX_BACKOFF))


def equivalence_key(group: PodGroupState, member: Member, rejected_by: Collection[str]) -> Hashable:
    """Of the members that the rejecting plugins cannot tell apart, one is enough to wake the gang."""
    if not rejected_by:
        return None
    with suppress(AttemptError):
        plugins = sorted(set(rejected_by) - {group.plugin})
        key = member.profile.signatures.equivalence_key(plugins, member.pod)
        return None if key is None else (group.gang.name, key)
    return None


def key_among_gangs(unit: SchedulingUnit, rejected_by: Collection[str]) -> Hashable:
    """Of small gangs that differ only in name, one is enough to retry. None if it may differ in more."""
    group = unit.together
    if not (group and rejected_by and len(unit.members) == len(group.pods) <= _SMALL):
        return None
    gang, plugins = group.gang, sorted(set(rejected_by) - {group.plugin})
    if gang.backoff or gang.min_per_role or any(pod.affinity_terms for pod in unit.pods):
        return None
    with suppress(AttemptError):
        keys = Counter(profile.signatures.equivalence_key(plugins, pod) for pod, profile in unit.members)
        terms = unit.needed, gang.topology, frozenset(gang.min_resources.items())
        return None if len(keys) > 1 or None in keys else PartialKey(group.plugin, (*keys.items(), *terms))
    return None


def still_ruled_out(
    unit: SchedulingUnit, queued: Sequence[PendingPod], tried_since: float, *, any_size: bool = False
) -> bool:
    """Whether a large gang that has been turned down lately can be turned down again by the bounds alone."""
    group = unit.together
    if group is None or (len(queued) < _LARGE and not any_size) or group.nominees():
        return False
    if not all(each.rejected_by and each.timestamp > tried_since for each in queued):
        return False
    with suppress(AttemptError):
        priority = max(pod.priority for pod in unit.pods)
        return not unit.may_fit(without_lower_priorities(View(group.decider.cache), priority))
    return False
