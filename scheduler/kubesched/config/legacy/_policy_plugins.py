"""A Policy's predicates and priorities as plugins, the way kube-scheduler 1.21 translated them."""

from collections.abc import Collection
from typing import NamedTuple

from kubesched.config._constants import MAX_INT32
from kubesched.config._errors import suggestion
from kubesched.config._findings import Findings, Place
from kubesched.config._gates import Gates, enabled
from kubesched.config.legacy._policy import Policy, Predicate, Priority, PriorityArgument
from kubesched.config.legacy._profile import Arguments, ProfileBuilder

_PREDICATES = {
    "CheckNodeUnschedulable": ("NodeUnschedulable",),
    "GeneralPredicates": ("NodeResourcesFit", "NodeName", "NodePorts", "NodeAffinity"),
    "HostName": ("NodeName",),
    "PodFitsHostPorts": ("NodePorts",),
    "PodFitsPorts": ("NodePorts",),
    "MatchNodeSelector": ("NodeAffinity",),
    "PodFitsResources": ("NodeResourcesFit",),
    "NoDiskConflict": ("VolumeRestrictions",),
    "PodToleratesNodeTaints": ("TaintToleration",),
    "CheckNodeLabelPresence": ("NodeLabel",),
    "CheckServiceAffinity": ("ServiceAffinity",),
    "MaxEBSVolumeCount": ("EBSLimits",),
    "MaxGCEPDVolumeCount": ("GCEPDLimits",),
    "MaxCSIVolumeCountPred": ("NodeVolumeLimits",),
    "MaxAzureDiskVolumeCount": ("AzureDiskLimits",),
    "MaxCinderVolumeCount": ("CinderLimits",),
    "CheckVolumeBinding": ("VolumeBinding",),
    "NoVolumeZoneConflict": ("VolumeZone",),
    "EvenPodsSpread": ("PodTopologySpread",),
    "MatchInterPodAffinity": ("InterPodAffinity",),
}
"""Predicates run in this order, whatever their order in the file."""
_MANDATORY = ("CheckNodeUnschedulable", "PodToleratesNodeTaints")
_NOT_BY_DEFAULT = ("CheckNodeLabelPresence", "CheckServiceAffinity", "MaxCinderVolumeCount")
_REPLACED_BY_TAINTS = (
    "CheckNodeCondition",
    "CheckNodeMemoryPressure",
    "CheckNodeDiskPressure",
    "CheckNodePIDPressure",
)
_PRE_FILTERS = (
    "NodeResourcesFit",
    "NodePorts",
    "NodeAffinity",
    "ServiceAffinity",
    "VolumeBinding",
    "PodTopologySpread",
    "InterPodAffinity",
)

_PRIORITIES = {
    "BalancedResourceAllocation": ("NodeResourcesBalancedAllocation", 1),
    "EvenPodsSpreadPriority": ("PodTopologySpread", 2),
    "ImageLocalityPriority": ("ImageLocality", 1),
    "InterPodAffinityPriority": ("InterPodAffinity", 1),
    "LeastRequestedPriority": ("NodeResourcesLeastAllocated", 1),
    "MostRequestedPriority": ("NodeResourcesMostAllocated", 0),
    "NodeAffinityPriority": ("NodeAffinity", 1),
    "NodePreferAvoidPodsPriority": ("NodePreferAvoidPods", 10000),
    "ResourceLimitsPriority": ("ResourceLimits", 0),
    "SelectorSpreadPriority": ("SelectorSpread", 1),
    "ServiceSpreadingPriority": ("SelectorSpread", 0),
    "TaintTolerationPriority": ("TaintToleration", 1),
}
"""Each priority's plugin, and its weight when the Policy lists no priorities."""
_PRE_SCORES = ("PodTopologySpread", "InterPodAffinity", "NodeAffinity", "SelectorSpread", "TaintToleration")


class _Weight(NamedTuple):
    value: int
    place: Place


def translate_policy(policy: Policy, place: Place, gates: Gates, findings: Findings) -> ProfileBuilder:
    builder = ProfileBuilder(place)
    builder.enable("PrioritySort", "queue_sort")
    builder.enable("DefaultPreemption", "post_filter")
    builder.enable("DefaultBinder", "bind")
    _add_predicates(builder, policy.predicates, findings)
    _add_priorities(builder, policy.priorities, gates, findings)
    weight = policy.hard_pod_affinity_symmetric_weight
    if weight and "InterPodAffinity" in builder.names("filter") + builder.names("score"):
        builder.args("InterPodAffinity")["hardPodAffinityWeight"] = weight
    return builder


