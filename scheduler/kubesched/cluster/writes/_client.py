"""Typed requests through the dispatcher."""

import asyncio
from collections.abc import Mapping, Sequence

import msgspec

from kubesched.cluster._seam import Request
from kubesched.cluster.writes._dispatcher import Dispatcher
from kubesched.framework._handle import Kind, PatchType
from kubesched.objects import Manifest, Object, Pod, Struct

_PAGE_SIZE = 250  # Decoding a page holds the event loop.


class _Continuation(Struct, frozen=True):
    token: str = msgspec.field(default="", name="continue")


class _Page(Struct, frozen=True):
    metadata: _Continuation
    items: list[msgspec.Raw] | None
    api_version: str = ""


class Client:
    """Implements `Api`. Writes to one object keep their order."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def get(self, kind: type[Kind], name: str, namespace: str = "") -> Kind:
        return kind.from_json(await self._dispatcher.submit(Request("get", kind, namespace, name)))

    async def list(
        self, kind: type[Kind], namespace: str = "", *, labels: Mapping[str, str] | None = None
    ) -> Sequence[Kind]:
        wanted = (labels or {}).items()
        query = {
            "limit": str(_PAGE_SIZE),
            "fieldSelector": kind.field_selector,
            "labelSelector": ",".join(f"{key}={value}" for key, value in wanted),
        }
        found: list[Kind] = []
        while True:
            request = Request("list", kind, namespace if kind.namespaced else "", query=query)
            page = msgspec.json.decode(await self._dispatcher.submit(request), type=_Page)
            for item in map(bytes, page.items or ()):
                if kind.fallback_versions and page.api_version:  # The items may leave their version out.
                    item = b'{"apiVersion":"%b",%b' % (page.api_version.encode(), item[1:])
                if wanted <= (obj := kind.from_json(item)).labels.items():
                    found.append(obj)
            if not page.metadata.token:
                return found
            query = {**query, "continue": page.metadata.token}

    async def create(self, kind: type[Kind], manifest: Manifest) -> Kind:
        namespace = manifest["metadata"].get("namespace", "default") if kind.namespaced else ""
        body = {"apiVersion": kind.api_version, "kind": kind.kind, **manifest}
        return kind.from_json(await self._dispatcher.submit(Request("create", kind, namespace, body=body)))

    async def update(self, obj: Kind, manifest: Manifest, *, subresource: str = "") -> Kind:
        request = Request("update", type(obj), obj.namespace, obj.name, subresource, manifest)
        return obj.from_json(await self._dispatcher.submit(request, obj.uid))

    async def patch(
        self, obj: Kind, patch: Manifest, *, subresource: str = "", type: PatchType = "merge"
    ) -> Kind:
        return obj.from_json(await self._dispatcher.submit(_patch(obj, patch, subresource, type), obj.uid))

    async def delete(self, obj: Object) -> None:
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": obj.uid}}
        await self._dispatcher.submit(
            Request("delete", type(obj), obj.namespace, obj.name, body=options), obj.uid
        )

    async def bind(self, pod: Pod, node_name: str) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": node_name},
        }
        request = Request("create", Pod, pod.namespace, pod.name, "binding", binding)
        await self._dispatcher.submit(request, pod.uid, supersede=True)

    def report_status(self, pod: Pod, status: Manifest) -> asyncio.Future[bytes]:
        """Patch a pod's status in the background. While unsent, a later report or a binding cancels it."""
        request = _patch(pod, {"status": status}, "status", "strategic-merge")
        return self._dispatcher.submit(request, pod.uid, background=True, supersede=True)


def _patch(obj: Object, patch: Manifest, subresource: str, patch_type: PatchType) -> Request:
    # A UID cannot change, so naming it makes the patch fail on a later object of the same name.
    body = {**patch, "metadata": {"uid": obj.uid, **patch.get("metadata", {})}}
    return Request("patch", type(obj), obj.namespace, obj.name, subresource, body, patch_type)
