"""Running a credential plugin."""

import asyncio
import base64
import math
import os
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from kubesched.cluster.auth._login import Login, bearer
from kubesched.cluster.auth._tls import Pem
from kubesched.cluster.kubeconfig._schema import ClusterEntry, Exec, convert, parse
from kubesched.objects import Struct

_EXTENSION = "client.authentication.k8s.io/exec"


class _ExecStatus(Struct, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Struct, frozen=True):
    api_version: str
    status: _ExecStatus


async def run_plugin(plugin: Exec, cluster: ClusterEntry, authority: Pem) -> Login:
    """Raises ValueError, naming the plugin."""
    try:
        interactive = plugin.interactive_mode != "Never" and os.isatty(0)
        if plugin.interactive_mode == "Always" and not interactive:
            raise ValueError("its interactiveMode is Always, but standard input is not a terminal")
        spec: dict[str, Any] = {"interactive": interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = _cluster_info(cluster, authority)
        request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
        output = await _output(plugin, msgspec.json.encode(request).decode(), interactive)
        return _login(plugin, output)
    except FileNotFoundError:
        why = " ".join(["not found.", *plugin.install_hint.split()]).removesuffix(".")
    except (OSError, ValueError) as error:
        why = str(error)
    raise ValueError(f"credential plugin {plugin.command}: {why}")


def _cluster_info(cluster: ClusterEntry, authority: Pem) -> dict[str, Any]:
    optional = {
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority.data).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {"server": cluster.server, "config": config} | {
        key: each for key, each in optional.items() if each
    }


async def _output(plugin: Exec, request: str, interactive: bool) -> bytes:
    """Its stderr is ours, so that a prompt to log in is seen."""
    process = await asyncio.create_subprocess_exec(
        plugin.command,
        *plugin.args,
        env={**os.environ, **{each.name: each.value for each in plugin.env}, "KUBERNETES_EXEC_INFO": request},
        stdin=None if interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError, TimeoutError):
            process.kill()
            await asyncio.wait_for(process.wait(), 1)  # A child of its own may keep the pipe open.
        raise
    if process.returncode:
        raise ValueError(f"it exited with status {process.returncode}")
    return output


def _login(plugin: Exec, output: bytes) -> Login:
    try:
        reply = convert(parse(output), _ExecCredential)
    except ValueError as error:
        raise ValueError(f"it printed no ExecCredential: {error}") from None
    status = reply.status
    if reply.api_version != plugin.api_version:
        raise ValueError(f"it answered in {reply.api_version}, not {plugin.api_version}")
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise ValueError("it gave only one of clientCertificateData and clientKeyData")
    if not (status.token or status.client_key_data):
        raise ValueError("it gave neither a token nor a certificate")
    return Login(
        bearer(status.token),
        Pem(status.client_certificate_data.encode()),
        Pem(status.client_key_data.encode()),
        status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf,
    )
