"""Following claims: waiting for one to change, and which pods name it."""

import asyncio
from collections.abc import Iterable
from weakref import WeakValueDictionary

from kubesched import Handle, Pod
from kubesched_plugins._dynamic_resources.claims.lookup import is_owned_by
from kubesched_plugins._dynamic_resources.objects import ResourceClaim


class ClaimChanges:
    def __init__(self, handle: Handle) -> None:
        self._events: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        handle.observe(ResourceClaim, self._changed)

    async def next(self, claims: Iterable[ResourceClaim]) -> None:
        """Wait until one of these claims appears in the store, changes or leaves it."""
        events = [self._events.setdefault(each.uid, asyncio.Event()) for each in claims]
        waits = [asyncio.ensure_future(each.wait()) for each in events]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()

    def _changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for claim in filter(None, (old, new)) if self._events else ():
            if event := self._events.pop(claim.uid, None):
                event.set()


class ClaimUsers:
    """Which claims only one pending pod has named. Pods that share a claim need its devices only once."""

    def __init__(self, handle: Handle) -> None:
        self._only_user: dict[str, str | None] = {}
        handle.observe(ResourceClaim, self._changed)

    def add(self, pod: Pod, claims: Iterable[ResourceClaim]) -> None:
        for claim in claims:
            if self._only_user.setdefault(claim.uid, pod.name) != pod.name:
                self._only_user[claim.uid] = None

    def is_only_user(self, pod: Pod, claim: ResourceClaim) -> bool:
        if claim.uid in self._only_user:
            return self._only_user[claim.uid] == pod.name
        return is_owned_by(pod, claim)

    def _changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if old and (new is None or new.uid != old.uid):
            self._only_user.pop(old.uid, None)
