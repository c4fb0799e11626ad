"""The flags of `kubesched run` that concern its endpoints. They are spelt as kube-scheduler's are."""

import argparse
import ipaddress
import logging
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from kubesched.cli._flags import add_switch, flag_type
from kubesched.cli.run._settings import RunSettings
from kubesched.cluster._permissions import Permissions
from kubesched.cluster._seam import Cluster
from kubesched.cluster.http._connect import connect
from kubesched.config._errors import InputError
from kubesched.config._formats import parse_duration
from kubesched.dry_run._report import DryRunReport
from kubesched.engine._engine import Engine
from kubesched.metrics._process import process_metrics
from kubesched.service._routes import inspection_routes, monitoring_routes
from kubesched.service._server import listening
from kubesched.service._tls import TlsPolicy, from_files, kept_in, self_signed
from kubesched.service.access._delegated import OPEN_PATHS, Access
from kubesched.service.access._reviews import Reviewer, SubjectAccessReview, TokenReview

logger = logging.getLogger(__name__)
# TLS older than 1.2 is never used, whatever the minimum.
_TLS_VERSIONS = ("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")
# Accepted, so that a manifest written for kube-scheduler starts. Ignoring them grants no access.
_WITHOUT_EFFECT = {
    "callers are known by bearer token alone": (
        "authentication-skip-lookup", "authentication-tolerate-lookup-failure", "client-ca-file",
        "requestheader-allowed-names", "requestheader-client-ca-file", "requestheader-extra-headers-prefix",
        "requestheader-group-headers", "requestheader-uid-headers", "requestheader-username-headers",
    ),
    "only HTTP/1.1 is served": ("disable-http2-serving", "http2-max-streams-per-connection"),
    "OpenSSL chooses the key exchange": ("tls-curve-preferences",),
    "one certificate serves every name": ("tls-sni-cert-key",),
    "the address is always reusable": ("permit-address-sharing",),
    "every label value is served": ("allow-metric-labels", "allow-metric-labels-manifest"),
}  # fmt: skip


def add_serving_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("serving")
    add = group.add_argument
    add("--secure-port", type=_port, default=10259, metavar="N", help="0 for no HTTPS (default: %(default)s)")
    add("--bind-address", type=_address, default="0.0.0.0", metavar="IP", help="default: every address")
    add_switch(group, "--permit-port-sharing", "let several processes listen on the port")
    add("--tls-cert-file", metavar="FILE", help="reloaded when it changes (default: self-signed)")
    add("--tls-private-key-file", metavar="FILE", help="the key of --tls-cert-file")
    add("--cert-dir", metavar="FOLDER", help="keep the self-signed certificate here (default: in memory)")
    add("--tls-min-version", choices=_TLS_VERSIONS, metavar="VERSION", help="VersionTLS12 or VersionTLS13")
    add(
        "--tls-cipher-suites",
        type=_list,
        action="extend",
        default=[],
        metavar="SUITE,...",
        help="by Go's names",
    )
    add(
        "--show-hidden-metrics-for-version", type=_minor_version, metavar="1.N",
        help="also serve metrics under the names they had in Kubernetes 1.21",
    )  # fmt: skip
    add(
        "--disabled-metrics", type=_list, action="extend", default=[], metavar="NAME,...",
        help="leave these metrics out",
    )  # fmt: skip

    add = parser.add_argument_group("authentication and authorization of callers").add_argument
    for flag, review in (("authentication", "TokenReviews"), ("authorization", "SubjectAccessReviews")):
        add(
            f"--{flag}-kubeconfig",
            default="",
            metavar="FILE",
            help=f"for {review} (default: the scheduler's own connection)",
        )
    add(
        "--authorization-always-allow-paths", type=_list, action="extend", metavar="PATH,...",
        help=f"open to anyone; a final * matches any ending (default: {','.join(OPEN_PATHS)})",
    )  # fmt: skip
    for flag in (
        "--authentication-token-webhook-cache-ttl",
        "--authorization-webhook-cache-authorized-ttl",
        "--authorization-webhook-cache-unauthorized-ttl",
    ):
        add(
            flag,
            type=flag_type(parse_duration),
            default="10s",
            metavar="DURATION",
            help="default: %(default)s",
        )
    for names in _WITHOUT_EFFECT.values():
        for name in names:
            add(f"--{name}", dest=name, nargs="?", const="true", help=argparse.SUPPRESS)


