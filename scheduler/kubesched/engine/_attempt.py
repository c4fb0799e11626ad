"""One try at one pod, from leaving the queue until it is bound or back."""

import time
from dataclasses import dataclass

from kubesched.decision._journal import AttemptRecord
from kubesched.runtime._profile import Profile
from kubesched.state.queue._pending import PendingPod


@dataclass(slots=True, eq=False)
class Attempt:
    pending: PendingPod
    profile: Profile
    record: AttemptRecord
    """Its entry in the journal."""
    began: float

    @property
    def seconds(self) -> float:
        """For metrics. uvloop's own clock is too coarse: it ticks in milliseconds."""
        return time.perf_counter() - self.began
