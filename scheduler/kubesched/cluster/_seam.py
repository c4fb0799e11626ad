"""Everything that the scheduler asks of a cluster."""

from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from kubesched.framework._handle import PatchType
from kubesched.objects import Manifest, Object


class Page(NamedTuple):
    items: Sequence[bytes]
    version: str
    token: str
    """Asks for the next page; empty on the last."""


class WatchEvent(NamedTuple):
    type: str
    """ADDED, MODIFIED, DELETED or BOOKMARK."""
    data: bytes


class Request(NamedTuple):
    verb: Literal["get", "create", "update", "patch", "delete"]
    kind: type[Object]
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    body: Manifest | None = None
    patch_type: PatchType = "merge"


class Cluster(Protocol):
    """Objects cross the seam as JSON. Every failure is an ApiError."""

    async def list(self, kind: type[Object], token: str = "") -> Page:
        """A page of the current objects, never stale ones. Finished pods may be left out."""

    def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        """The changes after a version, in batches. It may end at any time; 410 says to list again."""

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        """Make one attempt. `guard` is called just before the request leaves, and may raise."""
