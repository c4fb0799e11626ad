"""A cluster that cannot be changed."""

from collections.abc import AsyncGenerator, Callable, Collection, Sequence

from kubesched.cluster._seam import Cluster, Page, Request, WatchEvent
from kubesched.framework._handle import ApiError
from kubesched.objects import Object


class ReadOnly:
    """Wraps a `Cluster`, and lets no write through, whatever the credentials allow."""

    def __init__(self, cluster: Cluster, questions: Collection[type[Object]] = ()) -> None:
        """`questions` are kinds that are "created" to get an answer, and that the API server never stores."""
        self._cluster, self._questions = cluster, questions

    async def list(self, kind: type[Object], token: str = "") -> Page:
        return await self._cluster.list(kind, token)

    def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        return self._cluster.watch(kind, version)

    def missed(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        return self._cluster.missed(kind, version)

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        if request.only_reads or (request.verb == "create" and request.kind in self._questions):
            return await self._cluster.send(request, guard)
        raise ApiError(403, f"this run only reads, and does not {request.verb} {request.kind.plural}")
