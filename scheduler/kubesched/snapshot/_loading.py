"""Reading files and a live cluster, once."""

import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from kubesched.cluster.http._connect import connect
from kubesched.cluster.kubeconfig._context import choose_context
from kubesched.config._errors import InputError
from kubesched.config._versions import Emulation
from kubesched.engine._upgrades import server_emulation
from kubesched.objects import Object
from kubesched.runtime._out_of_tree import ConfigCheck
from kubesched.simulation._inputs import Inputs
from kubesched.simulation.input._kubelets import kubelet_emulation
from kubesched.simulation.input._live import LiveCluster
from kubesched.simulation.input._manifests import given_manifests, read_manifests
from kubesched.simulation.input._source import Source

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

Given: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Object
"""A file, a folder, a manifest, or an object such as a Pod."""


@dataclass(frozen=True)
class Connection:
    """How to reach a live cluster. With nothing set, as kubectl does."""

    kubeconfig: str = ""
    context: str | None = None
    api_client: "ApiClient | None" = None


def read_sources(given: Iterable[Given]) -> list[Source]:
    paths, manifests = [], []
    for each in given:
        if isinstance(each, str | os.PathLike):
            paths.append(os.fspath(each))
        elif isinstance(each, Mapping | Object):
            manifests.append(each)
        else:
            hint = "; unpack it with *" if isinstance(each, Iterable) else ""
            raise InputError(f"expected a path or a manifest, not {type(each).__name__}{hint}")
    return [*read_manifests(paths), *given_manifests(manifests)]


@asynccontextmanager
async def opened(
    settings: Inputs,
    sources: Sequence[Source],
    connection: Connection | None,
    *,
    namespace: str | None,
    asked: Emulation | None,
    check: ConfigCheck | None,
) -> AsyncIterator[Inputs]:
    """The settings, with the cluster and its version. Inside the block, kinds are listed as needed."""

    def completed(chosen: Emulation, usual: str | None = None, live: LiveCluster | None = None) -> Inputs:
        if check:
            check(chosen.version)
        return replace(
            settings, sources=sources, live=live, namespace=namespace or usual or "default",
            config=check.config if check else None, emulation=chosen,
        )  # fmt: skip

    if connection is None:
        yield completed(asked or kubelet_emulation(sources))
        return
    context = None
    if connection.api_client is None:
        context = choose_context(connection.kubeconfig, context=connection.context, home_first=True)
    async with connect(context or "", api_client=connection.api_client) as server:
        version = await server.version()
        live = LiveCluster(server, server.host, server.in_namespace)
        yield completed(asked or server_emulation(version), context.namespace if context else None, live)
