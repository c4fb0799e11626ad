"""Logging, which only the command line configures."""

import argparse
import json
import logging
import re
import sys
from types import TracebackType

from kubesched.cli._output import printable

logger = logging.getLogger(__name__)
# Redacted from logs, because a plugin's message or a library's error might contain a credential.
_CREDENTIAL = re.compile(
    r"(?<=\b[Bb]earer )[\w.~+/=-]{8,}"  # In a header.
    r"|\beyJ[\w-]+\.eyJ[\w-]+\.[\w-]*"  # A JSON Web Token, as service accounts have.
    r"|(?<=://)[^/\s]+(?=@)"  # In a URL.
)


def add_logging_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("logs")
    group.add_argument(
        "-v", "--v", type=int, default=0, metavar="LEVEL", dest="verbosity", help="from 2, log every decision"
    )
    group.add_argument("--logging-format", choices=("text", "json"), default="text", help="default: text")


def log_as_flagged(options: argparse.Namespace) -> None:
    level = logging.DEBUG if options.verbosity >= 2 else logging.INFO
    configure_logging(level, as_json=options.logging_format == "json")
    logging.captureWarnings(True)
    sys.excepthook = _log_crash


def configure_logging(level: int, *, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    for package in ("kubesched", "kubesched_plugins"):
        logging.getLogger(package).setLevel(level)


def _log_crash(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    logger.critical("Stopping after an unexpected error", exc_info=(kind, error, traceback))


def _redacted(text: str) -> str:
    return _CREDENTIAL.sub("REDACTED", text)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        record.message, record.asctime = record.getMessage(), self.formatTime(record)
        lines = [self.formatMessage(record)]
        if record.exc_info:  # Indented, so that an exception's text cannot pass for a line of the log.
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(printable(_redacted(line)) for line in lines)


class _Json(logging.Formatter):
    """Uses the same keys as Kubernetes' components. As there, errors have no verbosity `v`."""

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "ts": round(record.created * 1000, 3),
            "level": record.levelname.lower(),
            "caller": f"{record.name}:{record.lineno}",
            "msg": _redacted(record.getMessage()),
        }
        if record.levelno < logging.ERROR:
            entry["v"] = 0 if record.levelno >= logging.INFO else 2
        if record.exc_info:
            entry["err"] = _redacted(str(record.exc_info[1]))
            entry["stacktrace"] = _redacted(self.formatException(record.exc_info))
        return json.dumps(entry, separators=(",", ":"))
