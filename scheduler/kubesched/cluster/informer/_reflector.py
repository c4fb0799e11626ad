"""Keeping a copy of one kind of object in step with the cluster."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from itertools import islice
from typing import Generic, TypeAlias, TypeVar

import msgspec

from kubesched.cluster._permissions import is_denial
from kubesched.cluster._seam import Cluster
from kubesched.framework._handle import ApiError, Kind
from kubesched.objects import Struct

logger = logging.getLogger(__name__)
_Key: TypeAlias = tuple[str, str]
_FIRST_DELAY, _MAX_DELAY = 0.1, 3.0
_UNSERVED_DELAY = 10.0
_AT_ONCE = 100
T = TypeVar("T")


class _Identity(Struct, frozen=True):
    namespace: str = ""
    name: str = ""
    resource_version: str = ""


class _Identified(Struct, frozen=True):
    metadata: _Identity = _Identity()


_IDENTIFIED = msgspec.json.Decoder(_Identified)


class Reflector(Generic[Kind]):
    """Lists, then watches, and lists again when the watch cannot go on.

    `on_change(old, new)` hears of every difference, with None for an object that is not there. An object
    that was re-created under its name is a deletion and an addition. `on_served` hears whether the server
    has the kind at all; one that it lacks counts as empty, and is asked for again from time to time.
    """

    def __init__(
        self,
        cluster: Cluster,
        kind: type[Kind],
        on_change: Callable[[Kind | None, Kind | None], None],
        on_served: Callable[[bool], None],
    ) -> None:
        self.kind = kind
        self.objects: dict[_Key, Kind] = {}
        self.version = ""
        self.synced = asyncio.Event()
        self.problem: ApiError | None = None
        """Why the copy cannot be kept up to date at present."""
        self._cluster, self._on_change, self._on_served = cluster, on_change, on_served
        self._served = True
        self._listed = self.synced  # Set by the first list that begins after it was made.
        self._scope: asyncio.Timeout | None = None

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._scope:
                    await self._follow()

    async def catch_up(self) -> None:
        """Return once the copy holds everything that the server had at this call."""
        self._listed = listed = asyncio.Event()
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)
        await listed.wait()

    async def _follow(self) -> None:
        now = asyncio.get_running_loop().time
        listed, delay, waited_for = False, _FIRST_DELAY, self._listed
        while True:
            began, pause = now(), delay
            try:
                if not listed:
                    await self._list()
                    listed = True
                    self.synced.set()
                    waited_for.set()
                await self._watch()
            except ApiError as error:
                # Also 504: a server that was restored from a backup has not reached our version.
                listed = listed and error.status not in (404, 410, 504)
                pause = self._failed(error) or delay
                if error.status == 404:
                    self.synced.set()
                    waited_for.set()
            if now() - began > _MAX_DELAY:
                delay = _FIRST_DELAY
            else:
                await asyncio.sleep(pause)
                delay = min(2 * delay, _MAX_DELAY)

    async def _list(self) -> None:
        gone, token = set[_Key](), ""
        async for keys in _in_turns(self.objects, 50 * _AT_ONCE):  # Only this task changes them.
            gone.update(keys)
        while True:
            page = await self._cluster.list(self.kind, token)
            self._set_served(True)
            async for items in _in_turns(page.items):
                gone.difference_update([self._listed_as(data) for data in items])
            if not (token := page.token):
                break
        async for keys in _in_turns(gone):
            for key in keys:
                self._on_change(self.objects.pop(key), None)
        self.version, self.problem = page.version, None

    def _listed_as(self, data: bytes) -> _Key:
        identity = _IDENTIFIED.decode(data).metadata
        key = identity.namespace, identity.name
        known = self.objects.get(key)
        if known is None or known.metadata.resource_version != identity.resource_version:
            self._put(data)
        return key

    async def _watch(self) -> None:
        async with aclosing(self._cluster.watch(self.kind, self.version)) as batches:
            async for batch in batches:
                self.problem = None
                for type, data in batch:
                    if type in ("ADDED", "MODIFIED"):
                        self.version = self._put(data)
                        continue
                    identity = _IDENTIFIED.decode(data).metadata
                    self.version = identity.resource_version
                    if type == "DELETED" and (
                        old := self.objects.pop((identity.namespace, identity.name), None)
                    ):
                        self._on_change(old, None)
                await asyncio.sleep(0)  # Buffered data would not yield by itself.

    def _put(self, data: bytes) -> str:
        try:
            new = self.kind.from_json(data)
        except ValueError as error:
            identity = _IDENTIFIED.decode(data).metadata
            name = f"{identity.namespace}/{identity.name}".lstrip("/")
            logger.error("Passing over this version of %s %s: %s", self.kind.kind, name, error)
            return identity.resource_version
        key = new.metadata.namespace, new.metadata.name
        old, self.objects[key] = self.objects.get(key), new
        if old and old.metadata.uid != new.metadata.uid:
            self._on_change(old, None)
            old = None
        self._on_change(old, new)
        return new.metadata.resource_version

    def _failed(self, error: ApiError) -> float | None:
        """Report the failure once, and say how long to wait if that is known."""
        if error.status == 404:
            self._set_served(False)
            while self.objects:
                self._on_change(self.objects.popitem()[1], None)
            self.problem = None
            return _UNSERVED_DELAY
        if error.status != 410:
            if not is_denial(error) and (self.problem is None or self.problem.status != error.status):
                logger.warning("Cannot watch %s, and will keep trying: %s", self.kind.plural, error)
            self.problem = error
        return error.retry_after

    def _set_served(self, served: bool) -> None:
        if served != self._served:
            self._served = served
            self._on_served(served)


async def _in_turns(items: Iterable[T], size: int = _AT_ONCE) -> AsyncIterator[list[T]]:
    """In batches, with a turn for other tasks after each full one."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
        if len(batch) == size:
            await asyncio.sleep(0)
