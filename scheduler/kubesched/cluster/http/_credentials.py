"""Finding the API server and credentials for it, through kubernetes-asyncio."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from kubernetes_asyncio import config as kubeconfig
from kubernetes_asyncio.client import Configuration

from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError

logger = logging.getLogger(__name__)
_RELOAD_SECONDS = 60
_RETRY_SECONDS = 1  # After a 401, so that a bad token does not start a process for every request.


class Credentials:
    """The library loads exec, OIDC and file tokens once, and they expire. This loads them again."""

    def __init__(
        self, configuration: Configuration, reload: Callable[[Configuration], Awaitable[None]] | None = None
    ) -> None:
        self.configuration = configuration
        self._reload = reload
        self._lock = asyncio.Lock()
        self._loaded = asyncio.get_running_loop().time()

    async def authorization(self) -> str | None:
        """The value of the Authorization header."""
        await self._refresh(_RELOAD_SECONDS)
        value: str | None = await self.configuration.get_api_key_with_prefix("BearerToken")
        if value and not (value := value.strip()).isprintable():  # A line break would end the header.
            raise ApiError(0, "the bearer token has a control character in it")
        return value or None

    async def refused(self) -> None:
        """The server answered 401."""
        await self._refresh(_RETRY_SECONDS)

    async def _refresh(self, max_age: float) -> None:
        now = asyncio.get_running_loop().time
        # While one request reloads on schedule, the others go on with the token they have.
        if (
            not self._reload
            or now() - self._loaded < max_age
            or (self._lock.locked() and max_age > _RETRY_SECONDS)
        ):
            return
        async with self._lock:
            if now() - self._loaded < max_age:
                return
            try:
                async with asyncio.timeout(30):
                    await self._reload(self.configuration)
            except Exception as error:
                logger.warning(
                    "Cannot reload the credentials, so keeping the old ones: %s", _first_line(error)
                )
            self._loaded = now()


async def load_credentials(path: str = "", *, context: str | None = None, master: str = "") -> Credentials:
    """From `path`, else $KUBECONFIG, else the pod's service account, else ~/.kube/config."""
    in_cluster = not path and not os.environ.get("KUBECONFIG") and "KUBERNETES_SERVICE_HOST" in os.environ
    files = _files(path)

    async def load(configuration: Configuration) -> None:
        if in_cluster:
            kubeconfig.load_incluster_config(configuration, try_refresh_token=False)
        else:
            await kubeconfig.load_kube_config(files, context, configuration, persist_config=False)
        configuration.host = master.rstrip("/") or configuration.host

    configuration = _new_configuration()
    if master and not path:
        configuration.host = master.rstrip("/")
        return Credentials(configuration)
    if not in_cluster and not _any_exists(files):
        raise InputError(f"{files}: no such kubeconfig file" + ("" if path else ", and no other was named"))
    try:
        await load(configuration)
    except Exception as error:  # The loader passes on whatever a malformed file makes it trip over.
        source = "the pod's service account" if in_cluster else files
        raise InputError(f"{source}: not a usable kubeconfig: {_first_line(error)}") from None
    return Credentials(configuration, load)


def context_namespace(path: str = "", context: str | None = None) -> str:
    """The namespace of the kubeconfig's context. Empty if it has none, or there is no kubeconfig."""
    try:
        contexts, current = kubeconfig.list_kube_config_contexts(_files(path))
        chosen = next(each for each in contexts if each["name"] == context) if context else current
        return str(chosen["context"].get("namespace") or "") if chosen else ""
    except Exception:  # `load_credentials` says what is wrong.
        return ""


def _files(path: str) -> str:
    return path or os.environ.get("KUBECONFIG") or "~/.kube/config"


def _new_configuration() -> Configuration:
    """Creating one resets two loggers, which are the host program's business."""
    levels = {each: each.level for each in map(logging.getLogger, ("client", "urllib3"))}
    configuration = Configuration()
    for each, level in levels.items():
        each.setLevel(level)
    return configuration


def _any_exists(files: str) -> bool:
    return any(Path(name).expanduser().exists() for name in files.split(os.pathsep) if name)


def _first_line(error: Exception) -> str:
    # Later lines of a YAML error quote the file, which holds secrets.
    return (str(error) or type(error).__name__).splitlines()[0]
