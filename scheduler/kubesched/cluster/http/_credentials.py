"""The API server's address and the credentials for it, from a kubeconfig or an embedding program's client."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from yarl import URL

from kubesched.cluster.auth._login import basic
from kubesched.cluster.auth._rotation import Credential, RotatingCredential, Secrets, SecretsSource
from kubesched.cluster.auth._tls import Pem, TlsSettings
from kubesched.cluster.auth._user import User
from kubesched.cluster.http._proxies import Proxies
from kubesched.cluster.kubeconfig._context import Context, choose_context, impersonation
from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError

if TYPE_CHECKING:
    from kubernetes_asyncio.client import Configuration

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Credentials:
    """The secrets rotate. All else is fixed at the start."""

    url: URL
    proxies: Proxies
    rotating: RotatingCredential
    headers: Sequence[tuple[str, str]] = ()
    proxy_headers: Mapping[str, str] | None = None
    ask_authorization: Callable[[], Awaitable[str | None]] | None = None
    """An embedding program may change its token at any time, so it is asked before every request."""

    async def current(self) -> Credential:
        credential = await self.rotating.current()
        if self.ask_authorization and (value := await self.ask_authorization()):
            if not (value := value.strip()).isprintable():  # A line break would end the header.
                raise ApiError(0, "the bearer token has a control character in it")
            return credential._replace(authorization=value)
        return credential

    async def refused(self, credential: Credential) -> None:
        """Report that the server answered 401 to this credential."""
        if self.ask_authorization:
            credential = credential._replace(authorization=(await self.rotating.current()).authorization)
        await self.rotating.refused(credential)


async def load_credentials(kubeconfig: str | Context = "", *, master: str = "") -> Credentials:
    """From a path, or a context that is already chosen. Raises InputError."""
    if isinstance(kubeconfig, str):
        kubeconfig = await asyncio.to_thread(choose_context, kubeconfig, master=master)
    cluster, url = kubeconfig.cluster, _url(kubeconfig.server)
    try:
        headers = impersonation(kubeconfig.user)
        if cluster.disable_compression:
            headers.append(("Accept-Encoding", "identity"))
        proxies = Proxies(cluster.proxy_url)
        proxies.choose(url)  # Refuses a malformed one now.
        rotating = await _started(_KubeconfigSource(kubeconfig, url))
    except (OSError, ValueError) as error:
        raise InputError(f"{kubeconfig.source}: not a usable kubeconfig: {error}") from None
    return Credentials(url.with_user(None), proxies, rotating, headers)


async def client_credentials(configuration: "Configuration") -> Credentials:
    """The credentials of a kubernetes-asyncio client. Raises InputError."""
    url = _url(configuration.host or "")
    try:
        proxies = Proxies(str(configuration.proxy or ""))
        proxies.choose(url)
        rotating = await _started(_ClientSource(configuration, url))
    except (OSError, ValueError) as error:
        raise InputError(f"api_client: {error}") from None
    return Credentials(
        url.with_user(None),
        proxies,
        rotating,
        proxy_headers=configuration.proxy_headers,
        ask_authorization=lambda: configuration.get_api_key_with_prefix("BearerToken"),
    )


async def _started(source: SecretsSource) -> RotatingCredential:
    await (rotating := RotatingCredential(source)).start()
    return rotating


class _KubeconfigSource:
    def __init__(self, context: Context, url: URL) -> None:
        self._cluster, self._url, self._user = context.cluster, url, User(context)
        self._first = True
        user = context.user
        if url.scheme == "http" and (
            user.token or user.token_file or user.username or user.exec or user.auth_provider
        ):
            logger.warning("As with kubectl, no credentials are sent to %s: it is not HTTPS", url.origin())

    async def load(self, *, refused: bool) -> Secrets:
        cluster, url = self._cluster, self._url
        if url.scheme == "http":
            return Secrets(_url_authorization(url), TlsSettings())
        if not self._first:
            await self._user.reread()
        self._first = False
        authority = await asyncio.to_thread(
            Pem.read, cluster.certificate_authority_data, cluster.certificate_authority
        )
        login = await self._user.login(authority, refused=refused)
        verify, name = not cluster.insecure_skip_tls_verify, _server_name(url, cluster.tls_server_name)
        tls = TlsSettings(authority, login.certificate, login.key, verify, name)
        return Secrets(_url_authorization(url) or login.authorization, tls, login.expires)


class _ClientSource:
    def __init__(self, configuration: "Configuration", url: URL) -> None:
        self._configuration, self._url = configuration, url
        self._authority, self._verify = configuration.ssl_ca_cert, configuration.verify_ssl
        self._name = _server_name(url, configuration.tls_server_name)

    async def load(self, *, refused: bool) -> Secrets:
        return Secrets(_url_authorization(self._url), await asyncio.to_thread(self._tls))

    def _tls(self) -> TlsSettings:
        client = self._configuration
        if client.host and _url(client.host) != self._url:
            raise ValueError("api_client now names another server")
        certificate = Pem.read("", client.cert_file)
        key = Pem.read("", client.key_file) if certificate.data else Pem()
        return TlsSettings(Pem.read("", self._authority), certificate, key, self._verify, self._name)


def _url(server: str) -> URL:
    """As for kubectl, an address without a scheme is plain HTTP."""
    try:
        url = URL(server if "://" in server else f"http://{server}")
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise ValueError("it must be like https://host:port")
    except ValueError as error:
        shown = server.rpartition("@")[2]
        raise InputError(f"the API server's address {shown!r} is not a URL: {error}") from None
    return url.with_path(url.raw_path.rstrip("/"), encoded=True)


def _url_authorization(url: URL) -> str:
    return basic(url.user, url.password or "") if url.user else ""


def _server_name(url: URL, name: str | None) -> tuple[str, str] | None:
    return (url.raw_host or "", name) if name else None
