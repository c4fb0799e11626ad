"""What the plugins that read groups have in common."""

import asyncio
import logging
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from heapq import nsmallest
from typing import Any, ClassVar

from kubesched import Change, Gang, Node, Plugin, Pod, Status, Topics, WakeOn
from kubesched.objects import Object
from kubesched_plugins._gangs import kueue
from kubesched_plugins._gangs.job_sort import JobOrder
from kubesched_plugins._gangs.members import GroupKey, SucceededPod, meets
from kubesched_plugins._gangs.priority import PriorityClass
from kubesched_plugins._gangs.reader import Reader
from kubesched_plugins._gangs.reporter import Reporter

logger = logging.getLogger(__name__)
_SMALL = 32  # Adding up a larger gang's requests for each of its pods would be quadratic.


class GangPlugin(Plugin):
    """A subclass calls `_read` from its `setup`."""

    watches: ClassVar[tuple[type[Object], ...]] = (Pod,)

    def _read(self, *readers: Reader[Any]) -> None:
        self._readers: Sequence[Reader[Any]] = readers
        self.gang_markings = [reader.marking for reader in readers]
        for reader in readers:
            self.handle.shared(JobOrder).add(reader)

    def gang(self, pod: Pod) -> Gang | Status | None:
        for reader in self._readers:
            if (key := reader.key_of(pod)) and not reader.exempt(pod):
                return _gang(reader, key)
        return None

    def sign(self, pod: Pod) -> Hashable:
        return None if any(reader.key_of(pod) for reader in self._readers) else ()

    def wake_on(self) -> Iterable[WakeOn]:
        return [event for reader in self._readers for event in _events(reader)]

    async def while_leading(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for reader in self._readers:
                tasks.create_task(Reporter(reader).run())

    def _no_op(self, *_: object) -> None:
        """For extension points that configurations enable, but that only the upstream plugin needs."""


def _gang(reader: Reader[Any], key: GroupKey) -> Gang | Status | None:
    """Its cost does not grow with the number of members."""
    if (group := reader.group(key)) is None:
        return Status.unresolvable(_why_missing(reader, key))
    gang, members = reader.describe(group, key), reader.members(key)
    for warning in reader.warnings(group, members, gang.topology):
        if warning not in members.logged:
            members.logged.add(warning)
            logger.warning("%s: %s", gang.name, warning)
    if obstacle := reader.obstacle(group, key):
        return Status.unresolvable(f"{gang.name}: {obstacle}")
    topology = kueue.topology(members, gang.topology)
    if (
        not (gang.min_members or gang.min_per_role or gang.min_resources or topology)
        and gang.priority is None
    ):
        return None
    return replace(
        gang,
        members=members.pods.values(),
        succeeded=members.succeeded.values(),
        topology=topology,
        # Without a minimum the pods are placed one by one, and the first would choose the domain for all.
        min_members=max(gang.min_members, 1 if topology else 0),
        on_rejected=partial(_rejected, reader, key),
    )


def _why_missing(reader: Reader[Any], key: GroupKey) -> str:
    kind, store = reader.kind, reader.store
    name = f"{kind.kind} {key[0]}/{key[1]}"
    if store.forbidden:
        return f"the pod needs {name}, but {store.forbidden}"
    if not store.served:
        versions = " or ".join(sorted((kind.api_version, *kind.fallback_versions)))
        return f"the pod needs {name}, but the API server does not serve {versions}"
    return f"waiting for {name} to be created"


async def _rejected(reader: Reader[Any], key: GroupKey, why: str) -> None:
    index = reader.index
    if reader.members(key).unbound:
        first, index.rejections[key] = key not in index.rejections, why
        index.touch(key, urgent=first)


def _events(reader: Reader[Any]) -> Iterator[WakeOn]:
    """Waiting pods are filed by group, so a change costs nothing to the members of other groups."""

    def by_group(pod: Pod) -> list[GroupKey]:
        return [key] if (key := reader.key_of(pod)) else []

    def by_object(pod: Pod) -> list[GroupKey]:
        return [key[:2] for key in by_group(pod)]

    def by_min_resources(pod: Pod) -> list[bool]:
        if not ((key := reader.key_of(pod)) and (group := reader.group(key))):
            return []
        gang = reader.describe(group, key)
        complete = meets(reader.members(key).present, gang.min_members, gang.min_per_role)
        return [True] if complete and _may_need_more(gang, reader.members(key).pods.values()) else []

    def by_priority_class(pod: Pod) -> list[str]:
        group = (key := reader.key_of(pod)) and reader.group(key)
        return [reader.priority_class(group)] if group else []

    def spec_changed(topics: Set[GroupKey], old: Any, new: Any) -> list[GroupKey]:
        return [(new.namespace, new.name)] if old is None or old.spec != new.spec else []

    def member_changed(topics: Set[GroupKey], old: Pod | None, new: Pod | None) -> list[GroupKey]:
        if old and new and not _counts_differently(old, new):
            return []
        return [key for pod in (old, new) if pod for key in by_group(pod)]

    yield WakeOn(reader.kind, Change.ADD | Change.UPDATE, topics=Topics(by_object, spec_changed))
    # A new pending member needs no hint: scheduling it also retries the other members.
    yield WakeOn(Pod, Change.ANY, topics=Topics(by_group, member_changed))
    yield WakeOn(SucceededPod, Change.ADD, topics=Topics(by_group, member_changed))
    more_room = Topics(by_min_resources, lambda topics, old, new: topics)
    yield WakeOn(Node, Change.ADD | Change.RESOURCES, topics=more_room)
    yield WakeOn(Pod, Change.DELETE | Change.RESOURCES, topics=more_room)
    if reader.priority_classes:
        yield WakeOn(PriorityClass, topics=Topics(by_priority_class, lambda _, old, new: [(new or old).name]))


def _may_need_more(gang: Gang, pods: Collection[Pod]) -> bool:
    """Whether `minResources` may exceed what its minimum asks for. If not, the filters' hints are enough."""
    return any(
        len(pods) > _SMALL or sum(nsmallest(gang.min_members, [it.requests[name] for it in pods])) < amount
        for name, amount in gang.min_resources.items()
    )


def _counts_differently(old: Pod, new: Pod) -> bool:
    """Most changes of a member on a node are to its status. Only the confirmation of its binding matters."""
    scheduled = old.condition("PodScheduled")
    return (
        not (scheduled and scheduled.status == "True")
        or old.terminating != new.terminating
        or old.labels != new.labels
        or old.annotations != new.annotations
    )
