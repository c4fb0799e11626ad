"""The flags of `kubesched simulate`."""

import argparse
from pathlib import Path

from kubesched.cli._flags import add_input_flags, allowance, flag_type
from kubesched.config._constants import MAX_COPIES

EPILOG = """\
examples:
  helm template shop ./chart | kubesched simulate --live -f -   # does this release fit?
  kubesched simulate --drain worker-3                           # can this node be drained?
  kubesched simulate --add-nodes 3:pool=gpu -f job.yaml --live  # would three more nodes do?
  kubesched simulate --copies-of deployment/web -n shop         # how many more replicas fit?

The exit status is 0 if everything fits, 1 if a pod would never start, and 2 for bad input."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_input_flags(parser)
    group = parser.add_argument_group(
        "what if", "NODE is a node's name, or a label selector such as pool=gpu."
    )
    group.add_argument(
        "--drain", action="append", default=[], metavar="NODE", help="cordon it, and move its pods"
    )
    group.add_argument(
        "--remove-nodes", action="append", default=[], metavar="NODE", help="drain it, and then delete it"
    )
    group.add_argument(
        "--add-nodes", action="append", default=[], type=flag_type(_addition), metavar="COUNT:NODE",
        help="add so many empty nodes like these, in each of their zones in turn",
    )  # fmt: skip
    group.add_argument(
        "--copies-of", metavar="POD",
        help="afterwards, count how many more copies of this pod, or of one of deployment/NAME, fit",
    )  # fmt: skip
    group.add_argument(
        "--max-copies", type=flag_type(_positive), default=MAX_COPIES, metavar="COUNT",
        help="stop counting there; default: %(default)s",
    )  # fmt: skip
    group.add_argument(
        "--compare", nargs=2, type=Path, metavar=("A", "B"), help="run under two configurations, side by side"
    )
    group = parser.add_argument_group("verdict")
    group.add_argument(
        "--strict", action="store_true",
        help="also exit 1 for a blocked drain, a lost or preempted pod, and anything that was not simulated",
    )  # fmt: skip
    group.add_argument(
        "--allow", action="append", default=[], type=flag_type(allowance), metavar="CODE[=NAME]",
        help="accept the problems with this code, or only those of the named object; they are still printed",
    )  # fmt: skip
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the result as a page")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ValueError(f"{text!r} is not a number from 1 up")
    return int(text)


def _addition(text: str) -> tuple[str, int]:
    number, _, node = text.partition(":")
    if not node or not number.isdecimal():
        raise ValueError(f"{text!r} is not a count and a node, as in 3:worker-1")
    return node, int(number)
