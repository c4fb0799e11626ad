"""Noticing refused credentials and what RBAC denies, and saying once what to do about it."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Container, Sequence
from contextlib import aclosing

from kubesched.cluster._seam import Cluster, Page, Request, WatchEvent
from kubesched.framework._handle import ApiError
from kubesched.objects import Object

logger = logging.getLogger(__name__)
_REMEMBERED_SECONDS = 300.0  # A write that is no longer attempted must not fail readiness for ever.
_UNAUTHORIZED_SECONDS = 10.0  # A rotation can cause 401s for a moment.

# From 1.36, allocating or reserving a claim needs a second permission. Its lack is a validation error.
_NEEDS_BINDING = 'requires resource="resourceclaims/binding"'


def is_denial(error: ApiError) -> bool:
    """Whether RBAC denied it. Admission and a terminating namespace give 403 too, with other messages."""
    return error.status == 403 and " cannot " in str(error) and ' resource "' in str(error)


class Permissions:
    """Wraps a `Cluster`, and tracks which requests are denied."""

    def __init__(self, cluster: Cluster) -> None:
        self.optional: set[type[Object]] = set()
        """Kinds that the scheduler can work without reading."""
        self._cluster = cluster
        self._now = asyncio.get_running_loop().time
        self._denied: dict[tuple[str, type[Object], str], float] = {}
        self._first_401: float | None = None  # Since the credentials were last accepted.
        self._unauthorized = False

    def missing(self, verbs: Container[str] | None = None) -> list[str]:
        """The RBAC rules that recently denied requests would have needed."""
        recent = self._now() - _REMEMBERED_SECONDS
        denied = (action for action, when in self._denied.items() if when > recent)
        wanted = (action for action in denied if verbs is None or action[0] in verbs)
        return [_rule(*action) for action in wanted if not self._is_optional(action)]

    def problems(self) -> list[str]:
        """Why the API server refuses this scheduler at present."""
        refused = ["the API server refuses the credentials (401)"] if self._unauthorized else []
        return refused + [f"missing permission: {rule}" for rule in self.missing()]

    async def list(self, kind: type[Object], token: str = "") -> Page:
        try:
            page = await self._cluster.list(kind, token)
        except ApiError as error:
            self._failed(("list", kind, ""), error)
            raise
        self._succeeded(("list", kind, ""))
        return page

    async def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        opened = False
        try:
            async with aclosing(self._cluster.watch(kind, version)) as batches:
                async for batch in batches:
                    if not opened:  # An open watch goes on after its credentials have expired.
                        self._succeeded(("watch", kind, ""))
                    opened = True
                    yield batch
        except ApiError as error:
            self._failed(("watch", kind, ""), error)
            raise

    def missed(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        return self._cluster.missed(kind, version)  # After a failure the caller lists, which is tracked.

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        action = request.verb, request.kind, request.subresource
        try:
            reply = await self._cluster.send(request, guard)
        except ApiError as error:
            self._failed(action, error)
            raise
        self._succeeded(action)
        return reply

    def _is_optional(self, action: tuple[str, type[Object], str]) -> bool:
        return action[0] in ("list", "watch") and action[1] in self.optional

    def _succeeded(self, action: tuple[str, type[Object], str]) -> None:
        verb, kind, subresource = action
        self._denied.pop(action, None)
        if subresource == "status":
            self._denied.pop((verb, kind, "binding"), None)
        self._authenticated()

    def _authenticated(self) -> None:
        if self._unauthorized:
            logger.info("The API server accepts the credentials again")
        self._first_401, self._unauthorized = None, False

    def _unauthenticated(self) -> None:
        if self._first_401 is None:
            self._first_401 = self._now()
        elif not self._unauthorized and self._now() - self._first_401 >= _UNAUTHORIZED_SECONDS:
            logger.error("The API server keeps answering 401. Renew the scheduler's token or certificate")
            self._unauthorized = True

    def _failed(self, action: tuple[str, type[Object], str], error: ApiError) -> None:
        if error.status == 401:
            self._unauthenticated()
        elif error.status in (403, 409):
            self._authenticated()
        if needs_binding := error.status == 422 and _NEEDS_BINDING in str(error):
            self._denied.pop(action, None)  # It got past authorization for the status itself.
            action = action[0], action[1], "binding"
        if needs_binding or is_denial(error):
            if action not in self._denied and self._is_optional(action):
                logger.warning("Going on without an optional kind: %s", why_forbidden(action[1]))
            elif action not in self._denied:
                logger.error(
                    "Missing permission. Add this rule to the scheduler's role: %s (%s)",
                    _rule(*action),
                    error,
                )
            self._denied[action] = self._now()
        elif error.status in (404, 409):  # It got past authorization.
            self._denied.pop(action, None)


def why_forbidden(kind: type[Object]) -> str:
    return f"reading {kind.plural} is forbidden; add this rule to the role: {_rule('list', kind, '')}"


def _rule(verb: str, kind: type[Object], subresource: str) -> str:
    resource = f"{kind.plural}/{subresource}".rstrip("/")
    verbs = ["list", "watch"] if verb in ("list", "watch") else [verb]
    return rbac_rule(kind.api_version.rpartition("/")[0], [resource], verbs)


def rbac_rule(group: str, resources: Sequence[str], verbs: Sequence[str]) -> str:
    """As YAML on one line, to paste into a role."""
    return f'{{apiGroups: ["{group}"], resources: [{", ".join(resources)}], verbs: [{", ".join(verbs)}]}}'
