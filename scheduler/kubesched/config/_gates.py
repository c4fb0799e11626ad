"""Feature gates."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TypeAlias

from kubesched.config._errors import InputError, suggestion
from kubesched.config._model import parse_boolean

Gates: TypeAlias = Mapping[str, bool]

DEFAULT_GATES: Gates = MappingProxyType(
    {
        "DefaultPodTopologySpread": True,
        "DynamicResourceAllocation": True,
        "GangScheduling": False,
        "GenericWorkload": False,
        "LocalStorageCapacityIsolation": True,
        "OpportunisticBatching": True,
        "PodSchedulingReadiness": True,
        "ResourceLimitsPriorityFunction": False,
        "StorageCapacityScoring": False,
        "TaintTolerationComparisonOperators": False,
    }
)
"""The gates that change what kubesched does."""

_ALWAYS_ON = """
    AttachVolumeLimit CSIMigration CSIMigrationPortworx CSIStorageCapacity DRAAdminAccess DRAPrioritizedList
    DRASchedulerFilterTimeout EvenPodsSpread GenericEphemeralVolume InPlacePodVerticalScaling
    MatchLabelKeysInPodTopologySpread MinDomainsInPodTopologySpread NodeInclusionPolicyInPodTopologySpread
    NonPreemptingPriority PodAffinityNamespaceSelector PodDisruptionBudget PodDisruptionConditions
    PodLevelResources PodOverhead PodPriority PreferNominatedNode ReadWriteOncePod SchedulerAsyncPreemption
    SchedulerPopFromBackoffQ SchedulerQueueingHints SidecarContainers TaintNodesByCondition
    VolumeAttributesClass VolumeScheduling
"""
_ALWAYS_OFF = """
    AllAlpha BalanceAttachedNodeVolumes DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints
    DRAExtendedResource DRAPartitionableDevices NominatedNodeNameForExpectation VolumeCapacityPriority
"""
_FIXED_GATES: Gates = dict.fromkeys(_ALWAYS_ON.split(), True) | dict.fromkeys(_ALWAYS_OFF.split(), False)
"""kube-scheduler's gates that cannot be switched here, and how kubesched behaves."""


def enabled(gates: Gates, name: str) -> bool:
    return gates.get(name, DEFAULT_GATES[name])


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
        if name not in _FIXED_GATES:
            hint = suggestion(name, [*DEFAULT_GATES, *_FIXED_GATES])
            yield f"feature gate {name} means nothing to the built-in plugins{hint}"
        elif value != _FIXED_GATES[name]:
            yield f"feature gate {name} is always {'off' if value else 'on'} in kubesched"
