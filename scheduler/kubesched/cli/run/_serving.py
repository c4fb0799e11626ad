"""The endpoints of `kubesched run`, as its flags ask for them."""

import argparse
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from kubesched.cli.run._serving_flags import WITHOUT_EFFECT
from kubesched.cli.run._settings import RunSettings
from kubesched.cluster._permissions import Permissions
from kubesched.cluster._seam import Cluster
from kubesched.cluster.http._connect import connect
from kubesched.config._constants import OPEN_PATHS
from kubesched.config._errors import InputError
from kubesched.dry_run._report import DryRunReport
from kubesched.engine._engine import Engine
from kubesched.metrics._process import process_metrics
from kubesched.service._routes import inspection_routes, monitoring_routes
from kubesched.service._server import listening
from kubesched.service._tls import TlsPolicy, from_files, kept_in, self_signed
from kubesched.service.access._delegated import Access
from kubesched.service.access._reviews import Reviewer, SubjectAccessReview, TokenReview

logger = logging.getLogger(__name__)


@asynccontextmanager
async def serve(
    options: argparse.Namespace,
    settings: RunSettings,
    engine: Engine,
    cluster: Cluster,
    dry_run: DryRunReport | None,
) -> AsyncIterator[None]:
    for reason, names in WITHOUT_EFFECT.items():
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