@asynccontextmanager
async def serve(
    options: argparse.Namespace,
    settings: RunSettings,
    engine: Engine,
    cluster: Cluster,
    dry_run: DryRunReport | None,
) -> AsyncIterator[None]:
    for reason, names in _WITHOUT_EFFECT.items():
        for name in names:
            if getattr(options, name):
                logger.warning("--%s has no effect: %s", name, reason)
    monitoring = monitoring_routes(
        engine,
        hidden_metrics=bool(options.show_hidden_metrics_for_version),
        disabled_metrics=options.disabled_metrics,
    )
    async with AsyncExitStack() as stack:
        stack.enter_context(process_metrics(engine.metrics.registry))
        if options.secure_port:
            access = await _access(options, engine.cluster, stack)
            secure = listening(
                [*monitoring, *inspection_routes(engine, cluster, dry_run)],
                options.bind_address,
                options.secure_port,
                tls=_tls(options),
                middlewares=[access.middleware()],
                share_port=bool(options.permit_port_sharing),
            )
            await stack.enter_async_context(secure)
        for address, port in dict.fromkeys(settings.plain_listeners):
            await stack.enter_async_context(listening(monitoring, address, port))
        yield


async def _access(options: argparse.Namespace, cluster: Cluster, stack: AsyncExitStack) -> Access:
    paths = options.authorization_always_allow_paths
    for path in paths or ():
        if "*" in path[:-1]:
            raise InputError(f"--authorization-always-allow-paths: {path!r} can have a * only at its end")
    servers = {"": cluster}
    for kubeconfig in (options.authentication_kubeconfig, options.authorization_kubeconfig):
        if kubeconfig not in servers:
            servers[kubeconfig] = Permissions(await stack.enter_async_context(connect(kubeconfig)))
    ttl = options.authentication_token_webhook_cache_ttl
    tokens = Reviewer(TokenReview, servers[options.authentication_kubeconfig], ttl, ttl)
    permissions = Reviewer(
        SubjectAccessReview,
        servers[options.authorization_kubeconfig],
        options.authorization_webhook_cache_authorized_ttl,
        options.authorization_webhook_cache_unauthorized_ttl,
    )
    stack.push_async_callback(tokens.close)
    stack.push_async_callback(permissions.close)
    return Access(tokens, permissions, OPEN_PATHS if paths is None else paths)


def _tls(options: argparse.Namespace) -> ssl.SSLContext:
    newest = options.tls_min_version == "VersionTLS13"
    policy = TlsPolicy(
        ssl.TLSVersion.TLSv1_3 if newest else ssl.TLSVersion.TLSv1_2, options.tls_cipher_suites
    )
    certificate, key = options.tls_cert_file, options.tls_private_key_file
    if certificate and key:
        return from_files(Path(certificate), Path(key), policy)
    if certificate or key:
        raise InputError("--tls-cert-file and --tls-private-key-file are needed together")
    if options.cert_dir:
        return kept_in(Path(options.cert_dir), options.bind_address, policy)
    return self_signed(options.bind_address, policy)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text.strip() or "0.0.0.0"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an IP address") from None


def _list(text: str) -> list[str]:
    return [item for item in map(str.strip, text.split(",")) if item]


def _minor_version(text: str) -> str:
    if text and not re.fullmatch(r"1\.\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Kubernetes version such as 1.21")
    return text
