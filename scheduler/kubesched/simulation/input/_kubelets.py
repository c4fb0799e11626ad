"""The Kubernetes version of a cluster that is given as files."""

from collections.abc import Iterable
from contextlib import suppress

from kubesched.config._versions import Emulation, emulate, parse_release
from kubesched.objects import Node
from kubesched.simulation.input._source import Source


def kubelet_emulation(sources: Iterable[Source]) -> Emulation:
    """Follow the newest kubelet, since no kubelet may be newer than its control plane."""
    versions = set()
    for source in sources:
        with suppress(KeyError, TypeError):  # Hand-written nodes rarely name a version.
            if source.kind == Node.kind:
                versions.add(parse_release(source.read()["status"]["nodeInfo"]["kubeletVersion"]))
    newest = max(filter(None, versions), default=None)
    return emulate(newest, "the newest kubelet") if newest else Emulation()
