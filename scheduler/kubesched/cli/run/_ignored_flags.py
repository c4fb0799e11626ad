"""kube-scheduler's flags, from 1.13 on, that mean nothing here. A manifest that passes them still starts."""

import argparse
from collections.abc import Iterator
from functools import partial

_STDERR = "logs go to stderr alone, unbuffered"
_FORMAT = "--logging-format chooses the form of a log line"
_VERSION = "--emulated-version alone sets the gates' defaults"
_SWITCHES = {
    _STDERR: "alsologtostderr log-json-split-stream log-text-split-stream logtostderr one-output",
    _FORMAT: "add-dir-header skip-headers skip-log-headers",
    "credentials are always redacted": "experimental-logging-sanitization",
}
_WITH_A_VALUE = {
    _STDERR: """
        log-dir log-file log-file-max-size log-flush-frequency log-json-info-buffer-size
        log-text-info-buffer-size stderrthreshold
    """,
    _VERSION: "min-compatibility-version",
    "it names Go files; -v sets the level for all": "log-backtrace-at vmodule",
    "each affinity term names its own topology key": "failure-domains",
}


def add_ignored_flags(parser: argparse.ArgumentParser) -> None:
    """The ignored flags about serving are in `_serving_flags.py`."""
    add = partial(parser.add_argument, action=_Note, dest="ignored_flags", default=(), help=argparse.SUPPRESS)
    for flags, nargs in ((_SWITCHES, "?"), (_WITH_A_VALUE, None)):
        for reason, names in flags.items():
            for name in names.split():
                add(f"--{name}", nargs=nargs, const=reason)


def ignored_flag_warnings(options: argparse.Namespace) -> Iterator[str]:
    for flag, reason in dict.fromkeys(getattr(options, "ignored_flags", ())):
        yield f"{flag} is kube-scheduler's and has no effect here: {reason}"
    if not options.config:  # With --config, `load_settings` warns about these two.
        if options.kube_api_content_type not in (None, "", "application/json"):
            yield "--kube-api-content-type has no effect here: requests are always JSON"
        if options.contention_profiling:
            yield "--contention-profiling has no effect here: there is no profile of blocking"


class _Note(argparse.Action):
    def __call__(
        self, _: object, options: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        options.ignored_flags = (*options.ignored_flags, (flag, self.const))
