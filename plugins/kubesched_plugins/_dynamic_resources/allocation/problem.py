"""What the search is given. Devices are only bits here, so identical nodes have equal problems."""

from typing import NamedTuple

from kubesched_plugins._dynamic_resources.devices.node_devices import Amounts, Usage
from kubesched_plugins._dynamic_resources.work import members


class Option(NamedTuple):
    """One way to serve a request."""

    exactly: int | None
    """None for all matching devices."""
    admin_access: bool
    constraints: tuple[int, ...]
    matching: int
    failing: int
    tainted: int = 0
    too_small: int = 0
    """Selected, but left out of `matching` because of their capacities."""
    charges: tuple[Amounts, ...] = ()
    """For each device, what a share takes of its capacities. Empty if no device is shareable."""

    @property
    def size(self) -> int:
        return self.matching.bit_count() if self.exactly is None else self.exactly


class Need(NamedTuple):
    """A request with its alternatives. The requests of one claim are adjacent."""

    claim: int
    options: tuple[Option, ...]


class Grouping(NamedTuple):
    """A constraint: the devices must all be from one group or, if `distinct`, each from another."""

    groups: tuple[int, ...]
    distinct: bool


class Pick(NamedTuple):
    need: int
    option: int
    device: int


class Problem(NamedTuple):
    needs: tuple[Need, ...]
    constraints: tuple[Grouping, ...]
    unusable: int
    shareable: int = 0
    draws: tuple[Amounts, ...] = ()
    version: tuple[int, int] = (1, 34)

    def cost(self, option: Option, device: int, usage: Usage) -> Amounts:
        """What taking the device of this number takes of the limits. A shared one has drawn its counters."""
        drawn = self.draws[device] if self.draws and not usage.shared >> device & 1 else ()
        return option.charges[device] + drawn if option.charges else drawn

    def affordable(self, option: Option, devices: int, usage: Usage) -> int:
        """Those of the devices for which enough is left of the counters and capacities."""
        if left := usage.left:
            devices &= ~usage.overdrawn | usage.shared
            for device in members(devices):
                for limit, amount in self.cost(option, device, usage):
                    if amount > left[limit]:
                        devices ^= 1 << device
                        break
        return devices

    def charged(self, option: Option, device: int, usage: Usage) -> Usage:
        if not usage.left:
            return usage
        left = list(usage.left)
        for limit, amount in self.cost(option, device, usage):
            left[limit] -= amount
        return Usage(usage.in_use, usage.shared | self.shareable & 1 << device, usage.overdrawn, tuple(left))
