"""The reflectors of one scheduler, and where their news goes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from kubesched.cluster._seam import Cluster
from kubesched.cluster.informer._reflector import Reflector
from kubesched.engine._context import Context
from kubesched.framework._events import Change
from kubesched.objects import Node, Object, Pod
from kubesched.state.queue._pending import Event

logger = logging.getLogger(__name__)


class Watches:
    def __init__(self, cluster: Cluster, context: Context) -> None:
        self.reflectors: dict[type[Object], Reflector[Any]] = {}
        self.started = False
        self.relay = self.apply
        """Hears of every change. A dry run puts itself here, and applies them in its own time."""
        self._cluster, self._context = cluster, context
        self._tasks: dict[type[Object], asyncio.Task[None]] = {}
        self._clearing: dict[type[Object], asyncio.Task[None]] = {}
        self._replacing = False
        self._users: dict[type[Object], set[str]] = {}
        self._unserved: set[str] = set()
        for kind in (Node, Pod):
            self._reflect(kind)

    def add(self, plugin: str, kinds: Iterable[type[Object]], *, stored: bool = True) -> None:
        """Watch these kinds for a plugin. Pods and nodes get a store only if it is going to read that."""
        stores = self._context.cache.stores
        for kind in kinds:
            self._users.setdefault(kind, set()).add(plugin)
            self._reflect(kind)
            if kind not in stores and (stored or kind not in (Node, Pod)):
                stores[kind].on_restore = partial(self._restored, kind)
                stores[kind].served = self.reflectors[kind].served
                for obj in self.reflectors[kind].objects.values():
                    stores[kind].put(obj)

    def keep_only(self, kinds: Iterable[type[Object]]) -> None:
        """Stop watching the other kinds. Their stores stay, for observers, and empty in the background."""
        for kind in self.reflectors.keys() - {Node, Pod, *kinds}:
            reflector = self.reflectors.pop(kind)
            del self._users[kind]
            if not reflector.served:  # If the kind comes back, its next reflector finds out for itself.
                self._set_served(kind, True)
            if task := self._tasks.pop(kind, None):
                task.cancel()
                earlier = filter(None, (task, self._clearing.get(kind)))
                self._clearing[kind] = self._context.in_background(
                    _clear(reflector, [*earlier]), f"forget {kind.plural}"
                )
        self._unserved &= {kind.api_version for kind, each in self.reflectors.items() if not each.served}

    def start(self) -> None:
        """Start the reflectors that are not running yet."""
        self.started = True
        for kind, reflector in self.reflectors.items():
            if kind not in self._tasks:
                self._tasks[kind] = self._context.task_group.create_task(
                    self._run(reflector), name=f"watch {kind.plural}"
                )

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
            self._changed(kind, old, new)
        else:
            self._context.snapshot.apply(self._changed, kind, old, new)

    async def _run(self, reflector: Reflector[Any]) -> None:
        if clearing := self._clearing.get(reflector.kind):  # Or it would remove what this one has listed.
            await asyncio.wait([clearing])
        await reflector.run()

    @asynccontextmanager
    async def _between_cycles(self) -> AsyncIterator[None]:
        """Keep cycles out while a complete list is applied. No request is awaited meanwhile."""
        async with self._context.snapshot:
            self._replacing = True
            try:
                yield
            finally:
                self._replacing = False

    def _reflect(self, kind: type[Object]) -> None:
        if kind not in self.reflectors:

            def on_change(old: Object | None, new: Object | None) -> None:
                self.relay(kind, old, new)

            self.reflectors[kind] = Reflector(
                self._cluster, kind, on_change, partial(self._served, kind), self._between_cycles
            )

    def _changed(self, kind: type[Object], old: Any, new: Any) -> None:
        store, intake = self._context.cache.stores.get(kind), self._context.intake
        if store is not None:
            store.put(new) if new else store.remove(old)
        if kind is Pod:
            intake.pod_changed(old, new)
        elif kind is Node:
            intake.node_changed(old, new)
        else:
            intake.object_changed(kind, old, new)

    def _restored(self, kind: type[Object], assumed: Object, watched: Object) -> None:
        context = self._context
        # A trial only undoes its own assumptions. A binding that fails meanwhile frees something real.
        if not (context.cache.in_trial and context.snapshot.holder is asyncio.current_task()):
            context.queue.notify(Event(kind, Change.OTHER, assumed, watched))

    def _set_served(self, kind: type[Object], served: bool) -> None:
        if (store := self._context.cache.stores.get(kind)) is not None:
            store.served = served

    def _served(self, kind: type[Object], served: bool) -> None:
        self._set_served(kind, served)
        # No event need concern the pods that were held back on the old answer, or before there was one.
        self._context.snapshot.apply(self._context.queue.retry_all)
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
