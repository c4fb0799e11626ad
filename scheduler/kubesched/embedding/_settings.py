"""Building a Configuration from the arguments of `Scheduler`."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from kubesched.config._documents import Document
from kubesched.config._errors import InputError
from kubesched.config._findings import Findings
from kubesched.config._gates import Gates, gate_warnings
from kubesched.config._loading import Draft, load_draft, preset_draft
from kubesched.config.v1._schema import API_VERSION, KIND, Configuration
from kubesched.objects._object import without_nulls
from kubesched.runtime._out_of_tree import ConfigCheck, GivenPlugin, enable_everywhere, registry_of

logger = logging.getLogger(__name__)

ConfigSource: TypeAlias = Configuration | Mapping[str, Any] | str | os.PathLike[str] | None


def listed(plugins: Iterable[GivenPlugin]) -> list[GivenPlugin]:
    if isinstance(plugins, str) or not isinstance(plugins, Iterable):
        raise InputError(f"plugins must be a list of Plugin classes or instances, not {plugins!r}")
    return list(plugins)


def configure(
    source: ConfigSource,
    plugins: Collection[GivenPlugin],
    gates: Gates,
    scheduler_name: str | None = None,
    preset: str | None = None,
) -> ConfigCheck:
    """The configuration is valid only once the result has been called."""
    if source is not None and scheduler_name is not None:
        raise InputError("give a configuration or a scheduler_name, not both: each profile has its own name")
    if source is not None and preset is not None:
        raise InputError("give a configuration or a preset, not both: a preset is a whole configuration")
    registry_of(plugins)  # Validate the plugins before their names are read.
    findings = Findings()
    if source is None:
        config = enable_everywhere(preset_draft(preset, scheduler_name, gates).config, plugins)
    elif isinstance(source, Configuration):
        config = source
    else:
        if isinstance(source, Mapping):
            draft = Draft(
                Document("", without_nulls({"apiVersion": API_VERSION, "kind": KIND, **source})), gates
            )
        else:
            draft = load_draft(Path(source), gates)
        config, findings = draft.config, draft.findings
    for warning in gate_warnings(gates):
        logger.warning("%s", warning)
    return ConfigCheck(config, findings, plugins, gates)
