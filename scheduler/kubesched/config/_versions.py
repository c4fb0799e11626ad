"""Choosing the version of kube-scheduler whose decisions are followed."""

import logging
import re
from typing import NamedTuple

from kubesched.config._errors import InputError
from kubesched.config._gates import NEWEST_VERSION, OLDEST_VERSION, Version

logger = logging.getLogger(__name__)

_RELEASE = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:[-+.][-+.\w]*)?")


class Emulation(NamedTuple):
    """The version in force, and where it came from."""

    version: Version = OLDEST_VERSION
    origin: str = "the default"

    def __str__(self) -> str:
        return f"Kubernetes {dotted(self.version)} ({self.origin})"


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def parse_release(text: object) -> Version | None:
    """The minor version of a release such as `v1.36.2-eks-4f2d`. None for anything else."""
    found = _RELEASE.fullmatch(text) if isinstance(text, str) else None
    return (int(found[1]), int(found[2])) if found else None


def emulate(version: Version, source: str) -> Emulation:
    """The known version that is nearest to the one that `source` has. A newer one gets a warning."""
    if version > NEWEST_VERSION:
        logger.warning(
            "Kubernetes %s, from %s, is newer than kubesched knows: deciding as %s",
            dotted(version), source, dotted(NEWEST_VERSION),
        )  # fmt: skip
    nearest = min(max(version, OLDEST_VERSION), NEWEST_VERSION)
    return Emulation(nearest, f"from {source}" if nearest == version else f"{source} is {dotted(version)}")


def requested(text: str | None, setting: str) -> Emulation | None:
    """Read `1.36` or `kube=1.36`, the value of this flag or argument. None if it is not set."""
    if text in (None, ""):
        return None
    # A float is refused, since 1.40 would be read as 1.4.
    version = parse_release(text.strip().removeprefix("kube=")) if isinstance(text, str) else None
    if version is None or version[0] != 1:
        raise InputError(f"{setting}: expected a Kubernetes version such as '1.36', got {text!r:.60}")
    return emulate(version, setting)
