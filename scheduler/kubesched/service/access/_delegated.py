"""Who may call which path. As in kube-scheduler, the cluster's own authentication and RBAC decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from kubesched.config._constants import OPEN_PATHS
from kubesched.service.access._reviews import NoVerdictError, Reviewer, SubjectAccessReview, TokenReview
from kubesched.service.page._document import PAGE_PATH, empty_page


@dataclass(frozen=True)
class Access:
    tokens: Reviewer[TokenReview]
    permissions: Reviewer[SubjectAccessReview]
    open_paths: Sequence[str] = OPEN_PATHS
    """A path that ends in `*` is a prefix."""

    def middleware(self) -> Middleware:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                refusal = None if self._is_open(request.path) else await self._refusal(request)
            except NoVerdictError as error:
                refusal = _status(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
            if refusal is None:
                return await handler(request)
            # A browser cannot send a token by itself. It gets a form that asks for one, and no data.
            return (
                empty_page(refusal.status)
                if (request.method, request.path) == ("GET", PAGE_PATH)
                else refusal
            )

        return guard

    def _is_open(self, path: str) -> bool:
        path = path.removeprefix("/")
        patterns = (each.removeprefix("/") for each in self.open_paths)
        return any(path.startswith(each[:-1]) if each.endswith("*") else path == each for each in patterns)

    async def _refusal(self, request: web.Request) -> web.Response | None:
        verb = request.method.lower()
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return _forbidden("system:anonymous", verb, request.path)
        identity = await self.tokens.review({"token": token}) if token.isascii() else None
        if identity is None or not identity.passed:
            return _status(HTTPStatus.UNAUTHORIZED, "Unauthorized")
        user = identity.status.user
        # A path can hold bytes that are not UTF-8, and JSON cannot.
        attributes = {"path": request.path.encode(errors="replace").decode(), "verb": verb}
        subject = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        access = await self.permissions.review({**subject, "nonResourceAttributes": attributes})
        return None if access.passed else _forbidden(user.username, verb, request.path)


def _forbidden(user: str, verb: str, path: str) -> web.Response:
    return _status(HTTPStatus.FORBIDDEN, f'forbidden: User "{user}" cannot {verb} path "{path}"')


def _status(code: HTTPStatus, message: str) -> web.Response:
    body = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": message}
    return web.json_response({**body, "reason": code.phrase.replace(" ", ""), "code": code}, status=code)
