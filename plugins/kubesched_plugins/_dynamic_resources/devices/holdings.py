"""What claims hold: whole devices, and shares of devices."""

from collections import Counter
from typing import NamedTuple, TypeAlias, TypeVar

from kubesched_plugins._dynamic_resources.amounts import amount
from kubesched_plugins._dynamic_resources.objects import PoolId, ResourceClaim, Result

K = TypeVar("K")
DeviceId: TypeAlias = tuple[PoolId, str]

WHOLE_DEVICE = 1024
"""The unit of `Holdings.by_pod`, in which a device can be split among the pods that reserve its claim."""


class Hold(NamedTuple):
    device: DeviceId
    share: tuple[tuple[str, int], ...] | None
    """How much of each capacity. None for the whole device."""


def holds(claim: ResourceClaim | None) -> list[Hold]:
    """Admin access holds nothing."""
    return [_hold(each) for each in claim.results if not each.admin_access] if claim else []


def released(old: ResourceClaim | None, new: ResourceClaim | None) -> set[DeviceId]:
    """The devices of which `new` holds less than `old`."""
    before = holds(old)
    return {each.device for each in Counter(before) - Counter(holds(new))} if before else set()


class Holdings:
    """The totals over all claims. An entry is removed when it reaches zero."""

    def __init__(self) -> None:
        self.whole: Counter[DeviceId] = Counter()
        self.shares: Counter[DeviceId] = Counter()
        self.consumed: Counter[tuple[DeviceId, str]] = Counter()
        """By device and capacity."""
        self.by_pod: Counter[str] = Counter()
        """By UID: the devices of the claims that the pod reserves."""

    def replace(self, old: ResourceClaim | None, new: ResourceClaim | None) -> set[DeviceId]:
        """Returns the devices whose totals may have changed."""
        before, after = holds(old), holds(new)
        for claim, held, sign in ((old, before, -1), (new, after, 1)):
            for user in (users := claim.status.reserved_for if claim else ()):
                _add(self.by_pod, user.uid, sign * -(-len(held) * WHOLE_DEVICE // len(users)))
            for device, share in held if before != after else ():
                _add(self.whole if share is None else self.shares, device, sign)
                for name, consumed in share or ():
                    _add(self.consumed, (device, name), sign * consumed)
        return set() if before == after else {each.device for each in before + after}


def _hold(result: Result) -> Hold:
    device = (result.driver, result.pool), result.device
    if not result.share_id:
        return Hold(device, None)
    return Hold(device, tuple(sorted((name, amount(it)) for name, it in result.consumed_capacity.items())))


def _add(totals: Counter[K], key: K, change: int) -> None:
    totals[key] += change
    if not totals[key]:
        del totals[key]
