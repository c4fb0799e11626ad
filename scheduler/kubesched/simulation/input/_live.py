"""Copying a live cluster into memory. Only lists are ever asked of it."""

import asyncio
from collections.abc import Collection, Container, Iterable, Sequence

from kubesched.cluster._permissions import is_denial, rbac_rule
from kubesched.cluster._seam import Cluster, Page
from kubesched.cluster.informer._pager import pages
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError
from kubesched.objects import Object


class LiveCluster:
    """Each kind is listed once, so that two simulations start from the same objects."""

    def __init__(self, cluster: Cluster, host: str) -> None:
        self._cluster, self.host = cluster, host
        self._listed: dict[tuple[str, ...], list[Page] | ApiError] = {}

    async def copy(
        self, kinds: Iterable[type[Object]], into: MemoryCluster, optional: Container[type[Object]] = ()
    ) -> None:
        """Raises InputError, which names every permission that is missing, except for `optional` kinds."""
        for kind, listed in await self._read(list(kinds), optional):
            if isinstance(listed, list):
                for page in listed:
                    into.load(kind, page)
            elif is_denial(listed):
                into.forbidden[kind] = listed

    async def read_once(self, needed: Sequence[type[Object]], optional: Collection[type[Object]]) -> None:
        """List these now. They can then be copied without the connection, in any event loop."""
        await self._read([*needed, *optional], optional)

    async def _read(
        self, kinds: Sequence[type[Object]], optional: Container[type[Object]]
    ) -> list[tuple[type[Object], list[Page] | ApiError]]:
        wanted = {_key(kind): kind for kind in kinds}
        new = [key for key in wanted if key not in self._listed]
        self._listed.update(
            zip(new, await asyncio.gather(*(self._list(wanted[key]) for key in new)), strict=True)
        )
        denied: dict[str, set[str]] = {}
        found = [(kind, self._listed[_key(kind)]) for kind in kinds]
        for kind, listed in found:
            if isinstance(listed, list) or (kind in optional and is_denial(listed)):
                continue
            if listed.status == 403:
                denied.setdefault(kind.api_version.rpartition("/")[0], set()).add(kind.plural)
            elif listed.status != 404:  # A kind that the server lacks has no objects.
                raise InputError(f"cannot list {kind.plural} at {self.host}: {listed}")
        if denied:
            rules = ", ".join(
                rbac_rule(group, sorted(plurals), ["list"]) for group, plurals in sorted(denied.items())
            )
            raise InputError(f"missing permission at {self.host}. Add to a ClusterRole of yours: {rules}")
        return found

    async def _list(self, kind: type[Object]) -> list[Page] | ApiError:
        listed: list[Page] = []
        try:
            async for page, first in pages(self._cluster, kind):
                if first:
                    listed.clear()
                listed.append(page)
        except ApiError as error:
            return error
        return listed


def _key(kind: type[Object]) -> tuple[str, ...]:
    """Equal for classes that describe the same objects."""
    return kind.kind, kind.field_selector, kind.api_version, *kind.fallback_versions
