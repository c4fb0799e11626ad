"""The flags of `kubesched queues`."""

import argparse

from kubesched.cli._flags import add_input_flags

EPILOG = """\
examples:
  kubesched queues                               # the queues of the cluster in your kubeconfig
  kubesched queues -f dump.yaml -o json          # those of a dump, for a program
  kubesched queues --live -f new-queue.yaml      # the shares once this queue is added"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_input_flags(parser)
    parser.set_defaults(seed=0)
