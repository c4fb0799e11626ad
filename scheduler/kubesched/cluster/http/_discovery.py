"""Asking the API server for its version, and whether it has a kind."""

from collections.abc import Awaitable, Callable

import msgspec

from kubesched.config._gates import Version
from kubesched.config._versions import parse_release
from kubesched.framework._handle import ApiError
from kubesched.objects import Struct


class Release(Struct, frozen=True):
    """What `/version` says."""

    git_version: str
    major: str = ""
    minor: str = ""
    emulation_major: str = ""
    emulation_minor: str = ""

    @property
    def acts_as(self) -> Version | None:
        """An API server can emulate an older version too. Providers put a `+` after the minor version."""
        own = parse_release(f"{self.major}.{self.minor}")
        emulated = parse_release(f"{self.emulation_major}.{self.emulation_minor}")
        return emulated if emulated and emulated != own else parse_release(self.git_version) or own


class _ApiResource(Struct, frozen=True):
    name: str


class _ApiResourceList(Struct, frozen=True):
    resources: list[_ApiResource] | None


class _GroupVersion(Struct, frozen=True):
    group_version: str


class _ApiGroup(Struct, frozen=True):
    versions: list[_GroupVersion]


class _ApiGroupList(Struct, frozen=True):
    groups: list[_ApiGroup]


async def is_served(get: Callable[[str], Awaitable[bytes]], plural: str, api: str) -> bool:
    """False only if a discovery document leaves it out. Raises ApiError if discovery fails.

    A 404 proves nothing, since an ingress without a backend gives one for every path.
    """
    try:
        try:
            found = msgspec.json.decode(
                await get(f"/apis/{api}" if "/" in api else f"/api/{api}"), type=_ApiResourceList
            )
        except ApiError as error:
            if error.status != 404 or api == "v1":
                raise
            groups = msgspec.json.decode(await get("/apis"), type=_ApiGroupList).groups
            return any(version.group_version == api for group in groups for version in group.versions)
    except msgspec.DecodeError as error:
        raise ApiError(0, f"garbled discovery document: {error}") from None
    return any(resource.name == plural for resource in found.resources or ())
