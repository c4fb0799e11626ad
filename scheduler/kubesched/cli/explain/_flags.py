"""The flags of `kubesched explain`."""

import argparse

from kubesched.cli._flags import add_input_flags

EPILOG = """\
examples:
  kubesched explain                           # every pending pod, one row for each workload
  kubesched explain web-4 -n shop             # why is this pod pending, and what would fix it?
  kubesched explain deployment/web            # why does this workload lack pods?
  kubesched explain web-4 --node worker-2     # all that keeps it off one node
  kubesched explain --live -f web.yaml        # where would these manifests' pods go?"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_input_flags(parser)
    parser.add_argument(
        "pod", nargs="?", metavar="POD",
        help="NAME, NAMESPACE/NAME, or a workload such as deployment/NAME; default: the pending pods",
    )  # fmt: skip
    parser.add_argument(
        "-A",
        "--all-namespaces",
        action="store_true",
        help="the default without -n; with POD, look for it in each",
    )
    parser.add_argument("-l", "--selector", help="only the pods with these labels, such as app=web")
    parser.add_argument("--node", metavar="NAME", help="show this node in full")
    parser.set_defaults(seed=0)  # A fixed seed makes answers repeatable.
