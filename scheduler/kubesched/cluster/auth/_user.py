"""Logging in as a kubeconfig's user, with kubectl's order of precedence."""

import asyncio
import logging
import time
from pathlib import Path

from msgspec.structs import replace

from kubesched.cluster.auth._exec import run_plugin
from kubesched.cluster.auth._login import Login, basic, bearer
from kubesched.cluster.auth._providers import gcp_login, oidc_login
from kubesched.cluster.auth._tls import Pem
from kubesched.cluster.kubeconfig._context import Context
from kubesched.cluster.kubeconfig._files import save_provider_config
from kubesched.cluster.kubeconfig._schema import AuthProvider
from kubesched.config._errors import InputError

logger = logging.getLogger(__name__)


class User:
    def __init__(self, context: Context) -> None:
        self._context, self._entry = context, context.user
        self._issued: Login | None = None  # By a plugin or a provider.
        self._refreshed: dict[str, str] = {}  # OIDC tokens that are newer than the entry's.
        self._complaint = ""

    async def reread(self) -> None:
        """Take up a change to the user's entry in the kubeconfig."""
        try:
            entry = await asyncio.to_thread(self._context.reread_user)
        except InputError as error:
            if str(error) != self._complaint:
                logger.warning("Keeping the kubeconfig as it was: %s", error)
            self._complaint = str(error)
            return
        self._complaint = ""
        if entry != self._entry:
            self._entry, self._issued, self._refreshed = entry, None, {}

    async def login(self, authority: Pem, *, refused: bool) -> Login:
        """Files are read each time. What was issued is kept until it expires or is refused.

        Raises OSError or ValueError.
        """
        static = await asyncio.to_thread(self._static)
        plugin, provider = self._entry.exec, self._entry.auth_provider
        if static.authorization:
            return static
        if self._issued is None or refused or self._issued.expires <= time.time():
            if provider and provider.name in ("oidc", "gcp"):
                self._issued = await self._ask(provider)
            elif static.certificate.data or not (plugin or provider):
                return static
            elif plugin:
                cluster = replace(self._context.cluster, server=self._context.server)
                self._issued = await run_plugin(plugin, cluster, authority)
            else:
                raise ValueError(
                    f"auth-provider {provider and provider.name}: use a credential plugin instead"
                )
        if static.certificate.data:
            return self._issued._replace(certificate=static.certificate, key=static.key)
        return self._issued

    def _static(self) -> Login:
        entry = self._entry
        certificate = Pem.read(entry.client_certificate_data, entry.client_certificate)
        key = Pem.read(entry.client_key_data, entry.client_key) if certificate.data else Pem()
        password = basic(entry.username, entry.password) if entry.username else ""
        return Login(bearer(self._token()) or password, certificate, key)

    def _token(self) -> str:
        entry = self._entry
        try:
            token = Path(entry.token_file).read_text().strip() if entry.token_file else ""
        except OSError:
            if not entry.token:
                raise
            token = ""
        if entry.token_file and not (token or entry.token):
            raise ValueError(f"{entry.token_file} is empty")
        return token or entry.token

    async def _ask(self, provider: AuthProvider) -> Login:
        if provider.name == "gcp":
            return await gcp_login(provider.config)
        login, changes = await oidc_login(provider.config | self._refreshed)
        self._refreshed |= changes
        old, file = provider.config.get("refresh-token", ""), self._context.user_file
        # The issuer has replaced the refresh token. Unless the new one is saved, kubectl is logged out.
        if changes.get("refresh-token", old) != old and file and file.is_file():
            try:
                await asyncio.to_thread(save_provider_config, file, self._context.entry.user, old, changes)
            except (OSError, ValueError, LookupError, TypeError) as error:
                logger.warning("Cannot save the new OIDC refresh token in %s: %s", file, error)
        return login
