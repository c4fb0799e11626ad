"""The settings of `kubesched run`: the file, a Policy and the flags, with kube-scheduler's precedence."""

import argparse
import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from pydantic.alias_generators import to_camel

from kubesched.cli._options import check_of, refuse_preset_with
from kubesched.cluster._seam import Request
from kubesched.cluster.http._connect import connect
from kubesched.config._constants import PLAIN_PORT
from kubesched.config._documents import Document, parse_document, read_document
from kubesched.config._errors import InputError
from kubesched.config._findings import Place
from kubesched.config._gates import Version
from kubesched.config._loading import Draft
from kubesched.config._presets import OWN_SCHEDULER_NAME, preset_profile
from kubesched.config.legacy._v1alpha1 import PolicyConfigMap, PolicyFile, PolicySource
from kubesched.config.v1._schema import API_VERSION, GROUP, KIND, Configuration
from kubesched.framework._handle import ApiError
from kubesched.framework._plugin import Plugin
from kubesched.objects import Object
from kubesched.objects._object import without_nulls
from kubesched.runtime._out_of_tree import ConfigCheck, enable_everywhere

FileVersion: TypeAlias = tuple[int, ...] | None

_ELECTION_FIELDS = (
    "lease_duration",
    "renew_deadline",
    "retry_period",
    "resource_lock",
    "resource_name",
    "resource_namespace",
)
_WITHOUT_A_FILE = (
    "scheduler_name",
    "kube_api_qps",
    "kube_api_burst",
    "kube_api_content_type",
    "profiling",
    "contention_profiling",
    "hard_pod_affinity_symmetric_weight",
    "lock_object_name",
    "lock_object_namespace",
)
_POLICY_KEY = "policy.cfg"


@dataclass(frozen=True)
class RunSettings:
    """The configuration, with the flags applied."""

    config: Configuration
    gates: dict[str, bool]
    check: ConfigCheck
    """Judges the configuration again, for when the version comes from the API server."""
    kubeconfig: str = ""
    master: str = ""
    plain_listeners: tuple[tuple[str, int], ...] = ()
    """Addresses and ports at which to serve health and metrics over plain HTTP, to anyone."""
    files: Mapping[Path, FileVersion] = field(default_factory=dict)
    """The files that were read, each with its version from just before the read."""
    plugins: Collection[type[Plugin]] = ()


def file_version(path: Path) -> FileVersion:
    """It changes when the file does, or the link that leads to it. None for what is not a regular file."""
    try:
        status = path.stat()
    except OSError:
        return None
    changes = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return changes if stat.S_ISREG(status.st_mode) else None


async def load_settings(
    options: argparse.Namespace,
    gates: dict[str, bool],
    plugins: Collection[type[Plugin]],
    version: Version | None,
) -> RunSettings:
    files = {}

    def read(path: Path) -> Document:
        files[path] = file_version(path)
        return read_document(path)

    flagged_policy = _policy_source(options)
    if options.config or flagged_policy or options.algorithm_provider:
        refuse_preset_with(options, "--config" if options.config else "a Policy or --algorithm-provider")
    document = read(options.config) if options.config else _implied(options, bool(flagged_policy))
    draft = Draft(document, gates, options.algorithm_provider)
    for name in _WITHOUT_A_FILE if options.config else ():
        if getattr(options, name) is not None:
            draft.findings.warn(_flag(name), "ignored, since there is a --config")
    kubeconfig = draft.config.client_connection.kubeconfig or options.kubeconfig
    if options.kubeconfig not in ("", kubeconfig):
        draft.findings.warn(_flag("kubeconfig"), "ignored, since the file has clientConnection.kubeconfig")

    policy = flagged_policy or draft.policy_source
    if policy.file:
        draft.use_policy(read(Path(policy.file.path)))
    elif policy.config_map:
        draft.use_policy(await _fetch_policy(policy.config_map, kubeconfig, options.master))
    if options.algorithm_provider and (policy.file or policy.config_map):
        draft.findings.warn(_flag("algorithm_provider"), "ignored, since there is a Policy")

    _apply_election_flags(options, draft)
    listeners = _listeners(options, draft)
    if not options.config:
        draft.config = enable_everywhere(draft.config, plugins)
    check = check_of(draft, plugins)
    check(version)
    return RunSettings(draft.config, gates, check, kubeconfig, options.master, listeners, files, plugins)


