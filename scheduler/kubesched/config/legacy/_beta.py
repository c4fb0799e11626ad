"""v1beta1 as of Kubernetes 1.21, and v1beta2 and v1beta3 as of 1.25."""

import ipaddress
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, Field
from pydantic.alias_generators import to_camel

from kubesched.config._constants import PLAIN_PORT
from kubesched.config._findings import Findings, Place
from kubesched.config._gates import Gates, enabled
from kubesched.config._model import Settings
from kubesched.config.legacy._profile import Arguments, Entry, ProfileBuilder
from kubesched.config.v1._plugins import merge
from kubesched.config.v1._rules import require_unique
from kubesched.config.v1._schema import (
    API_VERSION,
    ClassicPlugins,
    Common,
    Extender,
    PluginConfig,
    PluginRef,
    Plugins,
    PluginSet,
    Profile,
)

Defaults: TypeAlias = Mapping[str, Mapping[str, int]]
"""For each extension point, its plugins in order, with their weights."""


def parse_listener(text: str) -> tuple[str, int]:
    """An address and a port, either of which may be left out."""
    host, colon, port = text.rpartition(":")
    if not colon or text.endswith("]") or (":" in host and not host.startswith("[")):
        host, port = text, str(PLAIN_PORT)
    try:
        address = ipaddress.ip_address(host.strip("[]") or "0.0.0.0")
    except ValueError:
        raise ValueError(f"{host!r} is not an IP address") from None
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{port!r} is not a port from 0 to 65535")
    return str(address), int(port)


def _valid_listener(text: str) -> str:
    parse_listener(text)
    return text


class Listening(Common):
    """The versions that could serve health and metrics over plain HTTP."""

    healthz_bind_address: Annotated[str, AfterValidator(_valid_listener)] = ""
    metrics_bind_address: Annotated[str, AfterValidator(_valid_listener)] = ""


class OldProfile(Settings):
    scheduler_name: str | None = Field(default=None, min_length=1)
    plugins: ClassicPlugins = ClassicPlugins()
    plugin_config: list[PluginConfig] = []


class MultiPointProfile(OldProfile):
    plugins: Plugins = Plugins()


class V1beta1(Listening):
    profiles: list[OldProfile] = []
    extenders: list[Extender] = []


class V1beta2(Listening):
    profiles: list[MultiPointProfile] = []
    extenders: list[Extender] = []


class V1beta3(Common):
    profiles: list[MultiPointProfile] = []
    extenders: list[Extender] = []


def _unweighted(names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), 0)


_V1BETA1: Defaults = {
    "queue_sort": _unweighted("PrioritySort"),
    "pre_filter": _unweighted(
        "NodeResourcesFit NodePorts PodTopologySpread InterPodAffinity VolumeBinding NodeAffinity"
    ),
    "filter": _unweighted(
        "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts NodeResourcesFit "
        "VolumeRestrictions EBSLimits GCEPDLimits NodeVolumeLimits AzureDiskLimits VolumeBinding VolumeZone "
        "PodTopologySpread InterPodAffinity"
    ),
    "post_filter": _unweighted("DefaultPreemption"),
    "pre_score": _unweighted("InterPodAffinity PodTopologySpread TaintToleration NodeAffinity"),
    "score": {
        "NodeResourcesBalancedAllocation": 1,
        "ImageLocality": 1,
        "InterPodAffinity": 1,
        "NodeResourcesLeastAllocated": 1,
        "NodeAffinity": 1,
        "NodePreferAvoidPods": 10000,
        "PodTopologySpread": 2,
        "TaintToleration": 1,
    },
    "reserve": _unweighted("VolumeBinding"),
    "pre_bind": _unweighted("VolumeBinding"),
    "bind": _unweighted("DefaultBinder"),
}


def v1beta1_defaults(gates: Gates, provider: str = "") -> Defaults:
    packs = provider == "ClusterAutoscalerProvider"
    return _with_scorer("NodeResourcesMostAllocated" if packs else "NodeResourcesLeastAllocated", gates)


