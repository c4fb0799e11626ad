"""Keeping a copy of one kind of object in step with the cluster."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeAlias, TypeVar

import msgspec

from kubesched.cluster._permissions import is_denial
from kubesched.cluster._seam import Cluster, WatchEvent
from kubesched.cluster.informer._pager import pages
from kubesched.framework._handle import ApiError, Kind
from kubesched.objects import Struct
from kubesched.objects._object import api_version_of

logger = logging.getLogger(__name__)
_Key: TypeAlias = tuple[str, str]
_FIRST_DELAY, _MAX_DELAY = 0.1, 3.0
_UNSERVED_DELAY = 10.0
_AT_ONCE = 100
_QUICKLY_LISTED = 200  # For more objects it pays to ask only for what has changed, which takes a second.
T = TypeVar("T")


class _Identity(Struct, frozen=True):
    namespace: str = ""
    name: str = ""
    resource_version: str = ""


class _Identified(Struct, frozen=True):
    api_version: str = ""
    metadata: _Identity = _Identity()


_IDENTIFIED = msgspec.json.Decoder(_Identified)


@dataclass
class _Difference(Generic[Kind]):
    """How a complete list differs from the copy. Objects that are unchanged take no room in it."""

    gone: set[_Key]
    changed: deque[Kind] = field(default_factory=deque)
    version: str = ""
    served: bool = True
    forbidden: bool = False


class Reflector(Generic[Kind]):
    """Lists, then watches, and lists again when the watch cannot go on.

    `on_change(old, new)` is called for each change, with None for an object that is not there. An object
    that was re-created under its name is a deletion and an addition. A kind that the server lacks counts
    as empty, and is asked for again from time to time. So does an `optional` one that RBAC forbids.
    `on_access` is called when `served` or `forbidden` has changed.

    A list changes nothing until its last page has come, so the copy stays whole through any error. It is
    then applied over several turns of the event loop, inside `replacing()`, which can keep readers out.
    """

    def __init__(
        self,
        cluster: Cluster,
        kind: type[Kind],
        on_change: Callable[[Kind | None, Kind | None], None],
        on_access: Callable[[], None],
        replacing: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
    ) -> None:
        self.kind = kind
        self.objects: dict[_Key, Kind] = {}
        self.version = ""
        self.optional, self.served, self.forbidden = False, True, False
        self.synced = asyncio.Event()
        self.problem: ApiError | None = None
        """Why the copy cannot be kept up to date at present."""
        self.problem_since = 0.0
        """By the event loop's clock."""
        self._cluster, self._on_change, self._on_access = cluster, on_change, on_access
        self._replacing = replacing
        self._must_list = True
        # Callers of `catch_up`: those who came after the current list began, and those who came before.
        self._await_next_list: list[asyncio.Event] = []
        self._await_this_list: list[asyncio.Event] = []
        self._scope: asyncio.Timeout | None = None

    @property
    def _readable(self) -> bool:
        return self.served and not self.forbidden

    async def run(self) -> None:
        now, delay = asyncio.get_running_loop().time, _FIRST_DELAY
        while True:
            began, pause = now(), delay
            try:
                if self._await_next_list and not self._must_list and len(self.objects) > _QUICKLY_LISTED:
                    await self._replay()
                elif self._must_list or self._await_next_list:
                    await self._list()
                if not self._must_list:
                    async with self._until_catch_up():
                        await self._follow(self._cluster.watch(self.kind, self.version))
            except ApiError as error:
                # Also 504: a server that was restored from a backup has not reached our version.
                self._must_list |= error.status in (404, 410, 504)
                self._report(error)
                pause = error.retry_after or delay
                if self.optional and is_denial(error):  # The next list tells if only watching is forbidden.
                    self._must_list, pause = True, _UNSERVED_DELAY
            if not self._readable:
                pause = _UNSERVED_DELAY if self.problem is None else pause
            elif now() - began > _MAX_DELAY:  # It had been working, or has waited already.
                pause, delay = 0, _FIRST_DELAY
            if pause and not self._await_next_list:
                async with self._until_catch_up():
                    await asyncio.sleep(pause)
                delay = min(2 * delay, _MAX_DELAY)

    async def catch_up(self) -> None:
        """Return once the copy holds everything that the server had at this call."""
        self._await_next_list.append(listed := asyncio.Event())
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)
        await listed.wait()

    async def clear(self) -> None:
        """Once `run` has ended for good: release the callers that wait for a list, and drop every object."""
        self._await_this_list += self._await_next_list
        self._release_waiters()
        await self._remove(list(self.objects))

    @asynccontextmanager
    async def _until_catch_up(self) -> AsyncIterator[None]:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._await_next_list else None) as self._scope:
                    yield
        finally:
            self._scope = None

    def _begin_catching_up(self) -> None:
        self._must_list = True  # Until it has succeeded.
        self._await_this_list += self._await_next_list
        self._await_next_list = []

    async def _replay(self) -> None:
        self._begin_catching_up()
        async with self._until_catch_up():
            await self._follow(self._cluster.missed(self.kind, self.version))
            self._must_list = False
            self._release_waiters()

    async def _list(self) -> None:
        self._begin_catching_up()
        difference = None
        async with self._until_catch_up():
            difference = await self._fetch()
        if difference is None:
            return
        access = difference.served, difference.forbidden
        if difference.gone or difference.changed or access != (self.served, self.forbidden):
            async with self._replacing():  # Never interrupted by `catch_up`, which would leave it half done.
                await self._apply(difference)
        self.version, self.problem = difference.version, None
        self._must_list = not self._readable
        self._release_waiters()

    async def _fetch(self) -> _Difference[Kind]:
        try:
            listing = pages(self._cluster, self.kind, max_throttled=math.inf, on_retry=self._report)
            async with aclosing(listing):
                async for page, first in listing:
                    if first:
                        difference = _Difference[Kind](await self._keys(), version=page.version)
                    async for items in _in_turns(page.items):
                        for data in items:
                            self._compare(data, difference)
        except ApiError as error:
            if self.optional and is_denial(error):
                return _Difference(await self._keys(), version=self.version, forbidden=True)
            if error.status != 404:
                raise
            return _Difference(await self._keys(), version=self.version, served=False)
        return difference

    async def _keys(self) -> set[_Key]:
        keys = set[_Key]()
        async for some in _in_turns(self.objects, 50 * _AT_ONCE):  # Only this task changes them.
            keys.update(some)
        return keys

    def _compare(self, data: bytes, difference: _Difference[Kind]) -> None:
        if self.objects:
            listed = _IDENTIFIED.decode(data)
            key = listed.metadata.namespace, listed.metadata.name
            difference.gone.discard(key)
            known = self.objects.get(key)
            if (
                known
                and known.metadata.resource_version == listed.metadata.resource_version
                and (not known.fallback_versions or api_version_of(known) == listed.api_version)
            ):
                return
        if new := self._decoded(data):  # At once: the JSON as it comes is larger than what is kept.
            difference.changed.append(new)

    async def _apply(self, difference: _Difference[Kind]) -> None:
        # Binding cycles go on meanwhile, so a kind counts as served only while all of its objects are there.
        if difference.forbidden or not difference.served:
            self._set_access(difference)
        await self._remove(difference.gone)
        async for turn in _in_turns(range(len(difference.changed))):
            for _ in turn:
                self._put(difference.changed.popleft())
        self._set_access(difference)

    async def _remove(self, keys: Iterable[_Key]) -> None:
        async for some in _in_turns(keys):
            for key in some:
                self._on_change(self.objects.pop(key), None)

    def _release_waiters(self) -> None:
        self.synced.set()
        while self._await_this_list:
            self._await_this_list.pop().set()

    async def _follow(self, batches: AsyncGenerator[Sequence[WatchEvent], None]) -> None:
        async with aclosing(batches):
            async for batch in batches:
                self.problem = None
                for type, data in batch:
                    if type in ("ADDED", "MODIFIED") and (new := self._decoded(data)):
                        self._put(new)
                        self.version = new.metadata.resource_version
                        continue
                    identity = _identity(data)
                    self.version = identity.resource_version
                    if type == "DELETED" and (
                        old := self.objects.pop((identity.namespace, identity.name), None)
                    ):
                        self._on_change(old, None)

    def _decoded(self, data: bytes) -> Kind | None:
        try:
            return self.kind.from_json(data)
        except ValueError as error:
            identity = _identity(data)
            name = f"{identity.namespace}/{identity.name}".lstrip("/")
            logger.error("Passing over this version of %s %s: %s", self.kind.kind, name, error)
            return None

    def _put(self, new: Kind) -> None:
        key = new.metadata.namespace, new.metadata.name
        old, self.objects[key] = self.objects.get(key), new
        if old and old.metadata.uid != new.metadata.uid:
            self._on_change(old, None)
            old = None
        self._on_change(old, new)

    def _report(self, error: ApiError) -> None:
        if not self._readable:  # Its plugins stay off, so a new leader has nothing to wait for.
            self._release_waiters()
        if error.status not in (404, 410):
            if not is_denial(error) and (self.problem is None or self.problem.status != error.status):
                logger.warning("Cannot watch %s, and will keep trying: %s", self.kind.plural, error)
            if self.problem is None:
                self.problem_since = asyncio.get_running_loop().time()
            self.problem = error

    def _set_access(self, difference: _Difference[Kind]) -> None:
        if (difference.served, difference.forbidden) != (self.served, self.forbidden):
            self.served, self.forbidden = difference.served, difference.forbidden
            self._on_access()


def _identity(data: bytes) -> _Identity:
    try:
        return _IDENTIFIED.decode(data).metadata
    except msgspec.DecodeError as error:
        raise ApiError(0, f"garbled object: {error}") from None


async def _in_turns(items: Iterable[T], size: int = _AT_ONCE) -> AsyncIterator[list[T]]:
    """In batches, with a turn for other tasks after each full one."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
        if len(batch) == size:
            await asyncio.sleep(0)
