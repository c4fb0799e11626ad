"""A Configuration as a v1 file."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from pydantic import BaseModel

from kubesched.config._gates import Gates, Version
from kubesched.config.v1._newer import too_new
from kubesched.config.v1._plugins import RETIRED, multi_point
from kubesched.config.v1._schema import API_VERSION, KIND, Configuration, ConvertedPlugins


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Kubernetes reads more strings as numbers or booleans than PyYAML does, so those must be quoted too.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+.]?[0-9][-+.0-9a-fA-FoxX_]*$"), None)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), None)


def to_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False)


def plain(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def effective(
    config: Configuration, arguments: Sequence[Mapping[str, BaseModel]], gates: Gates, version: Version
) -> dict[str, Any]:
    """The configuration with all defaults filled in. `arguments` has each profile's validated ones."""
    data = plain(config)
    if "enable_contention_profiling" not in config.model_fields_set:
        data["enableContentionProfiling"] = config.enable_profiling
    data["leaderElection"] |= {"resourceLock": "leases", "resourceName": config.lease_name}
    for written, profile, validated in zip(data["profiles"], config.profiles, arguments, strict=True):
        written["plugins"]["multiPoint"]["enabled"] = [
            plain(ref) for ref in multi_point(profile.plugins, gates, version)
        ]
        written["plugins"] = {
            point: {key: refs for key, refs in lists.items() if refs}
            for point, lists in written["plugins"].items()
        }
        configs = {entry.name: entry.args for entry in profile.plugin_config}
        for name, args in validated.items():
            known = {
                key: value
                for key, value in plain(args).items()
                if not too_new(gates, version, "argument", name, key)
            }
            configs[name] = {"apiVersion": API_VERSION, "kind": f"{name}Args", **known}
        written["pluginConfig"] = [{"name": name, "args": configs[name]} for name in sorted(configs)]
    return data


def migrated(
    config: Configuration, gates: Gates, version: Version, *, portable: bool = False
) -> dict[str, Any]:
    """Only the fields that the user or the conversion set. `portable` leaves out retired plugins."""
    data = config.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"api_version", "kind"})
    if "resourceLock" in data.get("leaderElection", ()):
        data["leaderElection"]["resourceLock"] = "leases"
    for written, each in zip(data.get("profiles", ()), config.profiles, strict=False):
        if isinstance(each.plugins, ConvertedPlugins):
            refs = multi_point(each.plugins, gates, version)
            written["plugins"]["multiPoint"]["enabled"] = [
                ref.model_dump(exclude_defaults=True) for ref in refs
            ]
    for profile in data.get("profiles", ()) if portable else ():
        lists = [(each, key) for each in profile.get("plugins", {}).values() for key in each]
        for holder, key in [*lists, (profile, "pluginConfig")]:
            holder[key] = [entry for entry in holder.get(key, ()) if entry["name"] not in RETIRED]
    return {"apiVersion": API_VERSION, "kind": KIND, **_without_empty(data)}


def _without_empty(value: Any) -> Any:
    """Drop empty values, except in plugin arguments, where an empty list may differ from no list."""
    if isinstance(value, list):
        return [_without_empty(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: item if key == "args" else _without_empty(item) for key, item in value.items()}
    return {key: item for key, item in fields.items() if item not in ([], {})}
