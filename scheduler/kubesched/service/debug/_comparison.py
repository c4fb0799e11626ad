"""Comparing what the scheduler holds with what the API server has."""

import asyncio
from collections.abc import Container
from itertools import chain
from typing import TypeAlias

import msgspec

from kubesched.cluster._seam import Cluster
from kubesched.config.v1._schema import DEFAULT_SCHEDULER
from kubesched.engine._engine import Engine
from kubesched.framework._handle import ApiError
from kubesched.objects import Manifest, Node, Object, Pod, Struct
from kubesched.service._pacing import paced
from kubesched.state.cache._committed_view import view_of

_SETTLE_SECONDS = 1.0
_MAX_NAMED = 100
_Versions: TypeAlias = dict[str, tuple[str, str]]
"""Each object's `namespace/name` and resource version, by UID."""


class _ListedMetadata(Struct, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class _Listed(Struct, frozen=True):
    metadata: _ListedMetadata


class _ListedSpec(Struct, frozen=True):
    node_name: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER


class _ListedStatus(Struct, frozen=True):
    phase: str = ""


class _ListedPod(_Listed, frozen=True):
    spec: _ListedSpec = _ListedSpec()
    status: _ListedStatus = _ListedStatus()

    def concerns(self, profiles: Container[str]) -> bool:
        if self.status.phase in ("Succeeded", "Failed"):
            return False
        ours = self.spec.scheduler_name in profiles and not self.metadata.deletion_timestamp
        return ours or bool(self.spec.node_name)


async def compare(engine: Engine, cluster: Cluster) -> Manifest:
    """For each watched kind, the objects that are missing, redundant or outdated here."""
    kinds: Manifest = {}
    for kind in [*engine.reflectors]:
        name = f"{kind.plural}.{kind.api_version.rpartition('/')[0]}".rstrip(".")
        name += f" ({kind.field_selector})" if kind.field_selector else ""
        try:
            kinds[name] = await _compare(engine, cluster, kind)
            if kind not in engine.reflectors:  # A reload has stopped its watch meanwhile.
                del kinds[name]
        except ApiError as error:
            if error.status != 404:  # Otherwise the kind is not served.
                kinds[name] = {"error": str(error)}
    return {"consistent": all(each.get("differences") == 0 for each in kinds.values()), "kinds": kinds}


async def _compare(engine: Engine, cluster: Cluster, kind: type[Object]) -> Manifest:
    """The watch may lag, so a difference is reported only if both sides are unchanged a moment later."""
    held, listed = await _held(engine, kind), await _listed(engine, cluster, kind)
    lasting = {uid: None async for uid in paced(chain(held, listed)) if held.get(uid) != listed.get(uid)}
    if lasting:
        await asyncio.sleep(_SETTLE_SECONDS)
        lasting = await _unchanged(lasting, held, await _held(engine, kind))
    if lasting:
        lasting = await _unchanged(lasting, listed, await _listed(engine, cluster, kind))
    found: dict[str, list[str]] = {}
    for uid in [*lasting][:_MAX_NAMED]:
        fault = "missing" if uid not in held else "outdated" if uid in listed else "redundant"
        found.setdefault(fault, []).append((held.get(uid) or listed[uid])[0])
    return {"objects": len(listed), "differences": len(lasting), **found}


async def _unchanged(uids: dict[str, None], before: _Versions, after: _Versions) -> dict[str, None]:
    return {uid: None async for uid in paced(uids) if before.get(uid) == after.get(uid)}


async def _held(engine: Engine, kind: type[Object]) -> _Versions:
    objects: list[Object]
    if kind is Pod:
        objects = [*(pending.pod for pending in engine.queue), *engine.cache.pods()]
    elif kind is Node:
        objects = [entry.node for entry in view_of(engine.cache)]
    else:  # The store would show what plugins have assumed.
        reflector = engine.reflectors.get(kind)
        objects = [*reflector.objects.values()] if reflector else []
    return {each.uid: (each.key, each.metadata.resource_version) async for each in paced(objects)}


async def _listed(engine: Engine, cluster: Cluster, kind: type[Object]) -> _Versions:
    decode = msgspec.json.Decoder(_ListedPod if kind is Pod else _Listed).decode
    versions: _Versions = {}
    token = ""
    while True:
        page = await cluster.list(kind, token)
        async for item in paced(map(decode, page.items)):
            if not isinstance(item, _ListedPod) or item.concerns(engine.profiles):
                metadata = item.metadata
                key = f"{metadata.namespace}/{metadata.name}".lstrip("/")
                versions[metadata.uid] = key, metadata.resource_version
        if not (token := page.token):
            return versions
