"""Keeping a credential current while tokens and certificates rotate."""

import asyncio
import logging
import math
import ssl
import time
from typing import NamedTuple, Protocol

from kubesched.cluster.auth._tls import Pem, TlsSettings

logger = logging.getLogger(__name__)
_RELOAD_SECONDS = 60
_RETRY_SECONDS = 1  # So that a bad token does not start a plugin for every request.
_PATIENCE_SECONDS = 60  # For a reload. The first load has no limit, since a person may be logging in.


class Secrets(NamedTuple):
    authorization: str
    tls: TlsSettings
    expires: float = math.inf
    """In seconds since the epoch."""


class SecretsSource(Protocol):
    async def load(self, *, refused: bool) -> Secrets:
        """`refused` says that the server did not accept the last ones. Raises OSError or ValueError."""


class Credential(NamedTuple):
    """What one request is sent with."""

    authorization: str
    tls: ssl.SSLContext
    """The same object until a certificate changes."""
    anonymous_tls: ssl.SSLContext
    """The same trust without the client certificate, for other hosts."""


class RotatingCredential:
    """A credential that is reloaded every minute, when it expires, and when it is refused.

    One task loads for all requests, so that a request which is cancelled does not interrupt a login.
    """

    def __init__(self, source: SecretsSource) -> None:
        self._source = source
        self._now = asyncio.get_running_loop().time
        self._credential: Credential
        self._tls: TlsSettings | None = None
        self._expires = self._reload_at = math.inf
        self._last_urgent = -math.inf
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Raises OSError or ValueError."""
        await self._load(refused=False)
        self._reload_at = self._now() + _RELOAD_SECONDS

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def current(self) -> Credential:
        if self._expires <= time.time():
            await self._replace(self._credential, refused=False)
        elif self._reload_at <= self._now() and not self._task:  # No request waits for this one.
            self._task = asyncio.create_task(self._reload(refused=False, urgent=False))
        return self._credential

    async def refused(self, credential: Credential) -> None:
        """Report that the server answered 401 to this credential."""
        await self._replace(credential, refused=True)

    async def _replace(self, old: Credential, *, refused: bool) -> None:
        if self._task:
            await asyncio.wait([self._task])
        if not self._task and self._credential == old and self._now() - self._last_urgent >= _RETRY_SECONDS:
            self._task = asyncio.create_task(self._reload(refused=refused, urgent=True))
        if self._task:
            await asyncio.wait([self._task])

    async def _reload(self, *, refused: bool, urgent: bool) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._load(refused=refused)
        except (OSError, ValueError) as error:  # The files may be half-way through a rotation.
            why = str(error) or f"no answer in {_PATIENCE_SECONDS} s"
            logger.warning("Cannot reload the credentials, so keeping the old ones: %s", why)
        finally:
            self._task, self._reload_at = None, self._now() + _RELOAD_SECONDS
            if urgent:
                self._last_urgent = self._now()

    async def _load(self, *, refused: bool) -> None:
        authorization, tls, expires = await self._source.load(refused=refused)
        if not authorization.isprintable():  # A line break would end the header.
            raise ValueError("the bearer token has a control character in it")
        if tls == self._tls:
            self._credential = self._credential._replace(authorization=authorization)
        else:
            self._credential = Credential(authorization, *await asyncio.to_thread(_contexts, tls))
        self._tls, self._expires = tls, expires


def _contexts(tls: TlsSettings) -> tuple[ssl.SSLContext, ssl.SSLContext]:
    try:
        anonymous = tls._replace(certificate=Pem(), key=Pem()).context()
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot load the certificate authority: {error}") from None
    try:
        return tls.context() if tls.certificate.data else anonymous, anonymous
    except OSError as error:
        raise ValueError(f"cannot load the client certificate and its key: {error}") from None
