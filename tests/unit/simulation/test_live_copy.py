import pytest

from kubesched.cluster._seam import Page
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError
from kubesched.objects import Node
from kubesched.simulation.input._live import LiveCluster
from tests.support.builders import node

pytestmark = pytest.mark.looptime


class Paged(MemoryCluster):
    """Three nodes, one to a page. The last page fails with each of these statuses in turn."""

    def __init__(self, *failures):
        super().__init__()
        self.failures = list(failures)
        for name in "abc":
            self.put(node(name))

    async def list(self, kind, token=""):
        items, version, _ = await super().list(kind)
        start = int(token or 0)
        if start == 2 and self.failures:
            raise ApiError(self.failures.pop(0), "not now")
        return Page(items[start : start + 1], version, str(start + 1) if start < 2 else "")


async def names(live):
    await live.copy([Node], copy := MemoryCluster())
    return [each["metadata"]["name"] for each in copy.all(Node)]


async def test_a_list_that_is_cut_short_goes_on_or_starts_again():
    assert await names(LiveCluster(Paged(410, 429, 0, 503), "host")) == ["a", "b", "c"]


async def test_the_pages_of_an_expired_list_are_discarded():
    class Changing(Paged):
        async def list(self, kind, token=""):
            if token == "2" and self.failures:
                self.remove(node("a"))
                self.put(node("d"))
            return await super().list(kind, token)

    assert await names(LiveCluster(Changing(410), "host")) == ["b", "c", "d"]


@pytest.mark.parametrize("failures", [[0] * 5, [503] * 5, [429] * 11, [410] * 3, [401]])
async def test_half_a_list_is_never_taken_for_the_whole(failures):
    with pytest.raises(InputError, match="cannot list nodes at host: not now"):
        await names(LiveCluster(Paged(*failures), "host"))


async def test_a_second_copy_is_of_the_same_moment():
    live = LiveCluster(cluster := Paged(), "host")
    first = await names(live)
    cluster.remove(node("a"))
    assert await names(live) == first
