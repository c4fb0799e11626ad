"""Everything that the scheduler asks of a cluster."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from kubesched.framework._handle import PatchType
from kubesched.objects import Manifest, Object

MAX_WRITE_SECONDS = 34.0
"""The API server's own limit on a write, admission webhooks included."""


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
    verb: Literal["get", "list", "create", "update", "patch", "delete"]
    kind: type[Object]
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    body: Manifest | None = None
    patch_type: PatchType = "merge"
    timeout: float | None = None
    """The server-side timeout, in seconds. The default is enough if no admission webhook is called."""
    query: Mapping[str, str] | None = None
    """Of a list: `limit`, `continue`, `fieldSelector`, and `labelSelector`, which the caller checks again."""

    @property
    def only_reads(self) -> bool:
        return self.verb in ("get", "list")


class Cluster(Protocol):
    """Objects are passed as JSON. Every failure is an ApiError.

    A 404 always comes from the API server, never from a proxy: the object or the kind does not exist.
    A kind with `fallback_versions` is used in the first that is served, and its objects name their version.
    """

    async def list(self, kind: type[Object], token: str = "") -> Page:
        """A page of the current objects that match the kind's `field_selector`, never stale ones.

        Finished pods may be left out of the kind `Pod`.

        410 says that the token has expired, and to start again.
        """

    def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        """The changes after a version, in batches. It may end at any time; 410 says to list again."""

    def missed(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        """Like `watch`, but it ends once it has given all that had changed at this call, and no sooner.

        410 says that the server cannot do that, and to list again.
        """

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        """Make one attempt. `guard` is called just before the request leaves, and may raise."""
