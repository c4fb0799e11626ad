"""A kubeconfig's `auth-provider`: `oidc`, and `gcp`, which kubectl has dropped."""

import asyncio
import base64
import importlib
import math
import time
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import quote_plus

import aiohttp
import msgspec

from kubesched.cluster.auth._login import Login, basic, bearer
from kubesched.cluster.auth._tls import Pem, TlsSettings

_EARLY_SECONDS = 10  # So that a token does not expire on its way.


class _JwtClaims(msgspec.Struct):
    exp: float = math.inf


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _Tokens(msgspec.Struct):
    id_token: str
    refresh_token: str | None = None


async def oidc_login(config: Mapping[str, str]) -> tuple[Login, dict[str, str]]:
    """Also gives the settings that changed, if the token had to be refreshed. Raises ValueError."""
    try:
        if (token := config.get("id-token")) and time.time() < (expires := _expiry(token)):
            return Login(bearer(token), expires=expires), {}
        tokens = await _refresh(config)
        changes = {
            "id-token": tokens.id_token,
            "refresh-token": tokens.refresh_token or config["refresh-token"],
        }
        return Login(bearer(tokens.id_token), expires=_expiry(tokens.id_token)), changes
    except KeyError as error:
        why = f"there is no valid id-token, and no {error.args[0]} to get one with"
    except (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
        why = str(error) or type(error).__name__
    raise ValueError(f"auth-provider oidc: {why}")


def _expiry(token: str) -> float:
    if len(parts := token.split(".")) != 3:
        raise ValueError("the id-token is not a JWT")
    return (
        msgspec.json.decode(base64.urlsafe_b64decode(parts[1] + "=="), type=_JwtClaims).exp - _EARLY_SECONDS
    )


async def _refresh(config: Mapping[str, str]) -> _Tokens:
    """kubernetes-asyncio's version does not check the issuer's certificate."""
    grant = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    issuer, client, secret = config["idp-issuer-url"], config["client-id"], config.get("client-secret", "")
    authority = Pem.read(
        config.get("idp-certificate-authority-data", ""), config.get("idp-certificate-authority")
    )
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=await asyncio.to_thread(TlsSettings(authority).context)),
        timeout=aiohttp.ClientTimeout(total=30),
        trust_env=True,
    ) as session:
        discovery = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        async with session.get(discovery, raise_for_status=True) as response:
            url = msgspec.json.decode(await response.read(), type=_Discovery).token_endpoint
        # Some issuers want the client named in a header, and others in the form.
        for headers, form in (
            ({"Authorization": basic(quote_plus(client), quote_plus(secret))}, {}),
            ({}, {"client_id": client} | ({"client_secret": secret} if secret else {})),
        ):
            async with session.post(
                url, data=grant | form, headers=headers, allow_redirects=False
            ) as response:
                if response.status == 200:
                    return msgspec.json.decode(await response.read(), type=_Tokens)
    raise ValueError(f"{issuer} refused the refresh-token: HTTP {response.status}")


async def gcp_login(config: Mapping[str, str]) -> Login:
    """Raises ValueError."""
    if (token := config.get("access-token")) and time.time() < (expires := _gcp_expiry(config.get("expiry"))):
        return Login(bearer(token), expires=expires)
    # kubernetes-asyncio takes a second to import.
    google = await asyncio.to_thread(importlib.import_module, "kubernetes_asyncio.config.google_auth")
    try:
        fresh = await google.google_auth_credentials(config)
        return Login(bearer(fresh.token), expires=_gcp_expiry(fresh.expiry))
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise ValueError(f"auth-provider gcp: {error}") from None


def _gcp_expiry(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() - _EARLY_SECONDS if timestamp else math.inf
