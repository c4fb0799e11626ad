"""The flags of `kubesched run` that say what to schedule, and how."""

import argparse
import ipaddress
import math
import sys
from functools import partial

from kubesched.cli._flags import add_engine_options, add_switch, flag_type, version_line
from kubesched.config._constants import MAX_INT32, MAX_UNSCHEDULABLE_SECONDS, PLAIN_PORT, PROVIDERS
from kubesched.config._formats import parse_duration
from kubesched.config._presets import OWN_SCHEDULER_NAME


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    add_engine_options(parser)
    add = parser.add_argument
    add("--kubeconfig", default="", metavar="FILE", help="default: $KUBECONFIG, in-cluster, ~/.kube/config")
    add("--master", default="", metavar="URL", help="the API server's address, instead of the kubeconfig's")
    add("--write-config-to", metavar="FILE", help="write the configuration with its defaults, and exit")
    add(
        "--version",
        nargs="?",
        action=_Version,
        const="true",
        help="print the version, and exit",
        metavar="raw",
    )
    add(
        "--pod-max-in-unschedulable-pods-duration",
        type=flag_type(_retry_interval),
        default=MAX_UNSCHEDULABLE_SECONDS,
        metavar="DURATION",
        help="retry an unschedulable pod after this long, even if nothing has changed (default: 5m)",
    )

    group = parser.add_argument_group("without --config")
    add = group.add_argument
    add(
        "--scheduler-name", metavar="NAME", help=f"the schedulerName to serve (default: {OWN_SCHEDULER_NAME})"
    )
    add(
        "--kube-api-qps",
        type=flag_type(_rate),
        metavar="N",
        help="writes a second; negative for no limit (default: 50)",
    )
    add("--kube-api-burst", type=flag_type(_count), metavar="N", help="default: 100")
    add("--kube-api-content-type", help=argparse.SUPPRESS)
    add_switch(group, "--profiling", "serve /debug/pprof (default: true)")
    add_switch(group, "--contention-profiling", argparse.SUPPRESS)

    group = parser.add_argument_group("leader election, with or without --config")
    add_switch(group, "--leader-elect", "schedule only while holding a Lease (default: true)")
    for name, default in (("lease-duration", "15s"), ("renew-deadline", "10s"), ("retry-period", "2s")):
        group.add_argument(
            f"--leader-elect-{name}",
            type=flag_type(parse_duration),
            metavar="DURATION",
            help=f"default: {default}",
        )
    add = group.add_argument
    add("--leader-elect-resource-lock", metavar="TYPE", help="a Lease is used, whatever the type")
    add(
        "--leader-elect-resource-name",
        metavar="NAME",
        help="default: the scheduler's name, and kube-scheduler for default-scheduler",
    )
    add("--leader-elect-resource-namespace", metavar="NAME", help="default: kube-system")

    group = parser.add_argument_group("from kube-scheduler 1.22 and before")
    add = group.add_argument
    add("--policy-config-file", default="", metavar="FILE", help="a Policy")
    add("--policy-configmap", default="", metavar="NAME", help="a ConfigMap with a Policy under policy.cfg")
    add("--policy-configmap-namespace", default="", metavar="NAME", help="default: kube-system")
    add_switch(group, "--use-legacy-policy-config", "prefer --policy-config-file to --policy-configmap")
    add(
        "--algorithm-provider",
        default="",
        choices=("", *PROVIDERS),
        metavar="NAME",
        help=" or ".join(PROVIDERS),
    )
    add(
        "--hard-pod-affinity-symmetric-weight",
        type=flag_type(_weight),
        metavar="N",
        help="from 0 to 100 (default: 1)",
    )
    add(
        "--address",
        type=flag_type(_address),
        metavar="IP",
        help="serve health and metrics here over plain HTTP",
    )
    add(
        "--port",
        type=flag_type(_port),
        metavar="N",
        help=f"for --address; 0 serves nothing (default: {PLAIN_PORT})",
    )
    add("--lock-object-name", help=argparse.SUPPRESS)
    add("--lock-object-namespace", help=argparse.SUPPRESS)


class _Version(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, _: object, value: object, flag: object = None
    ) -> None:
        if value != "false":
            print(version_line())
            sys.exit()


def _rate(text: str) -> float:
    if not math.isfinite(rate := float(text)):
        raise ValueError(f"{text!r} is not a number")
    return rate


def _retry_interval(text: str) -> float:
    """kube-scheduler accepts zero and less, which here would retry a pod without a pause."""
    return max(parse_duration(text), 1.0)


def _up_to(highest: int, text: str) -> int:
    if not text.isdecimal() or int(text) > highest:
        raise ValueError(f"{text!r} is not a whole number from 0 to {highest}")
    return int(text)


_count, _weight, _port = (partial(_up_to, highest) for highest in (MAX_INT32, 100, 65535))


def _address(text: str) -> str:
    return str(ipaddress.ip_address(text))
