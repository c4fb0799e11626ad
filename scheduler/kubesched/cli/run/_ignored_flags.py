"""kube-scheduler's flags, from 1.13 on, that mean nothing here. A manifest that passes them still starts."""

import argparse

_SWITCHES = """
    add-dir-header alsologtostderr experimental-logging-sanitization log-json-split-stream
    log-text-split-stream logtostderr one-output skip-headers skip-log-headers
"""
_WITH_A_VALUE = """
    emulated-version failure-domains log-backtrace-at log-dir log-file log-file-max-size log-flush-frequency
    log-json-info-buffer-size log-text-info-buffer-size min-compatibility-version
    pod-max-in-unschedulable-pods-duration stderrthreshold vmodule
"""


def add_ignored_flags(parser: argparse.ArgumentParser) -> None:
    """`run_settings` warns of these. Those about serving stand with the other serving flags."""
    for names, nargs in ((_SWITCHES, "?"), (_WITH_A_VALUE, None)):
        for name in names.split():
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
