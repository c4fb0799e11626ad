"""Asking the API server whether it has a kind."""

from collections.abc import Awaitable, Callable

import msgspec

from kubesched.framework._handle import ApiError
from kubesched.objects import Object, Struct


class _Resource(Struct, frozen=True):
    name: str


class _Resources(Struct, frozen=True):
    resources: list[_Resource] | None


class _Version(Struct, frozen=True):
    group_version: str


class _Group(Struct, frozen=True):
    versions: list[_Version]


class _Groups(Struct, frozen=True):
    groups: list[_Group]


async def is_served(get: Callable[[str], Awaitable[bytes]], kind: type[Object]) -> bool:
    """False only on a discovery document that leaves the kind out. Raises ApiError if there is no telling.

    A 404 proves nothing, since an ingress without a backend gives one for every path.
    """
    api = kind.api_version
    try:
        try:
            found = msgspec.json.decode(
                await get(f"/apis/{api}" if "/" in api else f"/api/{api}"), type=_Resources
            )
        except ApiError as error:
            if error.status != 404 or api == "v1":
                raise
            groups = msgspec.json.decode(await get("/apis"), type=_Groups).groups
            return any(version.group_version == api for group in groups for version in group.versions)
    except msgspec.DecodeError as error:
        raise ApiError(0, f"garbled discovery document: {error}") from None
    return any(resource.name == kind.plural for resource in found.resources or ())
