"""Who may read `kubesched ui`: the one browser that knows its secret, and no other site in that browser."""

import secrets
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from kubesched.service.page._document import PAGE_PATH, empty_page

ADDRESS = "127.0.0.1"


@dataclass(frozen=True)
class LoopbackAccess:
    """The page sends the secret as a header. A cookie would also go to other users' ports on this machine."""

    secret: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    def opening_address(self, port: int) -> str:
        return f"http://{ADDRESS}:{port}{PAGE_PATH}?secret={self.secret}"

    def middleware(self) -> Middleware:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            _refuse_other_sites(request)
            if (request.method, request.path) == ("GET", "/"):
                raise web.HTTPFound(PAGE_PATH)
            if (request.method, request.path) == ("GET", PAGE_PATH):
                # It holds no data, and its script may have the secret from an earlier visit.
                known = self._is_secret(request.query.get("secret", ""))
                return await handler(request) if known else empty_page(401, own_machine=True)
            if not self._is_secret(request.headers.get("Authorization", "").removeprefix("Bearer ")):
                raise web.HTTPUnauthorized(text="open the address that `kubesched ui` printed\n")
            return await handler(request)

        return guard

    def _is_secret(self, given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, self.secret)


def _refuse_other_sites(request: web.Request) -> None:
    """A site can make its own name resolve to loopback. Then only Host gives it away."""
    host, port = request.headers.get("Host", "").lower(), request.get_extra_info("sockname", (0, 0))[1]
    if host not in {f"{name}:{port}".removesuffix(":80") for name in (ADDRESS, "localhost")}:
        raise web.HTTPForbidden(text=f"this server answers only as {ADDRESS}:{port} or localhost:{port}\n")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="this server answers no other site\n")
