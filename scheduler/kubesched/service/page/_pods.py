"""Single pods and nodes as they are now, and finding a pod."""

import asyncio
import heapq
import re
from collections.abc import Iterable
from itertools import islice

from kubesched.cluster._seam import Cluster, Request
from kubesched.decision._journal import AttemptRecord
from kubesched.engine._engine import Engine
from kubesched.explanation._pods import workload_of
from kubesched.framework._handle import ApiError
from kubesched.objects import Manifest, Pod
from kubesched.service._pacing import paced
from kubesched.service.debug._decisions import as_json
from kubesched.service.page._contact import PATIENCE_SECONDS
from kubesched.service.page._messages import clipped, gist
from kubesched.state.queue._pending import PendingPod

MAX_FOUND = 30
MAX_OF_A_NODE = 500
_MAX_DECISIONS = 10
_MAX_LISTED = 12
_KEY = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}")


def watched(engine: Engine, key: str) -> Pod | None:
    namespace, _, name = key.partition("/")
    return engine.reflectors[Pod].objects.get((namespace, name))


def reason(engine: Engine, pending: PendingPod) -> str:
    message = engine.pending_reason(pending, if_reserved="being bound")
    message = message or f"not tried yet by {pending.pod.spec.scheduler_name}"
    nominated = engine.cache.nominee(pending.pod.uid)
    return f"Waiting for room on a nominated node. {message}" if nominated else message


def summary(engine: Engine, pod: Pod) -> Manifest:
    """One row's worth."""
    state = "bound" if pod.node_name else "pending"
    return {
        "pod": pod.key,
        "uid": pod.uid,
        "state": "finished" if pod.finished else "terminating" if pod.terminating else state,
        "node": pod.node_name,
        "scheduler": pod.spec.scheduler_name,
        "ours": engine.router.profile_of(pod) is not None,
        "priority": pod.priority,
        "requests": dict(islice(pod.requests.items(), _MAX_LISTED)),
    }


def in_full(engine: Engine, pod: Pod) -> Manifest:
    pending, condition, owner = engine.queue.get(pod.uid), pod.condition("PodScheduled"), workload_of(pod)
    message = reason(engine, pending) if pending else condition.message if condition else ""
    return {
        **summary(engine, pod),
        "phase": pod.status.phase,
        "created": pod.metadata.creation_timestamp,
        "owner": owner and f"{owner[0]} {owner[2]}",
        "nominatedNode": pod.status.nominated_node_name,
        "message": "" if pod.node_name else clipped(message),
    }


def decision(engine: Engine, record: AttemptRecord) -> Manifest:
    """As it was made, and with what has become of its pod."""
    pod, result = watched(engine, record.pod), as_json(record)
    if pod is None or pod.uid != record.uid or pod.finished:
        result["now"] = {"state": "gone"}
    else:
        result["now"] = {"state": "bound" if pod.node_name else "pending", "node": pod.node_name}
    return {**result, "gist": gist(record.message)}


def node_details(engine: Engine, name: str) -> Manifest | None:
    if (entry := engine.cache.node(name)) is None:
        return None
    pods, taints = heapq.nsmallest(MAX_OF_A_NODE, entry.pods, lambda pod: pod.key), entry.node.spec.taints
    return {
        "taints": [
            f"{each.key}={each.value}".removesuffix("=") + f":{each.effect}" for each in taints[:_MAX_LISTED]
        ],
        "taintCount": len(taints),
        "pods": [summary(engine, pod) for pod in pods],
        "podCount": len(entry.pods),
        "nominated": [pod.key for pod in engine.cache.nominees(name)[:_MAX_LISTED]],
    }


class PodFinder:
    """Looks among the watched pods and the recorded decisions, and then asks the API server.

    Finished pods are not watched, so they are found only by their whole name.
    """

    def __init__(self, engine: Engine, cluster: Cluster) -> None:
        self._engine, self._cluster = engine, cluster
        self._searching, self._fetching = asyncio.Lock(), asyncio.Lock()

    async def details(self, key: str) -> Manifest:
        engine = self._engine
        pod, unknown = watched(engine, key), ""
        if pod is None:
            pod, unknown = await self._fetch(key)
        records = (each for each in engine.journal.newest_first() if each.pod == key)
        return {
            "present": pod and in_full(engine, pod),
            "unknown": unknown,
            "decisions": [decision(engine, each) for each in islice(records, _MAX_DECISIONS)],
        }

    async def search(self, query: str) -> Manifest:
        """Pods whose `NAMESPACE/NAME` has every word. Exact matches come first, then names that begin so."""
        engine, query = self._engine, query.strip().lower().removeprefix("pod/").removeprefix("pods/")
        if not query:
            return {"pods": [], "count": 0}
        async with self._searching:
            pods = [*engine.reflectors[Pod].objects.values()]
            best, count = await _best_matches(query, pods)
        found = {pod.key: summary(engine, pod) for pod in best}
        gone = {
            each.pod: each.uid
            for each in engine.journal.newest_first()
            if _matches(query, each.pod, each.uid) and not watched(engine, each.pod)
        }
        found |= {key: {"pod": key, "uid": uid, "state": "gone"} for key, uid in gone.items()}
        whole_name = query if "/" in query else f"default/{query}"
        if not watched(engine, whole_name) and (pod := (await self._fetch(whole_name))[0]):
            count += pod.key not in found
            found[pod.key] = summary(engine, pod)
        ranked = sorted(found.values(), key=lambda each: _closeness(query, each["pod"], each["uid"]))
        for each in ranked:
            each["exact"] = not _closeness(query, each["pod"], each["uid"])
        return {"pods": ranked[:MAX_FOUND], "count": count + len(gone)}

    async def _fetch(self, key: str) -> tuple[Pod | None, str]:
        """The pod, or else why it is not known whether there is one."""
        if not _KEY.fullmatch(key):
            return None, ""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self._fetching:
                namespace, _, name = key.partition("/")
                return Pod.from_json(await self._cluster.send(Request("get", Pod, namespace, name))), ""
        except TimeoutError:
            return None, "the API server does not answer"
        except (ApiError, ValueError) as error:
            return None, "" if isinstance(error, ApiError) and error.status == 404 else clipped(str(error))


async def _best_matches(query: str, pods: list[Pod]) -> tuple[list[Pod], int]:
    def order(pod: Pod) -> tuple[int, bool, int, str]:
        key = pod.key  # Shorter names come first, so that web-2 precedes web-10.
        return _closeness(query, key, pod.uid), bool(pod.node_name), len(key), key

    best, count = list[Pod](), 0
    batches: Iterable[list[Pod]] = (pods[start : start + 500] for start in range(0, len(pods), 500))
    async for some in paced(batches):
        matching = [pod for pod in some if _matches(query, pod.key, pod.uid)]
        best, count = heapq.nsmallest(MAX_FOUND, [*best, *matching], order), count + len(matching)
    return best, count


def _matches(query: str, key: str, uid: str) -> bool:
    return query in key or query == uid or (" " in query and all(word in key for word in query.split()))


def _closeness(query: str, key: str, uid: str) -> int:
    name = key.partition("/")[2]
    return 0 if query in (key, name, uid) else 1 if name.startswith(query) or key.startswith(query) else 2
