"""What each queue's pods have and want. It follows the cache, tentative changes included."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from kubesched import Handle, Pod
from kubesched_plugins._batch.queues.accounting.tree import DEFAULT
from kubesched_plugins._batch.queues.accounting.usage import ClaimKey, Meter, Usage, judged_part
from kubesched_plugins._dynamic_resources.objects import DeviceClass, ResourceClaim
from kubesched_plugins._gangs.members import GroupKey
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL
from kubesched_plugins._gangs.readers.volcano import VolcanoReader
from kubesched_plugins._gangs.readers.volcano_phase import PodGroup

_ANNOTATION = "scheduling.volcano.sh/queue-name"
K = TypeVar("K", bound=Hashable)


@dataclass(eq=False)
class Account:
    """The pods of one scheduler name that name one queue."""

    scheduler_name: str
    queue: str
    allocated: Counter[str] = field(default_factory=Counter)
    """All that its placed pods take."""
    used: Counter[str] = field(default_factory=Counter)
    """The judged part of that, without the pods that are terminating."""
    leaving: Counter[str] = field(default_factory=Counter)
    wanted: Counter[str] = field(default_factory=Counter)
    """`used`, and the same of its waiting pods."""
    placed: dict[str, "Entry"] = field(default_factory=dict)
    nodes: Counter[str] = field(default_factory=Counter)


class Entry(NamedTuple):
    pod: Pod
    account: Account
    group: GroupKey | None
    claims: Sequence[ClaimKey]
    usage: Usage
    judged: Usage


class Ledger:
    def __init__(self, handle: Handle) -> None:
        self.accounts: dict[tuple[str, str], Account] = {}
        self.entries: dict[str, Entry] = {}
        self.of_group: dict[GroupKey, Counter[str]] = {}
        """What each group's placed pods take."""
        self.on_change: Callable[[Entry, int], None] = lambda entry, sign: None
        self.meter, self._groups = Meter(handle), handle.store(PodGroup)
        self._pending: dict[str, Pod] = {}
        self._placed: dict[str, Pod] = {}  # A pod that is being bound is in both.
        self._members = defaultdict[GroupKey, dict[str, None]](dict)
        # A claim's placed pods, or its waiting ones. The first of them is charged for it.
        self._users = defaultdict[tuple[ClaimKey, bool], dict[str, None]](dict)
        handle.observe(PodGroup, self._group_changed)
        handle.observe(ResourceClaim, self._claim_changed)
        handle.observe(DeviceClass, self._class_changed)
        handle.observe(Pod, partial(self._pod_changed, self._placed))
        handle.observe_pending(partial(self._pod_changed, self._pending))

    def queue_of(self, pod: Pod) -> str:
        """Empty for a system-critical pod, which is in none."""
        if pod.priority >= SYSTEM_CRITICAL:
            return ""
        group = self._groups.get(key[1], key[0]) if (key := VolcanoReader.key_of(pod)) else None
        return (queue_named_by(group) if group else "") or pod.annotations.get(_ANNOTATION) or DEFAULT

    def needed_by(self, pods: Iterable[Pod]) -> list[Usage]:
        """What each of these pods would add, were they placed in this order."""
        usages, charged = [], set[ClaimKey]()
        for pod in pods:
            entry = self.entries.get(pod.uid)
            if entry and not pod.spec.resource_claims and entry.pod.requests == pod.requests:
                usages.append(entry.usage)
                continue
            claims = [
                key
                for key in self.meter.claims_of(pod)
                if key not in charged and (key, True) not in self._users
            ]
            usages.append(self.meter.usage(pod, claims))
            charged.update(claims)
        return usages

    def _pod_changed(self, pods: dict[str, Pod], old: Pod | None, new: Pod | None) -> None:
        if new:
            pods[new.uid] = new
        elif old:
            pods.pop(old.uid, None)
        pod = new or old
        hidden = pod and pods is self._pending and pod.uid in self._placed
        if pod and not hidden and not (old and new and _counts_alike(old, new)):
            self._enter(pod.uid)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if (group := new or old) and not (old and new and queue_named_by(old) == queue_named_by(new)):
            for uid in list(self._members.get((group.namespace, group.name), ())):
                self._enter(uid)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if (claim := new or old) and not (old and new and old.results == new.results):
            for placed in (False, True):
                if users := self._users.get(((claim.namespace, claim.name), placed)):
                    self._enter(next(iter(users)))

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if names := {each.spec.extended_resource_name for each in (old, new) if each} - {""}:
            for uid in [uid for uid, each in self.entries.items() if not names.isdisjoint(each.usage)]:
                self._enter(uid)

    def _enter(self, uid: str) -> None:
        """Count a pod anew."""
        old, pod = self.entries.pop(uid, None), self._placed.get(uid) or self._pending.get(uid)
        if pod and pod.spec.scheduling_gates:
            pod = None
        claims = self.meter.claims_of(pod) if pod else []
        before = {(key, bool(old.pod.node_name)) for key in old.claims} if old else set()
        after = {(key, bool(pod and pod.node_name)) for key in claims}
        heirs = [heir for key in before - after if (heir := self._leave_claim(key, uid))]
        if old:
            self._count(old, -1)
        if pod:
            for key in after:
                self._users[key][uid] = None
            usage = self.meter.usage(pod, [key[0] for key in after if next(iter(self._users[key])) == uid])
            names = pod.spec.scheduler_name, self.queue_of(pod)
            account = self.accounts.get(names) or self.accounts.setdefault(names, Account(*names))
            self.entries[uid] = Entry(
                pod, account, VolcanoReader.key_of(pod), claims, usage, judged_part(usage)
            )
            self._count(self.entries[uid], 1)
        for heir in heirs:
            self._enter(heir)

    def _leave_claim(self, key: tuple[ClaimKey, bool], uid: str) -> str | None:
        """The pod that is charged for the claim from now on, if that changes."""
        users = self._users[key]
        was_first = next(iter(users)) == uid
        del users[uid]
        if not users:
            del self._users[key]
        return next(iter(users), None) if was_first else None

    def _count(self, entry: Entry, sign: int) -> None:
        pod, account, group = entry[:3]
        if pod.node_name:
            add(account.allocated, entry.usage.items(), sign)
            add(account.leaving if pod.terminating else account.used, entry.judged.items(), sign)
            add(account.nodes, [(pod.node_name, 1)], sign)
            if sign > 0:
                account.placed[pod.uid] = entry
            else:
                del account.placed[pod.uid]
        if not pod.terminating:
            add(account.wanted, entry.judged.items(), sign)
        if not (account.wanted or account.allocated):
            del self.accounts[account.scheduler_name, account.queue]
        if group:
            self._count_member(entry, group, sign)
        self.on_change(entry, sign)

    def _count_member(self, entry: Entry, group: GroupKey, sign: int) -> None:
        if sign > 0:
            self._members[group][entry.pod.uid] = None
        else:
            del self._members[group][entry.pod.uid]
            if not self._members[group]:
                del self._members[group]
        if entry.pod.node_name:
            add(self.of_group.setdefault(group, Counter()), entry.usage.items(), sign)
            if not self.of_group[group]:
                del self.of_group[group]


def queue_named_by(group: PodGroup) -> str:
    return group.spec.queue or group.annotations.get(_ANNOTATION, "")


def add(totals: Counter[K], amounts: Iterable[tuple[K, int]], sign: int) -> None:
    """A total that reaches zero is removed."""
    for key, amount in amounts:
        if total := totals.get(key, 0) + sign * amount:
            totals[key] = total
        else:
            del totals[key]


def _counts_alike(old: Pod, new: Pod) -> bool:
    return (
        (old.node_name, old.terminating, old.requests) == (new.node_name, new.terminating, new.requests)
        and (old.annotations, old.spec.scheduling_gates) == (new.annotations, new.spec.scheduling_gates)
        and old.status.resource_claim_statuses == new.status.resource_claim_statuses
    )