def _add_predicates(builder: ProfileBuilder, predicates: list[Predicate] | None, findings: Findings) -> None:
    chosen = set(_PREDICATES).difference(_NOT_BY_DEFAULT) if predicates is None else set(_MANDATORY)
    for index, predicate in enumerate(predicates or ()):
        place, argument = builder.place.at("predicates", index), predicate.argument
        if argument and (presence := argument.labels_presence):
            chosen.add("CheckNodeLabelPresence")
            key = "presentLabels" if presence.presence else "absentLabels"
            builder.args("NodeLabel", place).setdefault(key, []).extend(presence.labels)
        elif argument and (affinity := argument.service_affinity):
            chosen.add("CheckServiceAffinity")
            builder.args("ServiceAffinity", place).setdefault("affinityLabels", []).extend(affinity.labels)
        elif predicate.name in _PREDICATES:
            chosen.add(predicate.name)
        elif predicate.name in _REPLACED_BY_TAINTS:
            findings.warn(
                place, f"{predicate.name} is left out: nodes in that state are tainted, which does its job"
            )
        else:
            findings.error(place, _unknown("predicate", predicate.name, [*_PREDICATES, *_REPLACED_BY_TAINTS]))
    for plugin in (plugin for name, plugins in _PREDICATES.items() if name in chosen for plugin in plugins):
        builder.enable(plugin, "filter", *(["pre_filter"] if plugin in _PRE_FILTERS else []))
    if "CheckVolumeBinding" in chosen:
        builder.enable("VolumeBinding", "reserve", "pre_bind")


def _add_priorities(
    builder: ProfileBuilder, priorities: list[Priority] | None, gates: Gates, findings: Findings
) -> None:
    weights: dict[str, _Weight] = {}
    if priorities is None:
        weights = {
            plugin: _Weight(weight, builder.place) for plugin, weight in _PRIORITIES.values() if weight
        }
        if enabled(gates, "ResourceLimitsPriorityFunction"):
            weights["ResourceLimits"] = _Weight(1, builder.place)
    custom: dict[str, list[_Weight]] = {}
    for index, priority in enumerate(priorities or ()):
        place = builder.place.at("priorities", index)
        weight = _Weight(max(priority.weight, 1), place)
        if priority.weight <= 0:
            findings.error(place.at("weight"), f"{priority.name} needs a positive weight")
        if priority.argument:
            plugin = _take_argument(builder, priority.argument, place, findings)
            custom.setdefault(plugin, []).append(weight)
        elif priority.name in _PRIORITIES:
            weights[_PRIORITIES[priority.name][0]] = weight
        elif priority.name == "RequestedToCapacityRatioPriority":
            findings.error(place, f"{priority.name} needs argument.requestedToCapacityRatioArguments")
        elif priority.name != "EqualPriority":  # The same score for every node changes nothing.
            findings.error(place, _unknown("priority", priority.name, [*_PRIORITIES, "EqualPriority"]))

    # PodTopologySpread's default constraints replace SelectorSpread, and are on only if it is listed.
    if "SelectorSpread" in weights and enabled(gates, "DefaultPodTopologySpread"):
        weights.setdefault("PodTopologySpread", weights.pop("SelectorSpread"))
    elif "PodTopologySpread" in weights:
        builder.args("PodTopologySpread")["defaultingType"] = "List"

    for plugin, _ in _PRIORITIES.values():
        if plugin in weights:
            points = ("pre_score", "score") if plugin in _PRE_SCORES else ("score",)
            builder.enable(plugin, *points, weight=weights[plugin].value, place=weights[plugin].place)
    for plugin, (first, *others) in custom.items():
        for other in others:
            if other.value != first.value:
                findings.error(
                    other.place.at("weight"), f"must be {first.value}, like the first priority of its kind"
                )
        # The plugin averages over its labels, so its weight must be the sum of theirs.
        total = min(first.value * (1 + len(others)), MAX_INT32)
        builder.enable(plugin, "score", weight=total, place=first.place)


def _take_argument(
    builder: ProfileBuilder, argument: PriorityArgument, place: Place, findings: Findings
) -> str:
    """Add a custom priority's argument to the equivalent plugin, and return that plugin's name."""
    if preference := argument.label_preference:
        key = "presentLabelsPreference" if preference.presence else "absentLabelsPreference"
        builder.args("NodeLabel", place).setdefault(key, []).append(preference.label)
        return "NodeLabel"
    if spread := argument.service_anti_affinity:
        builder.args("ServiceAffinity", place).setdefault("antiAffinityLabelsPreference", []).append(
            spread.label
        )
        return "ServiceAffinity"
    place = place.at("argument", "requestedToCapacityRatioArguments")
    if "RequestedToCapacityRatio" in builder.arguments:
        findings.error(place, "only one priority can have these arguments")
    values = dict(argument.requested_to_capacity_ratio_arguments or {})
    builder.arguments.setdefault("RequestedToCapacityRatio", Arguments(values, place))
    return "RequestedToCapacityRatio"


def _unknown(what: str, name: str, known: Collection[str]) -> str:
    return f"unknown {what} {name!r}{suggestion(name, known)}" if name else "needs a name"
