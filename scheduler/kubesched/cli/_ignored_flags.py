"""kube-scheduler's flags, from 1.13 on, that mean nothing here. A manifest that passes them still starts."""

import argparse
from contextlib import suppress

_SWITCHES = """
    add-dir-header alsologtostderr authentication-skip-lookup authentication-tolerate-lookup-failure
    disable-http2-serving experimental-logging-sanitization log-json-split-stream log-text-split-stream
    logtostderr one-output permit-address-sharing permit-port-sharing skip-headers skip-log-headers
"""
_WITH_A_VALUE = """
    allow-metric-labels allow-metric-labels-manifest authentication-token-webhook-cache-ttl
    authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl cert-dir
    client-ca-file disabled-metrics emulated-version failure-domains http2-max-streams-per-connection
    log-backtrace-at log-dir log-file log-file-max-size log-flush-frequency log-json-info-buffer-size
    log-text-info-buffer-size min-compatibility-version pod-max-in-unschedulable-pods-duration
    requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix
    requestheader-group-headers requestheader-uid-headers requestheader-username-headers stderrthreshold
    tls-cipher-suites tls-min-version tls-sni-cert-key vmodule
"""


def add_ignored_flags(parser: argparse.ArgumentParser) -> None:
    """Call it last: a flag that the parser already has keeps its meaning. `run_settings` warns of these."""
    for names, nargs in ((_SWITCHES, "?"), (_WITH_A_VALUE, None)):
        for name in names.split():
            with suppress(argparse.ArgumentError):
                parser.add_argument(
                    f"--{name}",
                    action=_Note,
                    nargs=nargs,
                    dest="ignored_flags",
                    default=(),
                    help=argparse.SUPPRESS,
                )


class _Note(argparse.Action):
    def __call__(
        self, _: object, options: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        options.ignored_flags = (*options.ignored_flags, flag)
