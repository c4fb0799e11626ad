"""Leader election on a Lease, by the same rules as client-go, so that the two can share one."""

import asyncio
import logging
import math
import random
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from kubesched.cluster._permissions import is_denial
from kubesched.cluster._seam import MAX_WRITE_SECONDS, Cluster, Request
from kubesched.config.v1._schema import LeaderElection
from kubesched.framework._handle import ApiError
from kubesched.objects import Manifest, Object, Struct

logger = logging.getLogger(__name__)
_EXTENDED_SECONDS = 300.0  # For how long after a slow write the Lease stays long.


class _LeaseSpec(Struct, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(Object, frozen=True):
    api_version, kind, plural = "coordination.k8s.io/v1", "Lease", "leases"
    spec: _LeaseSpec = _LeaseSpec()


class NotLeadingError(ApiError):
    """A write was stopped before it left."""

    def __init__(self) -> None:
        super().__init__(412, "this scheduler does not hold the Lease")


def fresh_time() -> float:
    """uvloop's clock stands still within an iteration, and the monotonic one while a machine is suspended."""
    clock = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if clock is None else time.clock_gettime(clock)


class Elector:
    """No clocks are compared: each side times the Lease from when it last saw it change.

    A rival waits `leaseDuration` from seeing a renewal. The leader stops `renewDeadline` after sending it,
    which is sooner.

    A write must be over before a rival can lead, so it gets no more time than is left of the Lease. When
    writes need more, as when a webhook hangs, the leader puts a longer duration in the Lease, which
    rivals honour.
    """

    def __init__(
        self, cluster: Cluster, settings: LeaderElection, name: str, clock: Callable[[], float] = fresh_time
    ) -> None:
        self.name = name
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._cluster, self._settings, self._clock = cluster, settings, clock
        self._lease: Lease | None = None
        self._changed = 0.0
        self._valid_until = -math.inf
        self._problem = ""
        self._vacant_at: str | None = None  # The version of a Lease that `look` found free; "" if absent.
        self.follows_nobody = False
        """Whether nobody has led since `look`, as far as can be known: a deleted Lease leaves no trace."""
        self._expires = -math.inf  # No rival leads before this.
        self._extended_until = -math.inf
        self._margin = min(1.0, (settings.lease_duration - settings.renew_deadline) / 2)
        self.slow_write_seconds = 0.9 * min(
            settings.lease_duration - settings.retry_period - self._margin, MAX_WRITE_SECONDS
        )
        """A write that takes this long may not fit into what is left of an ordinary Lease."""

    @property
    def leading(self) -> bool:
        return self._clock() < self._valid_until

    @property
    def holder(self) -> str:
        """Who had the Lease when it was last read, if anyone."""
        return self._lease.spec.holder_identity if self._lease else ""

    def check(self) -> None:
        if not self.leading:
            raise NotLeadingError

    def write_timeout(self) -> float:
        """How long the API server may take over a write that leaves now."""
        return min(self._expires - self._clock() - self._margin, MAX_WRITE_SECONDS)

    def covers(self, timeout: float) -> bool:
        """Whether a write with this timeout can still leave. Half of the margin is for connecting."""
        return self._clock() + timeout + self._margin / 2 <= self._expires

    def extend(self) -> float:
        """Make the Lease outlast the slowest write, for a while. Returns the seconds until that applies."""
        if not self.leading or self._long_duration <= self._settings.lease_duration:
            return 0
        if self._clock() >= self._extended_until:
            logger.warning(
                "Writes are slow; is an admission webhook not answering? Until they recover, the Lease %s "
                "lasts %.0f s, and so does a failover", self.name, self._long_duration,
            )  # fmt: skip
        self._extended_until = self._clock() + _EXTENDED_SECONDS
        in_force = self.write_timeout() == MAX_WRITE_SECONDS
        return 0 if in_force else self._settings.retry_period + self._margin

    @property
    def _long_duration(self) -> float:
        return MAX_WRITE_SECONDS + self._settings.retry_period + 2 * self._margin

    async def look(self) -> None:
        """Note whether the Lease is free. Errors are left for `acquire` to report."""
        with suppress(ApiError, TimeoutError, ValueError):
            async with asyncio.timeout(self._settings.retry_period):
                lease = await self._read()
                if not (lease and lease.spec.holder_identity):
                    self._vacant_at = _version(lease)

    async def acquire(self) -> None:
        rng = random.Random(self.identity)
        self._valid_until = -math.inf
        while True:
            self.follows_nobody = False
            won = await self._try(self._settings.renew_deadline)
            self._vacant_at = None
            if won:
                return
            await asyncio.sleep(self._settings.retry_period * rng.uniform(1, 1.2))

    async def keep(self) -> None:
        """Renew the Lease, and return once it is lost."""
        while self.leading:
            await asyncio.sleep(min(self._settings.retry_period, self._valid_until - self._clock()))
            if (left := self._valid_until - self._clock()) > 0:
                # One hung request must leave time for another.
                await self._try(min(left, self._settings.renew_deadline / 2))

    def stop(self) -> None:
        """Let no more writes out."""
        self._valid_until = -math.inf

    async def release(self, timeout: float) -> None:
        """Hand the Lease over at once, if it is still ours."""
        self.stop()
        with suppress(ApiError, TimeoutError, ValueError):
            async with asyncio.timeout(timeout):
                lease = await self._read()
                if lease and lease.spec.holder_identity == self.identity:
                    await self._write(lease, {"holderIdentity": "", "leaseDurationSeconds": 1})

    async def _try(self, timeout: float) -> bool:
        began = self._clock()
        wanted = self._long_duration if began < self._extended_until else self._settings.lease_duration
        # The Lease must not expire earlier than last promised: writes in flight rely on that.
        duration = max(wanted, self._expires - began)
        try:
            async with asyncio.timeout(timeout):
                won = await self._claim(math.ceil(duration))
        except (ApiError, TimeoutError, ValueError) as error:
            self._report(error)
            return False
        self._problem = ""
        self._valid_until = began + self._settings.renew_deadline if won else -math.inf
        self._expires = began + duration if won else -math.inf
        return self.leading

    async def _claim(self, seconds: int) -> bool:
        claim = {"holderIdentity": self.identity, "leaseDurationSeconds": seconds}
        if self.leading and self._lease:
            try:
                await self._write(self._lease, claim)
                return True
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
        lease = await self._read()
        holder = lease.spec.holder_identity if lease else ""
        if holder != self.identity:
            if self.leading:  # It was taken or deleted under us, and another may have scheduled since.
                return False
            # The last holder of a deleted Lease may still think that it leads.
            last = self._lease.spec if self._lease else _LeaseSpec()
            held = last.holder_identity not in ("", self.identity)
            if held and self._clock() < self._changed + last.lease_duration_seconds:
                return False
            self.follows_nobody = self._vacant_at == _version(lease)
            claim |= {
                "acquireTime": _now(),
                "leaseTransitions": lease.spec.lease_transitions + 1 if lease else 0,
            }
        await self._write(lease, claim)
        return True

    async def _read(self) -> Lease | None:
        try:
            data = await self._cluster.send(
                Request("get", Lease, self._settings.resource_namespace, self.name)
            )
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return self._observe(Lease.from_json(data))

    async def _write(self, lease: Lease | None, spec: Manifest) -> None:
        """The resource version makes an update fail if anyone else has written since we read."""
        body: Manifest = (
            lease.manifest()
            if lease
            else {"apiVersion": Lease.api_version, "kind": Lease.kind, "metadata": {"name": self.name}}
        )
        body["spec"] = {**body.get("spec", {}), **spec, "renewTime": _now()}
        verb, name = ("update", self.name) if lease else ("create", "")
        request = Request(verb, Lease, self._settings.resource_namespace, name, body=body)  # type: ignore[arg-type]
        self._observe(Lease.from_json(await self._cluster.send(request)))

    def _observe(self, lease: Lease) -> Lease:
        old, holder = self._lease.spec if self._lease else _LeaseSpec(), lease.spec.holder_identity
        if lease.spec != old:
            self._changed = self._clock()
        if holder not in ("", self.identity, old.holder_identity):
            logger.info("Standing by: %s holds the Lease %s", holder, lease.key)
        self._lease = lease
        return lease

    def _report(self, error: Exception) -> None:
        problem = str(error) or "no answer in time"
        expected = isinstance(error, ApiError) and (error.status == 409 or is_denial(error))
        if not expected and problem != self._problem:
            logger.warning("Cannot get or renew the Lease %s: %s", self.name, problem)
        self._problem = problem


def _version(lease: Lease | None) -> str:
    return lease.metadata.resource_version if lease else ""


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
