"""Short ways to write manifests."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def node(name, cpu="4", memory="16Gi", *, zone=None, labels=None, allocatable=None, **spec):
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    status = {"allocatable": {"cpu": cpu, "memory": memory, "pods": "110", **(allocatable or {})}}
    return manifest("v1", "Node", name, metadata={"labels": labels}, spec=spec, status=status)


def pod(name, cpu="1", *, on=None, labels=None, namespace="default", requests=None, status=None, **spec):
    requests = {**({"cpu": cpu} if cpu else {}), **(requests or {})}
    spec = {"containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}], **spec}
    if on:
        spec["nodeName"] = on
    extra = {"status": status} if status else {}
    return manifest("v1", "Pod", name, namespace, metadata={"labels": labels or {}}, spec=spec, **extra)


def term(key, **labels):
    """A pod affinity term, or the start of a spread constraint."""
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def configuration(**fields):
    return {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", **fields}


def enabling(*names, **arguments):
    """A profile with these plugins added to the defaults, and these plugins' arguments."""
    return {
        "plugins": {"multiPoint": {"enabled": [{"name": name} for name in names]}},
        "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
    }
