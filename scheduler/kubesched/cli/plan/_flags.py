"""The flags of `kubesched plan`."""

import argparse
from pathlib import Path

from kubesched.cli._flags import add_input_flags, allowance, flag_type
from kubesched.config._formats import parse_duration

_QUESTIONS = {
    "shrink": (
        "find the most nodes, or the most money, that can go",
        ["--nodes pool=general --headroom 15%", "--prices prices.yaml"],
    ),
    "grow": (
        "find the fewest or cheapest new nodes with which everything fits",
        ["--like pool=gpu", "--like small.yaml large.yaml --prices prices.yaml --live -f release.yaml"],
    ),
    "room": (
        "find the fewest moves after which a pending pod or gang fits",
        ["job/training -n research", "db-0 --by example.com/rack"],
    ),
    "outage": ("try the loss of each zone, rack or node in turn", ["--by zone", "--by example.com/rack"]),
}
_STATUS = (
    "It only reads. The exit status is 0 with a checked plan, 1 with none or with a domain whose loss "
    "does not fit, and 2 for bad input."
)


def _epilog(examples: list[tuple[str, str]]) -> str:
    return "\n".join(
        ["examples:", *(f"  kubesched plan {name} {flags}" for name, flags in examples), "", _STATUS]
    )


EPILOG = _epilog([(name, examples[0]) for name, (_, examples) in _QUESTIONS.items()])


def add_flags(parser: argparse.ArgumentParser) -> None:
    questions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, dest="question")
    for name, (summary, examples) in _QUESTIONS.items():
        epilog = _epilog([(name, each) for each in examples])
        question = questions.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", epilog=epilog
        )
        _add_own_flags(name, group := question.add_argument_group(name))
        group.add_argument(
            "--time-budget", type=flag_type(_seconds), default="5m", metavar="DURATION",
            help="stop searching after so long, and check the best plan so far; default: %(default)s",
        )  # fmt: skip
        group.add_argument(
            "--allow", action="append", default=[], type=flag_type(allowance), metavar="CODE[=NAME]",
            help="drain-empty-dir lets pods with an emptyDir move: all, or those of the named workload",
        )  # fmt: skip
        group.add_argument("--html", type=Path, metavar="FILE", help="also write the answer as a page")
        add_input_flags(question)


def _add_own_flags(name: str, group: argparse._ArgumentGroup) -> None:
    if name == "shrink":
        group.add_argument(
            "--nodes", action="append", default=[], metavar="SELECTOR",
            help="only these may go: a label selector or a name; default: any",
        )  # fmt: skip
        group.add_argument(
            "--headroom", type=flag_type(_share), default=0.0, metavar="SHARE",
            help="keep so much of the CPU, memory and GPUs free, such as 15%% or 0.15; default: none",
        )  # fmt: skip
    elif name == "grow":
        group.add_argument(
            "--like", nargs="+", action="extend", required=True, metavar="NODE",
            help="what new nodes may be like: a node's name, a label selector, or a file of Node manifests",
        )  # fmt: skip
    elif name == "room":
        group.add_argument(
            "pod",
            nargs="?",
            metavar="POD",
            help="NAME, NAMESPACE/NAME, a workload such as job/NAME, or podgroup/NAME",
        )
        group.add_argument(
            "--by", metavar="LABEL", help="sum up free room by this node label; default: rack or zone"
        )
    else:
        group.add_argument(
            "--by", required=True, metavar="LABEL", help="a node label, or zone, region or node"
        )
    if name in ("shrink", "grow"):
        group.add_argument(
            "--prices", type=Path, metavar="FILE",
            help="count money and not nodes: YAML or JSON with a price for each instance type",
        )  # fmt: skip


def _seconds(text: str) -> float:
    seconds = parse_duration(f"{text}s" if text.replace(".", "", 1).isdecimal() else text)
    if seconds <= 0:
        raise ValueError(f"{text!r} is not above 0")
    return seconds


def _share(text: str) -> float:
    number = text.removesuffix("%")
    if number.replace(".", "", 1).isdecimal():
        share = float(number) / (100 if number != text or float(number) > 1 else 1)
        if share < 1:
            return share
    raise ValueError(f"{text!r} is not a share below 100%, such as 15% or 0.15")
