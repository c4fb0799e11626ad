"""An administrator's client for tests. It shares no code with the scheduler that it checks."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager, suppress

import aiohttp


class RequestError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


async def eventually(check, seconds=60):
    """The first true result of `check`, which may be async."""
    deadline = asyncio.get_running_loop().time() + seconds
    while True:
        result = check()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        if asyncio.get_running_loop().time() > deadline:
            raise AssertionError(f"still not so after {seconds} s: {inspect.getsource(check).strip()}")
        await asyncio.sleep(0.03)


class Admin:
    """An async context manager. Objects are manifests, and a manifest also serves to name its object."""

    def __init__(self, plane):
        self.plane = plane
        self._created = []
        self._resources = {}

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(
            self.plane.url,
            headers={"Authorization": f"Bearer {self.plane.token}"},
            connector=aiohttp.TCPConnector(ssl=self.plane.ssl_context(), limit=16),
        )
        return self

    async def __aexit__(self, *_):
        await self._session.close()

    async def request(self, method, path, body=None, content_type="application/json", accept="*/*"):
        async with self._session.request(
            method, path, json=body, headers={"Content-Type": content_type, "Accept": accept}
        ) as reply:
            if reply.status >= 400:
                raise RequestError(reply.status, await reply.text())
            return await reply.json() if reply.content_type == "application/json" else await reply.text()

    @asynccontextmanager
    async def watch(self, query, *, brief=False):
        """The events of a collection's path and query. With `brief`, their objects have only metadata."""
        accept = "application/json" + (";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" if brief else "")
        options = {
            "headers": {"Accept": accept},
            "timeout": aiohttp.ClientTimeout(),
            "raise_for_status": True,
        }
        async with self._session.get(f"{query}&watch=true", **options) as reply:
            yield (json.loads(line) async for line in reply.content)

    async def create(self, *manifests):
        """Create each in order, with its status, and return the last."""
        for manifest in manifests:
            path = await self._collection(manifest["apiVersion"], manifest["kind"], _namespace(manifest))
            created = await self.request("POST", path, manifest)
            self._created.append(created)
            if manifest.get("status") and manifest["kind"] != "Node":
                created = await self.patch(created, {"status": manifest["status"]}, "status")
        return created

    async def get(self, manifest):
        """The object as it is now, or None."""
        try:
            return await self.request("GET", await self.path(manifest))
        except RequestError as error:
            if error.status != 404:
                raise
            return None

    async def list(self, api_version, kind, namespace=None):
        listing = await self.request("GET", await self._collection(api_version, kind, namespace))
        return [{"apiVersion": api_version, "kind": kind, **item} for item in listing["items"]]

    async def patch(self, manifest, change, subresource=""):
        path = f"{await self.path(manifest)}/{subresource}".rstrip("/")
        return await self.request("PATCH", path, change, "application/merge-patch+json")

    async def delete(self, *manifests):
        """At once, finalizers or not."""
        for manifest in manifests:
            try:
                left = await self.request("DELETE", f"{await self.path(manifest)}?gracePeriodSeconds=0")
                if left["metadata"].get("finalizers"):
                    await self.patch(manifest, {"metadata": {"finalizers": None}})
            except RequestError as error:
                if error.status != 404:
                    raise

    async def clean(self):
        """Delete what was created through this client, and all pods and ReplicaSets. Namespaces stay."""
        doomed = [each for each in reversed(self._created) if each["kind"] not in ("Namespace", "Pod")]
        made = [*await self.list("apps/v1", "ReplicaSet"), *await self.list("v1", "Pod")]
        await asyncio.gather(*map(self.delete, made))
        for manifest in doomed:
            with suppress(RequestError):  # Its kind may have gone first.
                await self.delete(manifest)
        self._created.clear()

    async def node_of(self, pod):
        return (await self.get(pod))["spec"].get("nodeName")

    async def bound(self, pod):
        """Wait for the pod's node."""
        return await eventually(lambda: self.node_of(pod))

    async def refusal(self, pod):
        """Wait for the pod's PodScheduled=False condition."""

        async def condition():
            conditions = (await self.get(pod))["status"].get("conditions", ())
            return next(
                (c for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False")), None
            )

        return await eventually(condition)

    async def events(self, created):
        events = await self.list("events.k8s.io/v1", "Event", _namespace(created))
        return [event for event in events if event["regarding"].get("uid") == created["metadata"]["uid"]]

    async def path(self, manifest):
        collection = await self._collection(manifest["apiVersion"], manifest["kind"], _namespace(manifest))
        return f"{collection}/{manifest['metadata']['name']}"

    async def _collection(self, api_version, kind, namespace):
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if (api_version, kind) not in self._resources:
            for resource in (await self.request("GET", root))["resources"]:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        resource = self._resources[api_version, kind]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}"


def _namespace(manifest):
    return manifest["metadata"].get("namespace", "default")
