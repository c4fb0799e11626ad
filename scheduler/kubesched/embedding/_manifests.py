"""Explaining a pod that is given as a manifest."""

from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from kubesched.cluster._permissions import why_forbidden
from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.engine._engine import Engine
from kubesched.explanation._explanation import Explanation, explain
from kubesched.objects import Pod
from kubesched.simulation.admission._defaults import POD_DEFAULTING_KINDS, Admission
from kubesched.simulation.input._live import LiveCluster
from kubesched.simulation.input._manifests import one_manifest
from kubesched.simulation.input._unknown_fields import unknown_fields

_CLASS_FIELDS = {"PriorityClass": "priorityClassName", "RuntimeClass": "runtimeClassName"}


async def explain_manifest(
    engine: Engine, server: ApiServer, manifest: Mapping[str, Any] | Pod, namespace: str
) -> Explanation:
    """A pod that was not read from a cluster first gets the defaults that the API server would give it."""
    source, defaults, warnings = one_manifest(manifest), MemoryCluster(), list[str]()
    if source.kind != Pod.kind:
        raise source.error("a Scheduler explains pods; a Snapshot explains workloads too")
    metadata = source.manifest["metadata"]
    metadata["namespace"] = source.namespace or namespace
    with source.naming_errors():
        pod = Pod.from_manifest(source.manifest)
        if not source.dumped:
            await LiveCluster(server, server.host).copy(POD_DEFAULTING_KINDS, defaults, POD_DEFAULTING_KINDS)
            warnings += unknown_fields(Pod, source.manifest)
            warnings += [f"Its defaults may differ: {why_forbidden(kind)}" for kind in defaults.forbidden]
            # In place of the pod of its name, if there is one, so that that is not in its way.
            known = engine.reflectors[Pod].objects.get((pod.namespace, pod.name))
            metadata["uid"] = known.uid if known else str(uuid4())
            metadata.pop("resourceVersion", None)
            # A class that cannot be read must not count as one that does not exist.
            named = (_CLASS_FIELDS.get(kind.kind) in source.manifest["spec"] for kind in defaults.forbidden)
            Admission(defaults).admit(source.manifest, again=any(named))
            pod = Pod.from_manifest(source.manifest)
    answer = await explain(engine.decider, pod)
    answer.untried &= source.dumped
    answer.warnings = [*answer.warnings, *warnings]
    return answer
