"""The flags of `kubesched run`."""

import argparse

from kubesched.cli._flags import add_switch
from kubesched.cli._logging import add_logging_flags
from kubesched.cli.run._config_flags import add_config_flags
from kubesched.cli.run._ignored_flags import add_ignored_flags
from kubesched.cli.run._serving_flags import add_serving_flags

EPILOG = """\
examples:
  kubesched run                                  # schedule the pods with schedulerName: kubesched
  kubesched run --config config.yaml             # with a KubeSchedulerConfiguration
  kubesched run --preset batch                   # with gangs, queues and GPU packing
  kubesched run --plugin rules.py --dry-run      # judge another scheduler's bindings by your rules"""


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_switch(parser, "--dry-run", "write nothing, and judge the bindings that another scheduler makes")
    add_config_flags(parser)
    add_serving_flags(parser)
    add_logging_flags(parser)
    add_ignored_flags(parser)
