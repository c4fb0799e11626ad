"""What `kubesched run` does with its flags before it connects."""

import argparse
import logging
from pathlib import Path

from kubesched.cli._options import gates, plugins
from kubesched.cli.run._ignored_flags import ignored_flag_warnings
from kubesched.cli.run._settings import RunSettings, load_settings
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.config._gates import OLDEST_VERSION, Version
from kubesched.config._versions import dotted
from kubesched.config.v1._writing import effective, to_yaml
from kubesched.engine._engine import Engine

logger = logging.getLogger(__name__)


async def run_settings(options: argparse.Namespace, version: Version | None = None) -> RunSettings | None:
    """None if the flags asked for something other than running, and that is done."""
    for warning in ignored_flag_warnings(options):
        logger.warning("%s", warning)
    if not options.write_config_to:
        return await load_settings(options, gates(options), plugins(options), version)
    version = version or OLDEST_VERSION
    settings = await load_settings(options, gates(options), plugins(options), version)
    _write(settings, version, options.write_config_to)
    return None


def _write(settings: RunSettings, version: Version, target: str) -> None:
    config = settings.config
    # Plugins and extenders may object as they are set up.
    engine = Engine(config, MemoryCluster(), plugins=settings.plugins, gates=settings.gates, version=version)
    arguments = [profile.spec.arguments for profile in engine.profiles.values()]
    text = to_yaml(effective(config, arguments, settings.gates, version))
    try:
        Path(target).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--write-config-to: {target}: {error.strerror}") from None
    logger.info("Wrote the configuration to %s, for Kubernetes %s", target, dotted(version))
