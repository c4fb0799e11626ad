"""Short ways to write manifests."""

from kubesched.testing import node as node
from kubesched.testing import pod as pod

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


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


def workload(kind, name, template=None, **spec):
    """Its pods have the label `app`. `template` holds arguments for `pod`."""
    made = pod(name, **{"labels": {"app": name}, **(template or {})})
    version, selector = "apps/v1", {"selector": {"matchLabels": {"app": name}}}
    if kind == "Job":
        version, selector, made["spec"]["restartPolicy"] = "batch/v1", {}, "Never"
    elif kind == "ReplicationController":
        version, selector = "v1", {}
    template = {"metadata": {"labels": made["metadata"]["labels"]}, "spec": made["spec"]}
    return manifest(version, kind, name, "default", spec={**selector, "template": template, **spec})