def v1beta2_defaults(gates: Gates) -> Defaults:
    defaults = _with_scorer("NodeResourcesFit", gates)
    del defaults["score"]["NodePreferAvoidPods"]
    defaults["pre_filter"] = (
        _unweighted("NodeResourcesFit NodePorts VolumeRestrictions") | defaults["pre_filter"]
    )
    return defaults


def _with_scorer(scorer: str, gates: Gates) -> dict[str, dict[str, int]]:
    defaults = {point: dict(plugins) for point, plugins in _V1BETA1.items()}
    defaults["score"] = {
        scorer if name == "NodeResourcesLeastAllocated" else name: weight
        for name, weight in defaults["score"].items()
    }
    if not enabled(gates, "DefaultPodTopologySpread"):
        defaults["pre_score"]["SelectorSpread"], defaults["score"]["SelectorSpread"] = 0, 1
    if enabled(gates, "ResourceLimitsPriorityFunction"):
        defaults["score"]["ResourceLimits"] = 1
    if enabled(gates, "StorageCapacityScoring"):
        defaults["score"]["VolumeBinding"] = 1
    return defaults


def merge_defaults(
    profile: OldProfile, defaults: Defaults, place: Place, findings: Findings
) -> ProfileBuilder:
    """Merge each extension point's own list with its defaults."""
    builder = ProfileBuilder(place)
    for point in type(profile.plugins).model_fields:
        given: PluginSet = getattr(profile.plugins, point)
        here, usual = place.at("plugins", to_camel(point)), defaults.get(point, {})
        if point == "multi_point":
            if given.enabled or given.disabled:
                findings.warn(here, "has no effect before v1beta3")
            continue
        if point == "queue_sort" and given.enabled:
            usual = {}
        places = {ref.name: here.at("enabled", number) for number, ref in enumerate(given.enabled)}
        builder.points[point] = [
            Entry(ref.name, ref.weight, places.get(ref.name, place)) for ref in merge(usual, given)
        ]
        builder.disabled[point] = [
            Entry(ref.name, 0, here.at("disabled", number))
            for number, ref in enumerate(given.disabled)
            if ref.name not in (*usual, "*")
        ]
    entries = [
        (entry, place.at("pluginConfig", number)) for number, entry in enumerate(profile.plugin_config)
    ]
    require_unique(((entry.name, here) for entry, here in entries), findings)
    builder.arguments = {
        entry.name: Arguments(_as_v1(entry.args), here.at("args")) for entry, here in entries
    }
    return builder


def merge_v1beta1(
    profile: OldProfile, defaults: Defaults, place: Place, findings: Findings
) -> ProfileBuilder:
    builder = merge_defaults(profile, defaults, place, findings)
    instead = "NodeResourcesFit scores from v1beta2 on; here that is NodeResourcesLeastAllocated or its kin"
    for entry in builder.points["score"]:
        if entry.name == "NodeResourcesFit":
            findings.error(entry.place, instead)
    if (fit := builder.arguments.get("NodeResourcesFit")) and "scoringStrategy" in fit.values:
        findings.error(fit.place.at("scoringStrategy"), f"unknown field: {instead}")
    if (spread := builder.arguments.get("PodTopologySpread")) and spread.values.get("defaultConstraints"):
        spread.values.setdefault("defaultingType", "List")
    return builder


def convert_v1beta3(profile: MultiPointProfile) -> Profile:
    """It differs from v1 only in having three more plugins by default."""
    given = profile.plugins.multi_point
    named = {ref.name for ref in given.enabled + given.disabled}
    limits = [] if "*" in named else ["EBSLimits", "GCEPDLimits", "AzureDiskLimits"]
    added = [PluginRef(name=name) for name in limits if name not in named]
    multi_point = given.model_copy(update={"enabled": given.enabled + added})
    fields = {
        "schedulerName": profile.scheduler_name,
        "plugins": profile.plugins.model_copy(update={"multi_point": multi_point}),
        "pluginConfig": [
            PluginConfig(name=each.name, args=_as_v1(each.args)) for each in profile.plugin_config
        ],
    }
    return Profile.model_validate({key: value for key, value in fields.items() if value})


def _as_v1(args: Mapping[str, Any]) -> dict[str, Any]:
    return {**args, **({"apiVersion": API_VERSION} if "apiVersion" in args else {})}
