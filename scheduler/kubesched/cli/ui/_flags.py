"""The flags of `kubesched ui`."""

import argparse

from kubesched.cli._flags import add_engine_options, port_number

USUAL_PORT = 10280
EPILOG = """\
examples:
  kubesched ui                                   # the cluster in your kubeconfig, in your browser
  kubesched ui --context staging --preset batch  # with its queues, gangs and held nodes
  kubesched ui --no-browser --port 8080          # only print the address"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as for kubectl")
    parser.add_argument("--context", metavar="NAME", help="default: the current one")
    parser.add_argument(
        "--port",
        type=port_number,
        help=f"on loopback; default: {USUAL_PORT}, or any free one if that is taken",
    )
    parser.add_argument("--no-browser", action="store_true", help="print the address, and do not open it")
    add_engine_options(parser)
    parser.set_defaults(scheduler_name=None)  # It takes the pods of every scheduler.
