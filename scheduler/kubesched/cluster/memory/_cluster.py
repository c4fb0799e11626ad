"""`Cluster` in memory, for offline commands and tests."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import msgspec

from kubesched.cluster._clock import Clock, rfc3339, system_clock
from kubesched.cluster._seam import Page, Request, WatchEvent
from kubesched.cluster.memory._field_selector import matches
from kubesched.framework._handle import ApiError, PatchType
from kubesched.objects import Manifest, Object, Pod, Struct
from kubesched.objects._object import api_versions

_MERGE_KEYS = {"conditions": "type", "reservedFor": "uid"}


class _Name(Struct, frozen=True):
    name: str
    namespace: str = ""


class _NamedObject(Struct, frozen=True):
    metadata: _Name


_NAMED = msgspec.json.Decoder(_NamedObject)


@dataclass
class _Changes:
    history: deque[tuple[int, WatchEvent]] = field(default_factory=deque)
    forgotten: int = 0  # The newest version that has left the history.
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, version: int, event: WatchEvent, limit: int) -> None:
        self.history.append((version, event))
        if len(self.history) > limit:
            self.forgotten = self.history.popleft()[0]
        self.changed.set()

    def after(self, version: int) -> list[WatchEvent]:
        if version < self.forgotten:
            raise ApiError(410, "too old resource version")
        unseen = [event for _, event in takewhile(lambda entry: entry[0] > version, reversed(self.history))]
        return unseen[::-1]


@dataclass
class _Collection:
    objects: dict[tuple[str, str], bytes] = field(default_factory=dict)
    changes: _Changes = field(default_factory=_Changes)
    selected: dict[str, _Changes] = field(default_factory=dict)
    """By field selector, the changes that concern it. Its watches are not woken for the others."""

    def changes_for(self, selector: str) -> _Changes:
        if selector and selector not in self.selected:
            earlier = deque((version, _selected(selector, event)) for version, event in self.changes.history)
            self.selected[selector] = _Changes(earlier, self.changes.forgotten)
        return self.selected[selector] if selector else self.changes


class MemoryCluster:
    """Implements `Cluster`: it stores, versions and watches objects, and binds pods.

    It neither defaults nor validates them. No kubelet runs, so a deleted pod is gone at once, unless
    `graceful` leaves it terminating until `remove`.
    """

    def __init__(self, *, history: int = 100_000, clock: Clock = system_clock) -> None:
        self.version = 0
        self.clock = clock
        """Dates each object's creation, and each pod's PodScheduled condition, start and deletion."""
        self.unserved: set[str] = set()
        """API versions to answer with 404."""
        self.forbidden: dict[type[Object], ApiError] = {}
        """Kinds that cannot be listed, each with the refusal."""
        self.complete: Container[type[Object]] | None = None
        """If set, a plugin may list only these kinds. Of the others, objects may have been left out."""
        self.graceful = False
        self.on_terminating: Callable[[Manifest], None] | None = None
        """Called with each pod that `graceful` has left terminating."""
        self.on_delete: Callable[[Manifest], None] | None = None
        """Called with each object that a request has deleted."""
        self._history = history
        self._collections: defaultdict[tuple[str, str], _Collection] = defaultdict(_Collection)

    def put(self, manifest: Manifest) -> bytes:
        """Create or overwrite an object."""
        collection = self._collections[manifest["apiVersion"], manifest["kind"]]
        key = _key(manifest)
        old = collection.objects.get(key)
        if old:
            before = msgspec.json.decode(old)["metadata"]
            assigned = {name: before[name] for name in ("uid", "creationTimestamp") if name in before}
        else:
            assigned = {"uid": f"uid-{self.version + 1}", "creationTimestamp": self._timestamp()}
        manifest = {**manifest, "metadata": {**assigned, **manifest["metadata"]}}
        collection.objects[key] = data = self._record(
            collection, "MODIFIED" if old else "ADDED", manifest, old
        )
        return data

    def load(self, kind: type[Object], page: Page) -> None:
        """Take over a page of another cluster's objects as they are, before anything watches."""
        objects = self._collection(kind).objects
        for data in page.items:
            metadata = _NAMED.decode(data).metadata
            objects[metadata.namespace, metadata.name] = data
        # Later versions must be higher than the ones that these objects carry.
        self.version = max(self.version, int(page.version) if page.version.isdecimal() else 0)

    def remove(self, manifest: Manifest) -> None:
        collection = self._collections[manifest["apiVersion"], manifest["kind"]]
        old = collection.objects.pop(_key(manifest))
        self._record(collection, "DELETED", msgspec.json.decode(old), old)

    def get(self, kind: type[Object], name: str, namespace: str = "") -> Manifest | None:
        data = self._of(kind).objects.get((namespace, name))
        return _decoded(kind, data) if data else None

    def all(self, kind: type[Object]) -> Iterator[Manifest]:
        return (_decoded(kind, data) for data in [*self._of(kind).objects.values()])

    def latest(self, kind: type[Object]) -> int:
        """The version of the last change to this kind."""
        history = self._collection(kind).changes_for(kind.field_selector).history
        return history[-1][0] if history and kind not in self.forbidden else 0

    async def list(self, kind: type[Object], token: str = "") -> Page:
        if kind in self.forbidden:
            raise self.forbidden[kind].with_traceback(None)
        selector, objects = kind.field_selector, self._of(kind).objects.values()
        items = [data for data in objects if not selector or matches(selector, data)]
        return Page(items, str(self.version), "")

    async def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        changes, seen = self._of(kind).changes_for(kind.field_selector), int(version)
        while True:
            if unseen := changes.after(seen):
                seen = changes.history[-1][0]
                yield unseen
                await asyncio.sleep(0)
            else:
                changes.changed.clear()
                await changes.changed.wait()

    async def missed(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        yield self._of(kind).changes_for(kind.field_selector).after(int(version))

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        if guard:
            guard()
        kind, body = request.kind, request.body or {}
        if request.verb == "list":
            if self.complete is not None and kind not in self.complete:
                advice = f"add {kind.__name__} to the plugin's `watches`"
                raise ApiError(501, f"{kind.plural} are not simulated: {advice}")
            found = map(msgspec.json.decode, (await MemoryCluster.list(self, kind)).items)
            items = [each for each in found if request.namespace in ("", each["metadata"].get("namespace"))]
            return msgspec.json.encode({"metadata": {}, "items": items})
        name = (
            request.name or body["metadata"].get("name") or self._generated(body["metadata"]["generateName"])
        )
        stored = self.get(kind, name, request.namespace)
        if request.verb == "create" and not request.subresource:
            if stored:
                raise ApiError(409, f'{kind.plural} "{name}" already exists')
            namespace = {"namespace": request.namespace} if kind.namespaced else {}
            metadata = {**body["metadata"], "name": name, **namespace}
            return self.put({**body, "apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata})
        if stored is None:
            raise ApiError(404, f'{kind.plural} "{name}" not found')
        for precondition, value in (body.get("preconditions") or body.get("metadata") or {}).items():
            if precondition in ("uid", "resourceVersion") and value != stored["metadata"][precondition]:
                raise ApiError(409, f'{kind.plural} "{name}": the {precondition} has changed')
        if request.verb == "get":
            return msgspec.json.encode(stored)
        if request.verb == "delete":
            return self._delete(kind, stored)
        if request.subresource == "binding":
            return self._bind(stored, body["target"]["name"])
        if kind is Pod and request.verb == "patch":
            body = self._redated(stored, body)
        return self.put(
            merge(stored, body, request.patch_type) if request.verb == "patch" else {**stored, **body}
        )

    def _generated(self, prefix: str) -> str:
        return f"{prefix[:58]}{self.version:05x}"

    def _delete(self, kind: type[Object], stored: Manifest) -> bytes:
        if self.graceful and kind is Pod and stored["spec"].get("nodeName"):
            data = self.put(merge(stored, {"metadata": {"deletionTimestamp": self._timestamp()}}))
            if self.on_terminating:
                self.on_terminating(stored)
            return data
        self.remove(stored)
        if self.on_delete:
            self.on_delete(stored)
        return b"{}"

    def _bind(self, pod: Manifest, node_name: str) -> bytes:
        if taken := pod["spec"].get("nodeName"):
            raise ApiError(409, f'pod {pod["metadata"]["name"]} is already assigned to node "{taken}"')
        now = self._timestamp()
        scheduled = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
        status = {"conditions": [{**scheduled, "lastTransitionTime": now}], "startTime": now}
        return self.put(merge(pod, {"spec": {"nodeName": node_name}, "status": status}, "strategic-merge"))

    def _redated(self, pod: Manifest, patch: Manifest) -> Manifest:
        """The patch, with its conditions dated by this cluster's clock and not by the writer's."""
        if not (conditions := (patch.get("status") or {}).get("conditions")):
            return patch
        since = {
            (each.get("type"), each.get("status")): each.get("lastTransitionTime")
            for each in pod.get("status", {}).get("conditions", ())
        }
        now = self._timestamp()
        dated = [
            {**each, "lastTransitionTime": since.get((each.get("type"), each.get("status"))) or now}
            if "lastTransitionTime" in each
            else each
            for each in conditions
        ]
        return {**patch, "status": {**patch["status"], "conditions": dated}}

    def _timestamp(self) -> str:
        return rfc3339(self.clock())

    def _of(self, kind: type[Object]) -> _Collection:
        if self.unserved.issuperset(api_versions(kind)):
            raise ApiError(404, "the server could not find the requested resource")
        return self._collection(kind)

    def _collection(self, kind: type[Object]) -> _Collection:
        """All versions of a kind share one, in which each object keeps the version that it came in."""
        if not kind.fallback_versions:
            return self._collections[kind.api_version, kind.kind]
        keys = [(version, kind.kind) for version in api_versions(kind)]
        first, *others = [self._collections[key] for key in keys if key in self._collections] or [
            _Collection()
        ]
        for other in others:
            if other is not first:
                first.objects |= other.objects
        self._collections.update(dict.fromkeys(keys, first))
        return first

    def _record(self, collection: _Collection, type: str, manifest: Manifest, old: bytes | None) -> bytes:
        self.version += 1
        metadata = {**manifest["metadata"], "resourceVersion": str(self.version)}
        # Copied, since the encoder's bytes keep their buffer, which is up to half as large again.
        data = bytes(memoryview(msgspec.json.encode({**manifest, "metadata": metadata})))
        collection.changes.add(self.version, event := WatchEvent(type, data), self._history)
        for selector, changes in collection.selected.items():
            if matches(selector, data):
                changes.add(self.version, event, self._history)
            elif old and matches(selector, old):
                changes.add(self.version, WatchEvent("DELETED", data), self._history)
        return data


def merge(target: Any, patch: Any, type: PatchType = "merge") -> Any:
    """Apply a JSON merge patch. A strategic one also merges the keyed lists that a scheduler patches."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif type == "strategic-merge" and (key := _MERGE_KEYS.get(name)):
            items = {item[key]: item for item in merged.get(name, ())}
            for item in value:
                items[item[key]] = merge(items.get(item[key]), item)
            merged[name] = [item for item in items.values() if item.get("$patch") != "delete"]
        else:
            merged[name] = merge(merged.get(name), value, type)
    return merged


def _selected(selector: str, event: WatchEvent) -> WatchEvent:
    """To a watch with a field selector, an object that does not match is gone."""
    return event if matches(selector, event.data) else WatchEvent("DELETED", event.data)


def _decoded(kind: type[Object], data: bytes) -> Manifest:
    """The items of a list leave their type out."""
    return {"apiVersion": kind.api_version, "kind": kind.kind, **msgspec.json.decode(data)}


def _key(manifest: Manifest) -> tuple[str, str]:
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]
