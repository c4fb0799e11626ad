"""Authenticated requests to the API server, whose every failure is an ApiError."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

import aiohttp
import msgspec

from kubesched.cluster.auth._rotation import Credential
from kubesched.cluster.http._connections import Call, Reply
from kubesched.cluster.http._credentials import Credentials
from kubesched.cluster.http._transport import Transport, whole
from kubesched.framework._handle import ApiError
from kubesched.objects import Struct

NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)
_NEAR_SECONDS = 0.003  # Compressing doubles the server's work on a list, and only pays on a slow link.


class FailureStatus(Struct, frozen=True):
    code: int = 500
    message: str = ""


class RestClient:
    def __init__(
        self, credentials: Credentials, on_reply: Callable[[str, str, int], None] | None = None
    ) -> None:
        self._credentials, self._on_reply = credentials, on_reply
        self._transport = Transport(credentials)
        self.host = self._transport.host
        self.round_trip = 0.0
        """The fastest request so far. Unlike an average, it shows the server's distance and not its load."""

    async def close(self) -> None:
        await self._credentials.rotating.close()
        await self._transport.close()

    async def fetch(self, call: Call) -> bytes:
        began = time.monotonic()
        reply = await self._authorized(call.method, partial(self._transport.exchange, call))
        seconds = time.monotonic() - began
        if not 0 < self.round_trip < seconds:
            self.round_trip = seconds
        return reply.body

    async def open(self, target: str, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        response: aiohttp.ClientResponse
        near = 0 < self.round_trip < _NEAR_SECONDS

        async def attempt(credential: Credential) -> Reply:
            nonlocal response
            response = await self._transport.open(target, credential, timeout, plain=near)
            if response.status < 300:
                return Reply(response.status, b"")
            async with response:
                return await whole(response)

        await self._authorized("GET", attempt)
        return response

    async def _authorized(self, method: str, attempt: Callable[[Credential], Awaitable[Reply]]) -> Reply:
        """A successful reply. After a 401 it tries once more, if there is a newer credential."""
        refused: tuple[Credential, ApiError] | None = None
        while True:
            credential, status = await self._credentials.current(), 0
            if refused and refused[0] == credential:
                raise refused[1]
            try:
                reply = await attempt(credential)
                status = reply.status
            except NETWORK_ERRORS as error:
                raise unanswered(error) from None
            finally:
                if self._on_reply:
                    self._on_reply(self._transport.authority, method, status)
            if status < 300:
                return reply
            if status != 401 or refused:
                raise _refusal(reply)
            refused = credential, _refusal(reply)
            await self._credentials.refused(credential)


def _refusal(reply: Reply) -> ApiError:
    try:
        message = msgspec.json.decode(reply.body, type=FailureStatus).message
    except msgspec.DecodeError:
        message = " ".join(reply.body[:200].decode(errors="replace").split())
    wait = float(reply.retry_after) if reply.retry_after.isdecimal() else None
    return ApiError(reply.status, message or f"HTTP {reply.status}", retry_after=wait)


def unanswered(error: Exception) -> ApiError:
    return ApiError(
        0, "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
    )
