"""Objects as `kubectl get` prints them."""

import copy

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import pod


def dumped(manifest):
    uid = f"{manifest['kind']}-{manifest['metadata']['name']}"
    return merge(manifest, {"metadata": {"uid": uid, "resourceVersion": "7"}})


def owned(manifest, kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
    return dumped(merge(manifest, {"metadata": {"ownerReferences": [owner]}}))


def running(workload, *nodes):
    """The workload, and a pod on each of these nodes; None for a pending one."""
    kind, name = workload["kind"], workload["metadata"]["name"]
    objects, template = [dumped(workload)], workload["spec"]["template"]
    if kind == "Deployment":
        template = merge(template, {"metadata": {"labels": {"pod-template-hash": "old"}}})
        kind, name = "ReplicaSet", f"{name}-old"
        replica_set = merge(
            workload, {"kind": kind, "metadata": {"name": name}, "spec": {"template": template}}
        )
        objects.append(owned(replica_set, "Deployment", workload["metadata"]["name"]))
    for number, node in enumerate(nodes):
        objects.append(owned(merge(pod(f"{name}-{number}", on=node), copy.deepcopy(template)), kind, name))
    return objects
