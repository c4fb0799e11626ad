"""Copying a live cluster into memory. Only lists are ever asked of it."""

import asyncio
from collections.abc import Iterable

from kubesched.cluster._permissions import rbac_rule
from kubesched.cluster._seam import Cluster, Page
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError
from kubesched.objects import Object

_ATTEMPTS = 3
_WORTH_REPEATING = (410, 429, 500, 503, 504)  # 410: the list took so long that its first page expired.


class LiveCluster:
    """Each kind is listed once, so that two simulations start from the same objects."""

    def __init__(self, cluster: Cluster, host: str) -> None:
        self._cluster, self.host = cluster, host
        self._listed: dict[tuple[str, str], list[Page] | ApiError] = {}

    async def copy(self, kinds: Iterable[type[Object]], into: MemoryCluster) -> None:
        """Raises InputError, which names every permission that is missing."""
        wanted = {(kind.api_version, kind.kind): kind for kind in kinds}
        new = [key for key in wanted if key not in self._listed]
        self._listed.update(
            zip(new, await asyncio.gather(*(self._list(wanted[key]) for key in new)), strict=True)
        )
        denied: dict[str, list[str]] = {}
        for key, kind in wanted.items():
            pages = self._listed[key]
            if isinstance(pages, list):
                for page in pages:
                    into.load(kind, page)
            elif pages.status == 403:
                denied.setdefault(kind.api_version.rpartition("/")[0], []).append(kind.plural)
            elif pages.status != 404:  # A kind that the server lacks has no objects.
                raise InputError(f"cannot list {kind.plural} at {self.host}: {pages}")
        if denied:
            rules = ", ".join(
                rbac_rule(group, sorted(plurals), ["list"]) for group, plurals in sorted(denied.items())
            )
            raise InputError(f"missing permission at {self.host}. Add to a ClusterRole of yours: {rules}")

    async def _list(self, kind: type[Object], attempts: int = _ATTEMPTS) -> list[Page] | ApiError:
        try:
            pages = [await self._cluster.list(kind)]
            while pages[-1].token:
                pages.append(await self._cluster.list(kind, pages[-1].token))
        except ApiError as error:
            if attempts == 1 or error.status not in _WORTH_REPEATING:
                return error
            await asyncio.sleep(min(error.retry_after or 1, 10))
            return await self._list(kind, attempts - 1)
        return pages
