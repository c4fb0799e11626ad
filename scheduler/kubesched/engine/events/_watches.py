"""The reflectors of one scheduler, and the delivery of their changes to the cache."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Set
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeAlias

from kubesched.cluster._permissions import Permissions, why_forbidden
from kubesched.cluster.informer._reflector import Reflector
from kubesched.engine._tasks import Tasks
from kubesched.engine.events._handlers import EventHandlers
from kubesched.objects import Node, Object, Pod
from kubesched.objects._object import describe_kind
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._lock import CycleLock

logger = logging.getLogger(__name__)
Deliver: TypeAlias = Callable[[type[Object], Object | None, Object | None], None]


class Watches:
    def __init__(
        self, cluster: Permissions, cache: Cache, lock: CycleLock, handlers: EventHandlers, tasks: Tasks
    ) -> None:
        self.reflectors: dict[type[Object], Reflector[Any]] = {}
        self.started = False
        self._cluster, self._stores, self._lock, self._handlers = cluster, cache.stores, lock, handlers
        self._in_background = tasks.in_background
        self._deliver: Deliver = self.apply
        self._tasks: dict[type[Object], asyncio.Task[None]] = {}
        self._clearing: dict[type[Object], asyncio.Task[None]] = {}
        self._replacing = False
        self._users: dict[type[Object], set[str]] = {}
        self._unserved: set[str] = set()
        for kind in (Node, Pod):
            self._reflect(kind)

    @property
    def optional(self) -> Set[type[Object]]:
        return self._cluster.optional

    def add(self, plugin: str, kinds: Iterable[type[Object]], *, stored: bool = True) -> None:
        """Watch these kinds for a plugin. Without `stored`, it only wants their events.

        Then pods and nodes get no ObjectStore, and an optional kind stays optional.
        """
        for kind in kinds:
            self._users.setdefault(kind, set()).add(plugin)
            self._reflect(kind)
            if stored:
                self._set_optional(kind, False)
            if stored or kind not in (Node, Pod):
                self._store(kind)

    def add_optional(self, kind: type[Object]) -> None:
        """Watch a kind that may be forbidden, unless something else requires it."""
        if kind not in self.reflectors:
            self._reflect(kind)
            self._set_optional(kind, True)
        self._store(kind)

    def require_only(self, kinds: Iterable[type[Object]]) -> None:
        """Let every other kind count as empty if it is forbidden. Only for an engine that never schedules."""
        for kind in self.reflectors.keys() - set(kinds):
            self._set_optional(kind, True)

    def keep_only(self, kinds: Iterable[type[Object]]) -> None:
        """Stop watching the other kinds. Their stores stay, for observers, and empty in the background."""
        for kind in self.reflectors.keys() - {Node, Pod, *kinds}:
            reflector = self.reflectors.pop(kind)
            self._users.pop(kind, None)
            self._cluster.optional.discard(kind)
            # If the kind comes back, its next reflector finds out for itself.
            self._show_access(kind, served=True, forbidden=False)
            if task := self._tasks.pop(kind, None):
                task.cancel()
                earlier = filter(None, (task, self._clearing.get(kind)))
                self._clearing[kind] = self._in_background(
                    _clear(reflector, [*earlier]), f"forget {kind.plural}"
                )
        self._unserved &= {kind.api_version for kind, each in self.reflectors.items() if not each.served}

    def start(self, deliver: Deliver | None = None) -> None:
        """Start the reflectors that are not running yet. `deliver` gets their changes, to `apply` later."""
        self.started, self._deliver = True, deliver or self._deliver
        for kind, reflector in self.reflectors.items():
            if kind not in self._tasks:
                self._tasks[kind] = self._in_background(self._run(reflector), f"watch {kind.plural}")

    @property
    def tasks(self) -> Iterable[asyncio.Task[None]]:
        return self._tasks.values()

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def synced(self) -> None:
        for reflector in list(self.reflectors.values()):
            await reflector.synced.wait()

    async def catch_up(self) -> None:
        """Return once the cache holds all that the API server had at this call."""
        await asyncio.gather(*(reflector.catch_up() for reflector in self.reflectors.values()))

    def never_listed(self) -> list[type[Object]]:
        reflectors: Mapping[type[Object], Reflector[Any]] = self.reflectors if self.started else {}
        return [kind for kind, each in reflectors.items() if not each.version and not each.synced.is_set()]

    def apply(self, kind: type[Object], old: Object | None, new: Object | None) -> None:
        if self._replacing:  # No cycle is running, and buffered changes would all be applied in one turn.
            self._handlers.changed(kind, old, new)
        else:
            self._lock.apply(self._handlers.changed, kind, old, new)

    async def _run(self, reflector: Reflector[Any]) -> None:
        if clearing := self._clearing.get(reflector.kind):  # It would remove the newly listed objects.
            await asyncio.wait([clearing])
        await reflector.run()

    @asynccontextmanager
    async def _between_cycles(self) -> AsyncIterator[None]:
        """Keep cycles out while a complete list is applied. No request is awaited meanwhile."""
        async with self._lock:
            self._replacing = True
            try:
                yield
            finally:
                self._replacing = False

    def _reflect(self, kind: type[Object]) -> None:
        if kind not in self.reflectors:

            def on_change(old: Object | None, new: Object | None) -> None:
                self._deliver(kind, old, new)

            self.reflectors[kind] = Reflector(
                self._cluster, kind, on_change, partial(self._access_changed, kind), self._between_cycles
            )

    def _restored(self, kind: type[Object], assumed: Object, watched: Object) -> None:
        self._lock.apply(self._handlers.restored, kind, assumed, watched)

    def _store(self, kind: type[Object]) -> None:
        if kind not in self._stores:
            store, reflector = self._stores[kind], self.reflectors[kind]
            store.on_restore = partial(self._restored, kind)
            self._show_access(kind, reflector.served, reflector.forbidden)
            for obj in reflector.objects.values():
                store.put(obj)

    def _set_optional(self, kind: type[Object], optional: bool) -> None:
        self.reflectors[kind].optional = optional
        (self._cluster.optional.add if optional else self._cluster.optional.discard)(kind)

    def _show_access(self, kind: type[Object], served: bool, forbidden: bool) -> None:
        if (store := self._stores.get(kind)) is not None:
            store.served, store.forbidden = served, why_forbidden(kind) if forbidden else ""

    def _access_changed(self, kind: type[Object]) -> None:
        reflector = self.reflectors[kind]
        self._show_access(kind, reflector.served, reflector.forbidden)
        # Pods may have been rejected because of the old state, and no event would requeue them.
        self._lock.apply(self._handlers.retry_all)
        if not reflector.optional:
            self._log_served(kind, reflector.served)
        elif not reflector.served:
            logger.info("The API server does not serve %s", describe_kind(kind))
        elif not reflector.forbidden:  # `Permissions` reports that.
            logger.info("Now reading %s", describe_kind(kind))

    def _log_served(self, kind: type[Object], served: bool) -> None:
        api, users = kind.api_version, ", ".join(sorted(self._users.get(kind, ())))
        if served and api in self._unserved:
            self._unserved.remove(api)
            logger.info("The API server now serves %s, so %s is on", api, users)
        elif not served and api not in self._unserved:
            self._unserved.add(api)
            logger.warning(
                "The API server does not serve %s, so %s is off; pods that need it stay pending", api, users
            )


async def _clear(reflector: Reflector[Any], after: list[asyncio.Task[None]]) -> None:
    await asyncio.wait(after)
    await reflector.clear()
