"""Feature gates."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TypeAlias

from kubesched.config._errors import InputError, suggestion
from kubesched.config._formats import parse_boolean

Gates: TypeAlias = Mapping[str, bool]

Version: TypeAlias = tuple[int, int]

OLDEST_VERSION: Version = (1, 34)
NEWEST_VERSION: Version = (1, 37)

_ON_SINCE: Mapping[str, Version | None] = {
    "DRAConsumableCapacity": (1, 36),
    "DRADeviceBindingConditions": (1, 36),
    "DRADeviceTaintRules": (1, 37),
    "DRADeviceTaints": (1, 36),
    "DRAExtendedResource": (1, 36),
    "DRAPartitionableDevices": (1, 36),
    "DefaultPodTopologySpread": OLDEST_VERSION,
    "DynamicResourceAllocation": OLDEST_VERSION,
    "GangScheduling": None,
    "GenericWorkload": None,
    "InPlacePodLevelResourcesVerticalScaling": (1, 36),
    "LocalStorageCapacityIsolation": OLDEST_VERSION,
    "NodeDeclaredFeatures": (1, 36),
    "NominatedNodeNameForExpectation": (1, 35),
    "OpportunisticBatching": OLDEST_VERSION,
    "PodSchedulingReadiness": OLDEST_VERSION,
    "ResourceLimitsPriorityFunction": None,
    "StorageCapacityScoring": (1, 37),
    "TaintTolerationComparisonOperators": None,
    "VolumeLimitScaling": (1, 37),
    "WorkloadAwarePreemption": None,
}
"""The gates that change what kubesched does, each with the version from which it is on by default."""


def default_gates(version: Version) -> Gates:
    return MappingProxyType(
        {gate: since is not None and since <= version for gate, since in _ON_SINCE.items()}
    )


DEFAULT_GATES = default_gates(OLDEST_VERSION)

_ALWAYS_ON = """
    AttachVolumeLimit CSIMigration CSIMigrationPortworx CSIStorageCapacity DRAAdminAccess DRAPrioritizedList
    DRASchedulerFilterTimeout EvenPodsSpread GenericEphemeralVolume InPlacePodVerticalScaling
    MatchLabelKeysInPodTopologySpread MinDomainsInPodTopologySpread NodeInclusionPolicyInPodTopologySpread
    NonPreemptingPriority PodAffinityNamespaceSelector PodDisruptionBudget PodDisruptionConditions
    PodLevelResources PodOverhead PodPriority PreferNominatedNode ReadWriteOncePod SchedulerAsyncPreemption
    SchedulerPopFromBackoffQ SchedulerQueueingHints SidecarContainers TaintNodesByCondition
    VolumeAttributesClass VolumeScheduling DRAResourceClaimDeviceStatus SchedulerAsyncAPICalls
"""
_ALWAYS_OFF = """
    AllAlpha BalanceAttachedNodeVolumes ComponentFlagz ComponentStatusz CompositePodGroup DRADerivedAttributes
    DRADeviceCompatibilityGroups DRAFractionalCapacityRange DRAListTypeAttributes DRANodeAllocatableResources
    DRAOptionalNodeOperations DRAWorkloadResourceClaims InPlacePodVerticalScalingSchedulerPreemption
    DRAPartitionableDevicesType PodGroupPreemptionPolicy VolumeCapacityPriority
"""
_FIXED_GATES: Gates = dict.fromkeys(_ALWAYS_ON.split(), True) | dict.fromkeys(_ALWAYS_OFF.split(), False)
"""kube-scheduler's gates that cannot be switched here, and how kubesched behaves."""

_WITHOUT_EFFECT = {
    "AllBeta": "switch each gate by its name",
    "ClearingNominatedNodeNameAfterBinding": "it is the API server's",
    "DRAResourceClaimGranularStatusAuthorization": "it is the API server's",
    "InterPodAffinityHostnameFastPath": "it changes no decision",
    "TopologyAwareWorkloadScheduling": "a group's schedulingConstraints are always obeyed",
}


def enabled(gates: Gates, name: str, version: Version = OLDEST_VERSION) -> bool:
    return gates.get(name, default_gates(version)[name])


def parse_gates(text: str) -> dict[str, bool]:
    """Read `A=true,B=false`. Since 1.31 a name may come with its component, as in `kube:A=true`."""
    gates = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, setting.partition("="))
        try:
            gates[name.removeprefix("kube:").removeprefix(":")] = parse_boolean(value)
        except ValueError:
            raise InputError(
                f"--feature-gates: expected {name}=true or {name}=false, got {setting!r}"
            ) from None
    return gates


def gate_warnings(gates: Gates) -> Iterator[str]:
    for name, value in gates.items():
        if name in DEFAULT_GATES:
            continue
        if name in _WITHOUT_EFFECT:
            yield f"feature gate {name} has no effect in kubesched: {_WITHOUT_EFFECT[name]}"
        elif name not in _FIXED_GATES:
            hint = suggestion(name, [*DEFAULT_GATES, *_FIXED_GATES, *_WITHOUT_EFFECT])
            yield f"feature gate {name} means nothing to the built-in plugins{hint}"
        elif value != _FIXED_GATES[name]:
            yield f"feature gate {name} is always {'off' if value else 'on'} in kubesched"
