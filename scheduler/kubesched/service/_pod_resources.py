"""`kube_pod_resource_request` and `kube_pod_resource_limit`.

These are several series for each pod of the cluster, so they are written as text straight from the pods.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TypeAlias

from kubesched.objects import Pod, Resources
from kubesched.objects._pod_parts import ResourceRequirements
from kubesched.objects._requests import is_pod_level

_Side: TypeAlias = Callable[[ResourceRequirements], Resources]
_REQUESTS: _Side = attrgetter("requests")
_LIMITS: _Side = attrgetter("limits")
_UNITS = {"cpu": "cores", "memory": "bytes", "storage": "bytes", "ephemeral-storage": "bytes"}
_PREFIX_UNITS = {"hugepages-": "bytes", "attachable-volumes-": "integer"}


def render_pod_resources(pods: Sequence[Pod]) -> Iterator[bytes]:
    for word, side in (("limit", _LIMITS), ("request", _REQUESTS)):
        metric = f"kube_pod_resource_{word}"
        yield f"# HELP {metric} A pod's {word} of a resource, in the given unit.\n".encode()
        yield f"# TYPE {metric} gauge\n".encode()
        for pod in pods:
            yield _series(metric, pod, side)


def _series(metric: str, pod: Pod, side: _Side) -> bytes:
    spec, metadata = pod.spec, pod.metadata
    if pod.finished or (not spec.node_name and pod.terminating):
        return b""
    start = (
        f'{metric}{{namespace="{_escaped(metadata.namespace)}",node="{_escaped(spec.node_name)}",'
        f'pod="{_escaped(metadata.name)}",priority="{spec.priority}",'
    )
    amounts = _thousandths(pod, side).items()
    return "".join([start + _ending(spec.scheduler_name, *each) for each in amounts if each[1]]).encode()


@lru_cache(maxsize=4096)
def _ending(scheduler: str, resource: str, thousandths: int) -> str:
    by_prefix = (unit for prefix, unit in _PREFIX_UNITS.items() if resource.startswith(prefix))
    unit = _UNITS.get(resource) or next(by_prefix, "")
    value = thousandths / 1000 if thousandths < 10**300 else "+Inf"
    return f'resource="{_escaped(resource)}",scheduler="{_escaped(scheduler)}",unit="{unit}"}} {value}\n'


def _thousandths(pod: Pod, side: _Side) -> Mapping[str, int]:
    """The total that the spec asks for. Unlike `Pod.requests`, it is not rounded and ignores resizes."""
    spec = pod.spec
    if len(spec.containers) == 1 and not (spec.init_containers or spec.resources or spec.overhead):
        return side(spec.containers[0].resources)._milli
    running, start_up = Counter[str](), Counter[str]()
    for container in spec.init_containers:
        if container.is_sidecar:
            running.update(side(container.resources)._milli)
        else:
            start_up |= running + Counter(side(container.resources)._milli)
    for container in spec.containers:
        running.update(side(container.resources)._milli)
    total = running | start_up
    for name, amount in side(spec.resources)._milli.items() if spec.resources else ():
        if is_pod_level(name):
            total[name] = amount
    for name, amount in spec.overhead._milli.items():
        if side is _REQUESTS or total[name]:  # Overhead is added to a limit only if there is one.
            total[name] += amount
    return total


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
