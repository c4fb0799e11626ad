"""The flags of `kubesched run` that concern its endpoints. They are spelt as kube-scheduler's are."""

import argparse
import ipaddress
import re

from kubesched.cli._flags import add_switch, flag_type, port_number
from kubesched.config._constants import OPEN_PATHS
from kubesched.config._formats import parse_duration

# TLS older than 1.2 is never used, whatever the minimum.
_TLS_VERSIONS = ("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")
# Accepted, so that a manifest written for kube-scheduler starts. Ignoring them grants no access.
WITHOUT_EFFECT = {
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
    add(
        "--secure-port",
        type=port_number,
        default=10259,
        metavar="N",
        help="0 for no HTTPS (default: %(default)s)",
    )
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
    for names in WITHOUT_EFFECT.values():
        for name in names:
            add(f"--{name}", dest=name, nargs="?", const="true", help=argparse.SUPPRESS)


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
