"""Keeping retries that are likely to fail from crowding out new pods."""

import math

from kubesched.state.queue._pending import PendingPod

_MISSES_A_SECOND = 25
_BURST = 50
_BUSY_SECONDS = 1.0


class LongShots:
    """A long shot is the retry of a pod that was woken by something as common as a new node or a pod's exit.

    Backoff lets ten thousand waiting pods make a thousand such attempts a second. So while other pods are
    being scheduled, long shots that miss are rationed. Those that hit cost nothing, and neither does a pod
    wait for others of lower priority.
    """

    def __init__(self) -> None:
        self._paid_off = -math.inf  # When the misses so far will have been made up for.
        self._busy_until = -math.inf
        self._priority = 0

    def other_launched(self, pending: PendingPod, now: float) -> None:
        self._busy_until, self._priority = now + _BUSY_SECONDS, pending.pod.spec.priority

    def missed(self, now: float) -> None:
        if now < self._busy_until:
            self._paid_off = max(self._paid_off, now) + 1 / _MISSES_A_SECOND

    def yields(self, pending: PendingPod) -> bool:
        """Whether, as a long shot, the pod gives way to the pods that are arriving."""
        return pending.pod.spec.priority <= self._priority

    def due(self, pending: PendingPod) -> float:
        """From when the pod may be tried."""
        if not (pending._long_shot and self.yields(pending)):
            return -math.inf
        return min(self._busy_until, self._paid_off - _BURST / _MISSES_A_SECOND)
