"""Keeping groups' Events and status up to date, for as long as this replica leads."""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import Generic

from kubesched import ApiError, Gang, Pod
from kubesched.objects import Manifest
from kubesched_plugins._gangs.members import GroupKey, Members, Traits, meets
from kubesched_plugins._gangs.reader import (
    INCOMPLETE,
    INVALID,
    SCHEDULED,
    UNSCHEDULABLE,
    Group,
    Reader,
    Verdict,
)

logger = logging.getLogger(__name__)
_COALESCE_SECONDS = 1.0
_RETRY_SECONDS = 10.0
_REPEAT_SECONDS = 240.0  # Events expire, so a group that is still refused gets its Event again.
_GROUPS_PER_TURN = 200


@dataclass
class _Reported:
    """What Events have said of a group."""

    verdict: Verdict | None = None
    time: float = 0.0
    warnings: set[str] = field(default_factory=set)


class Reporter(Generic[Group]):
    """The status follows from the group, its pods and its last attempt, so a new leader needs no history.

    A new group, its first rejection and its placement are reported at once. Other changes add up for a
    second. There is one write at a time, which leaves the rate limit to the bindings.
    """

    def __init__(self, reader: Reader[Group]) -> None:
        self._reader, self._index, self._handle = reader, reader.index, reader.handle
        self._due: dict[GroupKey, None] = {}
        self._has_due = asyncio.Event()
        self._timers: dict[GroupKey, asyncio.TimerHandle] = {}
        self._reported: dict[GroupKey, _Reported] = {}
        self._gained_binding: set[GroupKey] = set()
        self._lost_traits: set[GroupKey] = set()
        self._next_complaint = 0.0

    async def run(self) -> None:
        index = self._index
        index.member_listeners.append(self._member_changed)
        index.group_listeners.append(self._schedule)
        try:
            for key in (*index.members, *((group.namespace, group.name) for group in self._reader.store)):
                self._schedule(key, True)
            while True:
                await self._has_due.wait()
                self._has_due.clear()
                await self._report_due()
        finally:
            index.member_listeners.remove(self._member_changed)
            index.group_listeners.remove(self._schedule)
            index.rejections.clear()
            for timer in self._timers.values():
                timer.cancel()

    async def _report_due(self) -> None:
        for number, key in enumerate(list(self._due), 1):
            del self._due[key]
            await self._report(key)
            if not number % _GROUPS_PER_TURN:
                await asyncio.sleep(0)

    def _schedule(self, key: GroupKey, urgent: bool, delay: float = _COALESCE_SECONDS) -> None:
        if urgent:
            if timer := self._timers.pop(key, None):
                timer.cancel()
            self._due[key] = None
            self._has_due.set()
        elif key not in self._timers and key not in self._due:
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self._schedule, key, True)

    def _member_changed(self, key: GroupKey, old: Pod | None, new: Pod | None) -> None:
        members, urgent = self._reader.members(key), False
        if old and not old.node_name and new and new.node_name:
            self._gained_binding.add(key)
            urgent = self._newly_placed(key, members)
        if old and members.unbound and not old.finished and Traits.of(old) not in members.traits:
            self._lost_traits.add(key)
        if old is None and members.scheduler_names.total() == 1 and not self._reader.manages_empty_groups:
            urgent = True  # Its first pod may make the group ours.
        self._schedule(key, urgent)

    def _newly_placed(self, key: GroupKey, members: Members) -> bool:
        told = self._reported.get(key, _Reported()).verdict
        if (told and told.placed) or not (group := self._reader.group(key)):
            return False
        gang = self._reader.describe(group, key)
        return meets(members.placed, gang.min_members, gang.min_per_role)

    async def _report(self, key: GroupKey) -> None:
        reader, group, members = self._reader, self._reader.group(key), self._reader.members(key)
        gained_binding, lost_traits = key in self._gained_binding, key in self._lost_traits
        self._gained_binding.discard(key)
        self._lost_traits.discard(key)
        names = members.scheduler_names
        if group and names:
            self._reported.setdefault(key, _Reported())
        else:
            self._reported.pop(key, None)
        if not group or not (any(map(self._handle.serves, names)) if names else reader.manages_empty_groups):
            return
        if lost_traits:  # That may end a disagreement, and a pending pod's deletion is no queueing event.
            self._handle.activate([pod for pod in members.pods.values() if not pod.node_name])
        gang = reader.describe(group, key)
        verdict = self._verdict(group, key, gang, members)
        if reported := self._reported.get(key):
            for warning in reader.warnings(group, members, gang.topology):
                if warning not in reported.warnings:
                    reported.warnings.add(warning)
                    self._handle.record_event(group, "FieldIgnored", f"{gang.name}: {warning}", warning=True)
            self._record(group, verdict, reported, gained_binding)
        if status := reader.status(group, members, verdict):
            await self._write(key, group, status)

    def _record(
        self, group: Group, verdict: Verdict | None, reported: _Reported, gained_binding: bool
    ) -> None:
        changed, reported.verdict = verdict != reported.verdict, verdict
        if verdict is None:
            return
        now = self._handle.now().timestamp()
        if verdict.placed:
            is_news = changed and gained_binding  # Otherwise an earlier leader has placed it, and said so.
        else:
            is_news = changed or now - reported.time >= _REPEAT_SECONDS
        if is_news:
            reported.time = now
            self._handle.record_event(group, verdict.reason, verdict.message, warning=not verdict.placed)

    def _verdict(self, group: Group, key: GroupKey, gang: Gang, members: Members) -> Verdict | None:
        """None if the group has no pod that waits, or has not been tried yet."""
        if meets(members.placed, gang.min_members, gang.min_per_role):
            self._index.rejections.pop(key, None)
            return Verdict(True, SCHEDULED, f"{gang.name}: the pods that it needs have been placed")
        if not members.unbound:
            return None
        if obstacle := self._reader.obstacle(group, key):
            return Verdict(False, INVALID, f"{gang.name}: {obstacle}")
        if members.present.total() < gang.min_members:
            return Verdict(
                False, INCOMPLETE, f"{gang.name}: it has fewer than the {gang.min_members} pods that it needs"
            )
        for role, needed in gang.min_per_role.items():
            if members.present[role] < needed:
                why = f"it has fewer than the {needed} pods that it needs as {role}"
                return Verdict(False, INCOMPLETE, f"{gang.name}: {why}")
        rejection = self._index.rejections.get(key)
        return Verdict(False, UNSCHEDULABLE, rejection) if rejection else None

    async def _write(self, key: GroupKey, group: Group, status: Manifest) -> None:
        # A merge patch replaces the list of conditions, so it must not land on a newer version.
        patch = {"metadata": {"resourceVersion": group.metadata.resource_version}, "status": status}
        try:
            written = await self._handle.api.patch(group, patch, subresource=self._reader.status_subresource)
        except ApiError as error:
            outdated = error.status in (404, 409)
            self._schedule(key, False, _COALESCE_SECONDS if outdated else _RETRY_SECONDS)
            if not outdated and error.status != 412:  # A lost Lease is logged elsewhere.
                self._complain(group, str(error))
            return
        if written.metadata.resource_version == group.metadata.resource_version:
            self._complain(group, "the API server dropped it; check the definition of the kind")
        self._reader.store.assume(written)

    def _complain(self, group: Group, why: str) -> None:
        """Once a minute at most, since the cause is usually the same for all groups."""
        if (now := self._handle.now().timestamp()) >= self._next_complaint:
            self._next_complaint = now + 60
            logger.warning("Cannot write the status of %s %s: %s", group.kind, group.key, why)
