"""Logging, which only the command line configures."""

import argparse
import logging

from kubesched.cli._output import printable


def add_logging_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--v", type=int, default=0, metavar="LEVEL", dest="verbosity", help="from 2, log every decision"
    )


def log_as_flagged(options: argparse.Namespace) -> None:
    configure_logging(logging.DEBUG if options.verbosity >= 2 else logging.INFO)


def configure_logging(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    for package in ("kubesched", "kubesched_plugins"):
        logging.getLogger(package).setLevel(level)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 (the library's name)
        return printable(super().formatMessage(record))
