"""Custom resources on the real API server."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from aiohttp import web

from tests.support.admin import Admin, RequestError, eventually
from tests.support.builders import manifest
from tests.support.proxy import status


def crd(kind, **served):
    """A definition of an `Object` subclass that accepts any field. The first version is the stored one."""
    group = kind.api_version.partition("/")[0]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [
        {"name": name, "served": on, "storage": index == 0, "schema": schema}
        for index, (name, on) in enumerate(served.items())
    ]
    names = {"kind": kind.kind, "plural": kind.plural}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    return manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{kind.plural}.{group}", spec=spec
    )


@asynccontextmanager
async def installed(admin, definition):
    """The kind is served inside the block, and is gone after it."""
    spec = definition["spec"]
    version = next(each["name"] for each in spec["versions"] if each["served"])

    async def is_served():
        try:
            found = await admin.request("GET", f"/apis/{spec['group']}/{version}")
        except RequestError:
            return False
        return any(each["name"] == spec["names"]["plural"] for each in found["resources"])

    async def is_gone():
        return not await admin.get(definition) and not await is_served()

    created = await admin.create(definition)
    try:
        await eventually(is_served)
        yield created
    finally:
        await admin.request("DELETE", await admin.path(definition))
        await eventually(is_gone)


@contextmanager
def installed_for_module(plane, *definitions):
    """`installed`, for a fixture that outlives each test's event loop."""

    async def enter():
        admin = await stack.enter_async_context(Admin(plane))
        for definition in definitions:
            await stack.enter_async_context(installed(admin, definition))

    stack = AsyncExitStack()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            runner.run(enter())
            yield
        finally:
            runner.run(stack.aclose())


def forbidding(plural):
    """For `FaultyProxy.intercept`: deny every request for a collection in RBAC's words."""
    refusal = {**status(403), "message": f'{plural} is forbidden: User "u" cannot list resource "{plural}"'}
    return lambda request: web.json_response(refusal, status=403) if request.path.endswith(plural) else None
