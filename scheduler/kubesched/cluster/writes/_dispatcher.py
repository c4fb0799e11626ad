"""Queueing and rate-limiting requests other than lists and watches."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from kubesched.cluster._seam import MAX_WRITE_SECONDS, Cluster, Request
from kubesched.cluster.writes._elector import Elector
from kubesched.framework._handle import ApiError

_MAX_SLOTS = 512  # Each takes a connection.
_THROTTLED_ATTEMPTS = 10
_MAX_RETRY_AFTER = 30.0
_MAX_YIELD_SECONDS, _YIELD_STEP_SECONDS = 1.0, 0.02


class TokenBucket:
    """`qps` requests a second on average and `burst` at once. Negative is no limit."""

    def __init__(self, qps: float, burst: int) -> None:
        self._qps, self._burst = qps, max(burst, 1)
        self._now = asyncio.get_running_loop().time
        self._tokens, self._filled = float(self._burst), self._now()

    async def take(self) -> None:
        if not self.take_nowait():
            self._tokens -= 1
            await asyncio.sleep(-self._tokens / self._qps)

    def take_nowait(self) -> bool:
        if self._qps < 0:
            return True
        now = self._now()
        self._tokens = min(self._burst, self._tokens + (now - self._filled) * self._qps)
        self._filled = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class _Slots:
    """How many requests may be in flight. A distant server gets as many more as are on the wire."""

    def __init__(self, least: int, rate: float, round_trip: Callable[[], float]) -> None:
        self._least, self._rate, self._round_trip = least, rate, round_trip
        self._taken, self._freed = 0, asyncio.Event()
        self.limit = self._wanted()

    @property
    def free(self) -> int:
        """Negative if the limit has fallen."""
        return self.limit - self._taken

    async def acquire(self) -> None:
        while self.free <= 0:
            self._freed.clear()
            await self._freed.wait()
        self._taken += 1

    def release(self) -> None:
        self._taken -= 1
        self._freed.set()

    def adjust(self) -> None:
        self.limit = self._wanted()

    def _wanted(self) -> int:
        return min(self._least + int(self._rate * self._round_trip()), _MAX_SLOTS)


class _DelayedError(ApiError):
    """A write was stopped before it left, to be sent with a shorter timeout."""

    def __init__(self) -> None:
        super().__init__(0, "connecting took too long for what is left of the Lease")


@dataclass(slots=True, eq=False)
class _Write:
    request: Request
    key: object
    background: bool
    reply: asyncio.Future[bytes]
    submitted: float
    sent: bool = False


class Dispatcher:
    """Sends requests under a rate limit: those with one key in order, and others side by side.

    Background requests, such as the status of a pod that does not fit, get one turn in four while others
    wait, so that ten thousand of them do not hold up a binding. A reply that nobody awaits any more
    withdraws its request, if that is still unsent.

    While the dispatcher `yields_to` has every slot busy and more waiting, a request here waits up to 1 s.
    """

    def __init__(
        self,
        cluster: Cluster,
        qps: float,
        burst: int,
        guard: Callable[[], None] | None = None,
        *,
        yields_to: "Dispatcher | None" = None,
        slots: int = 32,
        max_rate: float = 1000,  # Pods are decided no faster.
        round_trip: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self._cluster, self._guard, self._yields_to = cluster, guard, yields_to
        self.elector: Elector | None = None
        """Once set, each write gets a server-side timeout that ends before the Lease can change hands."""
        self._loop = asyncio.get_running_loop()
        self._bucket = TokenBucket(qps, burst)
        self._chains: dict[object, deque[_Write]] = {}  # Only the head of a chain is in a lane, or sent.
        self._urgent: deque[_Write] = deque()
        self._background: deque[_Write] = deque()
        self._turn = 0
        self._ready = asyncio.Event()
        self._slots = _Slots(slots, max_rate if qps < 0 else min(qps, max_rate), round_trip)
        self._drained = asyncio.Event()
        self._drained.set()

    @property
    def backlog(self) -> int:
        """How many keys have a request unanswered."""
        return len(self._chains)

    @property
    def concurrency(self) -> int:
        return self._slots.limit

    def urgent_backlog(self) -> int:
        """The same, leaving out the keys whose last request is a background one."""
        return sum(not chain[-1].background for chain in self._chains.values())

    def submit(
        self, request: Request, key: object = None, *, background: bool = False, supersede: bool = False
    ) -> asyncio.Future[bytes]:
        """With `supersede`, the key's last request is cancelled if it is an unsent background one."""
        reply: asyncio.Future[bytes] = self._loop.create_future()
        write = _Write(request, reply if key is None else key, background, reply, self._loop.time())
        chain = self._chains.setdefault(write.key, deque())
        if supersede and chain and chain[-1].background and not chain[-1].sent:
            old = chain[-1]
            old.reply.cancel()
            if background:  # Keep its turn, or a busy key would never get one.
                old.request, old.reply = request, reply
                return reply
            chain.pop().sent = True  # Its lane drops it.
        chain.append(write)
        self._drained.clear()
        if chain[0] is write:
            self._line_up(write)
        return reply

    def withdraw(self) -> None:
        """Cancel every request. Those already sent keep `drain` waiting until they are answered."""
        for chain in self._chains.values():
            for write in chain:
                write.reply.cancel()
        self._lane()

    async def drain(self) -> None:
        await self._drained.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as sending:
            while True:
                await self._slots.acquire()
                while self._lane() is None:
                    self._ready.clear()
                    await self._ready.wait()
                while self._gives_way():  # noqa: ASYNC110 (no one event ends it)
                    await asyncio.sleep(_YIELD_STEP_SECONDS)
                await self._bucket.take()
                if lane := self._lane():  # Chosen afresh: something urgent may have come meanwhile.
                    sending.create_task(self._send_on(self._next(lane)), name="request")
                else:
                    self._slots.release()

    def _gives_way(self) -> bool:
        other = self._yields_to
        if other is None or not (other._urgent and other._slots.free <= 0):
            return False
        lane = self._lane()
        return lane is not None and self._loop.time() < lane[0].submitted + _MAX_YIELD_SECONDS

    def _next(self, lane: deque[_Write]) -> _Write:
        self._turn += 1
        lane[0].sent = True
        return lane.popleft()

    def _lane(self) -> deque[_Write] | None:
        first, second = (
            (self._background, self._urgent) if self._turn % 4 == 3 else (self._urgent, self._background)
        )
        for lane in (first, second):
            while lane and lane[0].reply.cancelled():
                write = lane.popleft()
                if not write.sent:
                    self._finish(write)
        return first or second or None

    def _line_up(self, write: _Write) -> None:
        (self._background if write.background else self._urgent).append(write)
        self._ready.set()

    def _finish(self, write: _Write) -> None:
        chain = self._chains[write.key]
        chain.popleft()
        if chain:
            self._line_up(chain[0])
            return
        del self._chains[write.key]
        if not self._chains:
            self._drained.set()

    async def _send_on(self, write: _Write) -> None:
        """Under a backlog a task keeps its slot for the next request, which spares turns of the loop."""
        try:
            await self._send(write)
            while self._slots.free == 0 and (lane := self._lane()):
                if self._gives_way() or not self._bucket.take_nowait():
                    break
                await self._send(self._next(lane))
        finally:
            self._slots.release()

    async def _send(self, write: _Write) -> None:
        try:
            data = await self._attempts(write)
            if not write.reply.done():
                write.reply.set_result(data)
        except Exception as error:
            if not write.reply.done():
                write.reply.set_exception(error)
        finally:
            self._slots.adjust()
            self._finish(write)

    async def _attempts(self, write: _Write) -> bytes:
        """Retry only after a 429. The slot stays taken, which slows the others too."""
        request = write.request

        def guard() -> None:
            if write.reply.cancelled():
                raise ApiError(0, "withdrawn")
            if self._guard and not request.only_reads:
                self._guard()

        for _ in range(_THROTTLED_ATTEMPTS - 1):
            try:
                return await self._attempt(request, guard)
            except ApiError as error:
                if error.status != 429:
                    raise
                await asyncio.sleep(min(error.retry_after or 1, _MAX_RETRY_AFTER))
        return await self._attempt(request, guard)

    def _attempt(self, request: Request, guard: Callable[[], None]) -> Awaitable[bytes]:
        if request.only_reads:
            return self._cluster.send(request, guard)
        if self.elector:
            return self._send_under_lease(self.elector, request, guard)
        return self._cluster.send(request._replace(timeout=MAX_WRITE_SECONDS), guard)

    async def _send_under_lease(self, elector: Elector, request: Request, guard: Callable[[], None]) -> bytes:
        def in_time() -> None:
            guard()
            if not elector.covers(timeout):
                raise _DelayedError

        connecting = 0.0
        while True:
            timeout, began = max(elector.write_timeout() - connecting, 0.001), self._loop.time()
            try:
                reply = await self._cluster.send(request._replace(timeout=timeout), in_time)
            except _DelayedError:
                connecting = self._loop.time() - began
                continue
            except ApiError:  # At its timeout the API server answers 504, or just closes the connection.
                if self._loop.time() - began > elector.slow_write_seconds:
                    await asyncio.sleep(elector.extend())  # So that the caller's next attempt gets more time.
                raise
            if self._loop.time() - began > elector.slow_write_seconds:
                elector.extend()
            return reply
