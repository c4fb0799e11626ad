"""Recording Kubernetes Events."""

import asyncio
import logging
import socket
import time
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial

from kubesched.cluster._seam import Request
from kubesched.cluster.writes._dispatcher import Dispatcher
from kubesched.framework._handle import ApiError
from kubesched.objects import Manifest, Object
from kubesched.objects._object import api_version_of

logger = logging.getLogger(__name__)

_MAX_BACKLOG = 10_000
_MAX_SERIES = 16_384
_NOTE_BYTES = 1024
_SERIES_SECONDS = 360.0  # A series ends after this long without a repeat.
_REFRESH_SECONDS = 60.0


class Event(Object, frozen=True):
    api_version = "events.k8s.io/v1"
    kind = "Event"
    plural = "events"


@dataclass(slots=True)
class _Series:
    body: Manifest
    seen: float
    count: int = 1
    written: int = 1
    observed: str = ""


class Recorder:
    """Writes Events under a rate limit of their own, and drops them rather than let them pile up.

    Repeats fold into a series: the first repeat is written at once, and later counts once a minute.
    """

    def __init__(self, dispatcher: Dispatcher, on_shed: Callable[[], None] = lambda: None) -> None:
        self.only: Collection[str] | None = None
        """If set, Events with other reasons are dropped."""
        self._dispatcher, self._on_shed = dispatcher, on_shed
        self._now = asyncio.get_running_loop().time
        self._host = socket.gethostname()
        self._series: OrderedDict[tuple[object, ...], _Series] = OrderedDict()
        self._name_suffix = 0
        self._warned = False
        self._used = asyncio.Event()

    def record(
        self,
        controller: str,
        regarding: Object,
        reason: str,
        note: str,
        *,
        action: str,
        warning: bool = False,
        related: Object | None = None,
        repeats: bool = True,
    ) -> None:
        if self.only is not None and reason not in self.only:
            return
        self._used.set()
        note = _shortened(note)
        key = (controller, regarding.uid, reason, action, note)
        moment = time.time_ns()
        observed = f"{_second(moment // 10**9)}.{moment // 1000 % 10**6:06}Z"
        if repeats and (series := self._series.get(key)):
            series.count, series.seen, series.observed = series.count + 1, self._now(), observed
            self._series.move_to_end(key)
            if series.count == 2:
                self._refresh(series)
            return
        self._name_suffix = max(self._name_suffix + 1, moment)
        body = {
            "apiVersion": Event.api_version,
            "kind": Event.kind,
            "metadata": {
                "name": f"{regarding.name[:236].rstrip('.-')}.{self._name_suffix:x}",
                "namespace": regarding.namespace or "default",
            },
            "eventTime": observed,
            "reportingController": controller,
            "reportingInstance": f"{controller}-{self._host}"[:128],
            "action": action,
            "reason": reason,
            "regarding": _reference(regarding),
            "note": note,
            "type": "Warning" if warning else "Normal",
        }
        if related:
            body["related"] = _reference(related)
        self._create(body)
        if repeats:
            self._series[key] = _Series(body, self._now())
            if len(self._series) > _MAX_SERIES:
                self._refresh(self._series.popitem(last=False)[1])

    async def run(self) -> None:
        while True:
            if not self._series:  # An idle timer would tick through all of a simulation's months.
                self._used.clear()
                await self._used.wait()
            await asyncio.sleep(_REFRESH_SECONDS)
            self._warned = False
            for key, series in list(self._series.items()):
                self._refresh(series)
                if self._now() - series.seen > _SERIES_SECONDS:
                    del self._series[key]

    def _create(self, body: Manifest) -> None:
        self._submit(Request("create", Event, body["metadata"]["namespace"], body=body), body)

    def _refresh(self, series: _Series) -> None:
        if series.count > series.written:
            series.written = series.count
            patch = {"series": {"count": series.count, "lastObservedTime": series.observed}}
            metadata = series.body["metadata"]
            self._submit(
                Request("patch", Event, metadata["namespace"], metadata["name"], body=patch), series.body
            )

    def _submit(self, request: Request, event: Manifest) -> None:
        if self._dispatcher.backlog >= _MAX_BACKLOG:
            self._on_shed()
            return
        reply = self._dispatcher.submit(request, event["metadata"]["name"])
        reply.add_done_callback(partial(self._sent, request, event))

    def _sent(self, request: Request, event: Manifest, reply: asyncio.Future[bytes]) -> None:
        error = None if reply.cancelled() else reply.exception()
        if error is None:
            return
        status = error.status if isinstance(error, ApiError) else 0
        if status == 404 and request.verb == "patch":  # It expired, or was shed.
            self._create({**event, **(request.body or {})})
        elif status not in (403, 412) and not self._warned:  # A denial or a lost Lease is logged elsewhere.
            self._warned = True
            logger.warning("Cannot record Events: %s", error)


@lru_cache(maxsize=1)
def _second(since_1970: int) -> str:
    return datetime.fromtimestamp(since_1970, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def _reference(obj: Object) -> Manifest:
    metadata = obj.metadata
    return {
        "apiVersion": api_version_of(obj),
        "kind": obj.kind,
        "namespace": metadata.namespace,
        "name": metadata.name,
        "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
    }


def _shortened(note: str) -> str:
    data = note.encode(errors="replace")
    return (
        data.decode()
        if len(data) <= _NOTE_BYTES
        else data[: _NOTE_BYTES - 4].decode(errors="ignore") + " ..."
    )
