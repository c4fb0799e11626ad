"""The flags of `kubesched run` that concern its endpoints."""

import argparse
from contextlib import AbstractAsyncContextManager, nullcontext

from kubesched.cli._config_flags import RunSettings
from kubesched.cluster._seam import Cluster
from kubesched.engine._engine import Engine
from kubesched.service._server import serving


def add_serving_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--secure-port", type=_port, default=10259, metavar="N",
        help="for /healthz and /metrics, on loopback; 0 serves nothing (default: %(default)s)",
    )  # fmt: skip


def serve(
    options: argparse.Namespace, settings: RunSettings, engine: Engine, cluster: Cluster
) -> AbstractAsyncContextManager[None]:
    return serving(engine, options.secure_port) if options.secure_port else nullcontext()


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
