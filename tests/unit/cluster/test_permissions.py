import asyncio
from contextlib import suppress

import pytest

from kubesched import ApiError
from kubesched.cluster._permissions import Permissions
from kubesched.cluster._seam import Request
from kubesched.objects import Pod

pytestmark = pytest.mark.looptime
REFUSED = ["the API server refuses the credentials (401)"]


class Answering:
    status = 200

    async def send(self, request, guard=None):
        if self.status != 200:
            raise ApiError(self.status, "no")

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
