"""The state that one scheduler's decisions share."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from kubesched.decision._decide import Decision, Within, decide
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.runtime._profile import Profile
from kubesched.runtime._router import Router
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._lock import CycleLock
from kubesched.state.queue._queue import SchedulingQueue


@dataclass(eq=False)
class Decider:
    cache: Cache
    lock: CycleLock
    """Hold it while deciding, and for as long as a decision's arrays are read."""
    router: Router
    queue: SchedulingQueue
    """Decisions read it to find a gang's pending members."""
    rng: random.Random
    start: int = 0
    """Each search goes on where the last one ended, so that all nodes get their turn."""

    async def decide(
        self,
        profile: Profile,
        pod: Pod,
        *,
        exhaustive: bool = False,
        first_choice: str | None = None,
        within: Within | None = None,
        post_filter: Sequence[Hook] | None = None,
    ) -> Decision:
        decision = await decide(
            profile, pod, self.cache, self.rng,
            start=self.start, exhaustive=exhaustive, first_choice=first_choice,
            within=within, post_filter=post_filter,
        )  # fmt: skip
        self.start = (self.start + decision.examined) % max(len(decision.nodes), 1)
        return decision
