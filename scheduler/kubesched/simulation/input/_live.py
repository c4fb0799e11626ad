"""Copying a live cluster into memory. Only lists are ever asked of it."""

import asyncio
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from contextlib import aclosing
from typing import TypeVar

from kubesched.cluster._permissions import is_denial, rbac_rule
from kubesched.cluster._seam import Cluster, Page
from kubesched.cluster.informer._pager import pages
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError
from kubesched.objects import Object

Kind = TypeVar("Kind", bound=Object)


class MissingPermissionError(InputError):
    """Its message has the rules to add."""


class LiveCluster:
    """Each kind is listed once, so that two simulations start from the same objects."""

    def __init__(
        self, cluster: Cluster, host: str, in_namespace: Callable[[str], Cluster] | None = None
    ) -> None:
        self._cluster, self.host, self._in_namespace = cluster, host, in_namespace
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

    async def objects(self, kind: type[Kind]) -> list[Kind] | None:
        """None if listing them is forbidden."""
        ((_, listed),) = await self._read([kind], [kind])
        if isinstance(listed, list):
            return [kind.from_json(data) for page in listed for data in page.items]
        return None if is_denial(listed) else []

    def seen_from(self, namespace: str) -> "PartialView | None":
        return PartialView(self, self._in_namespace(namespace), namespace) if self._in_namespace else None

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
            raise MissingPermissionError(
                f"missing permission at {self.host}. Add to a ClusterRole of yours: {rules}"
            )
        return found

    async def _list(self, kind: type[Object]) -> list[Page] | ApiError:
        listed: list[Page] = []
        try:
            async with aclosing(pages(self._cluster, kind)) as listing:
                async for page, first in listing:
                    if first:
                        listed.clear()
                    listed.append(page)
        except ApiError as error:
            return error
        return listed


class PartialView(LiveCluster):
    """What is forbidden in the whole cluster is listed in one namespace, or else taken to have no objects."""

    def __init__(self, whole: LiveCluster, scoped: Cluster, namespace: str) -> None:
        super().__init__(scoped, whole.host)
        self._whole, self._namespace = whole, namespace
        self._hidden: dict[str, None] = {}

    @property
    def hidden(self) -> list[str]:
        """Each as a kind's plural, or as `pods outside NAMESPACE`. Nodes and pods come first."""
        return sorted(self._hidden, key=lambda each: (each.split()[0] not in ("nodes", "pods"), each))

    async def _list(self, kind: type[Object]) -> list[Page] | ApiError:
        listed = self._whole._listed.get(_key(kind)) or await self._whole._list(kind)
        if _is_forbidden(listed) and kind.namespaced and not _is_forbidden(own := await super()._list(kind)):
            self._hidden[f"{kind.plural} outside {self._namespace}"] = None
            return own
        if _is_forbidden(listed):
            self._hidden[kind.plural] = None
            return []
        return listed


def _is_forbidden(listed: list[Page] | ApiError) -> bool:
    return isinstance(listed, ApiError) and listed.status == 403


def _key(kind: type[Object]) -> tuple[str, ...]:
    """Equal for classes that describe the same objects."""
    return kind.kind, kind.field_selector, kind.api_version, *kind.fallback_versions
