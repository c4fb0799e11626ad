import asyncio
from contextlib import suppress

import pytest

from kubesched import ApiError
from kubesched.cluster._permissions import Permissions
from kubesched.cluster._seam import Request
from kubesched.objects import Object, Pod

pytestmark = pytest.mark.looptime
REFUSED = ["the API server refuses the credentials (401)"]


class Answering:
    status, message = 200, "no"

    async def send(self, request, guard=None):
        if self.status != 200:
            raise ApiError(self.status, self.message)

    async def watch(self, kind, version):
        while True:
            yield ()


async def answered(permissions, *statuses, every):
    for permissions._cluster.status in statuses:
        with suppress(ApiError):
            await permissions.send(Request("get", Pod))
        await asyncio.sleep(every)
    return permissions.problems()


@pytest.mark.parametrize(
    ("statuses", "every", "expected"),
    [
        ([401] * 20, 0.1, []),
        ([401], 600, []),
        ([401, 401, 200, 401, 401], 6, []),
        ([401, 401, 401], 6, REFUSED),
        ([401, 0, 503, 401, 0], 6, REFUSED),
        ([401, 401, 401, 200], 6, []),
        ([401, 401, 401, 409], 6, []),
    ],
)
async def test_only_lasting_401s_are_a_problem(statuses, every, expected):
    assert await answered(Permissions(Answering()), *statuses, every=every) == expected


async def test_a_watch_that_was_already_open_does_not_hide_them():
    permissions = Permissions(Answering())
    await anext(watch := permissions.watch(Pod, "1"))
    await answered(permissions, 401, 401, every=20)
    await anext(watch)
    assert permissions.problems() == REFUSED
    await watch.aclose()


class Claim(Object, frozen=True):
    api_version, kind, plural = "resource.k8s.io/v1", "ResourceClaim", "resourceclaims"


async def test_a_422_for_the_binding_of_claims_is_a_missing_permission(caplog):
    permissions = Permissions(server := Answering())

    async def problems_after(status, message=""):
        server.status, server.message = status, message
        with suppress(ApiError):
            await permissions.send(Request("update", Claim, "default", "gpu", "status"))
        return permissions.problems()

    rule = '{apiGroups: ["resource.k8s.io"], resources: [resourceclaims/binding], verbs: [update]}'
    refusal = 'status.allocation: Forbidden: ... requires resource="resourceclaims/binding", verb="update"'
    assert await problems_after(422, "status.allocation: Invalid value") == []
    for status, message in ((422, refusal), (422, refusal), (409, "conflict")):
        assert await problems_after(status, message) == [f"missing permission: {rule}"]
    assert [rule in each for each in caplog.messages] == [True]
    assert await problems_after(200) == []