def _flag(name: str) -> Place:
    return Place(Document("--" + name.replace("_", "-")))


def _implied(options: argparse.Namespace, has_policy: bool) -> Document:
    """The configuration file that is equivalent to the flags."""
    name = OWN_SCHEDULER_NAME if options.scheduler_name is None else options.scheduler_name
    if not name:
        raise InputError("--scheduler-name cannot be empty")
    data: dict[str, Any] = {
        "kind": KIND,
        "clientConnection": {
            "kubeconfig": options.kubeconfig,
            "qps": options.kube_api_qps,
            "burst": options.kube_api_burst,
            "contentType": options.kube_api_content_type,
        },
        "leaderElection": {
            "resourceName": options.lock_object_name,
            "resourceNamespace": options.lock_object_namespace,
        },
        "enableProfiling": options.profiling,
        "enableContentionProfiling": options.contention_profiling,
    }
    weight = options.hard_pod_affinity_symmetric_weight
    if has_policy or options.algorithm_provider:
        data |= {
            "apiVersion": f"{GROUP}/v1alpha1",
            "schedulerName": name,
            "hardPodAffinitySymmetricWeight": weight,
        }
    else:
        profile = preset_profile(options.preset, name)
        if weight is not None:
            affinity = {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": weight}}
            profile.setdefault("pluginConfig", []).append(affinity)
        data |= {"apiVersion": API_VERSION, "profiles": [profile]}
    return Document("", without_nulls(data))


def _policy_source(options: argparse.Namespace) -> PolicySource | None:
    if options.policy_configmap and not options.use_legacy_policy_config:
        config_map = PolicyConfigMap(
            name=options.policy_configmap, namespace=options.policy_configmap_namespace
        )
        return PolicySource.model_validate({"configMap": config_map})
    if options.policy_config_file:
        return PolicySource(file=PolicyFile(path=options.policy_config_file))
    if options.use_legacy_policy_config:
        raise InputError("--use-legacy-policy-config needs --policy-config-file")
    return None


class _ConfigMap(Object, frozen=True):
    api_version, kind, plural = "v1", "ConfigMap", "configmaps"
    data: dict[str, str] = {}


async def _fetch_policy(source: PolicyConfigMap, kubeconfig: str, master: str) -> Document:
    namespace = source.namespace or "kube-system"
    name = f"ConfigMap {namespace}/{source.name}"
    try:
        async with connect(kubeconfig, master=master) as server:
            found = _ConfigMap.from_json(
                await server.send(Request("get", _ConfigMap, namespace, source.name))
            )
    except (ApiError, ValueError) as error:
        raise InputError(f"cannot read the Policy in {name}: {error}") from None
    if _POLICY_KEY not in found.data:
        raise InputError(
            f"{name} has no key {_POLICY_KEY}" + (f", only {', '.join(found.data)}" if found.data else "")
        )
    return parse_document(name, found.data[_POLICY_KEY])


def _apply_election_flags(options: argparse.Namespace, draft: Draft) -> None:
    """Only these flags override the configuration file."""
    changes = {}
    for name, flag in {
        "leader_elect": "leader_elect",
        **{name: f"leader_elect_{name}" for name in _ELECTION_FIELDS},
    }.items():
        if (value := getattr(options, flag)) not in (None, ""):
            changes[name] = value
            draft.findings.comes_from(("leaderElection", to_camel(name)), _flag(flag))
    election = draft.config.leader_election.model_copy(update=changes)
    draft.config = draft.config.model_copy(update={"leader_election": election})


def _listeners(options: argparse.Namespace, draft: Draft) -> tuple[tuple[str, int], ...]:
    if options.port == 0:
        return ()
    wanted = list(draft.listeners.values())
    for name in ("address", "port"):
        if wanted and getattr(options, name):
            draft.findings.warn(_flag(name), "ignored, since the file gives the addresses")
    if not wanted and (options.address or options.port):
        wanted = [(options.address or "0.0.0.0", options.port or PLAIN_PORT)]
    # Each listener serves both, so one on every interface covers another on the same port.
    return tuple(
        (address, port)
        for address, port in dict.fromkeys(wanted)
        if port and (address == "0.0.0.0" or ":" in address or ("0.0.0.0", port) not in wanted)
    )
