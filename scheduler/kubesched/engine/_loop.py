"""The scheduling loop: one coroutine, one pod at a time."""

import asyncio

from kubesched.engine._binding import Binding
from kubesched.engine._context import Attempt, Context
from kubesched.engine._decision import Decision, decide
from kubesched.engine._eviction import carry_out
from kubesched.engine._queue_rules import QueueRules
from kubesched.state._queue import PendingPod


class Loop:
    def __init__(self, context: Context, rules: QueueRules) -> None:
        self._context, self._rules = context, rules
        self._bindings: dict[str, Binding] = {}
        self._start = 0  # Each search goes on where the last one ended, so that all nodes get their turn.

    async def run(self) -> None:
        context = self._context
        while True:
            await context.run_ahead.wait()
            pending = await context.queue.pop()
            async with context.snapshot:
                if context.queue.get(pending.pod.uid) is pending:
                    await self._cycle(pending)
            await asyncio.sleep(0)  # A cycle need not await anything, and must not starve the rest.

    def abandon(self, uid: str) -> None:
        if binding := self._bindings.get(uid):
            binding.abandon()

    async def _cycle(self, pending: PendingPod) -> None:
        context, profile = self._context, self._rules.profile_of(pending.pod)
        assert profile
        attempt = Attempt(pending, profile)
        decision = await self._decide(attempt)
        if decision.failure and decision.plan:
            carry_out(context, attempt, decision.failure, decision.plan)
        elif decision.failure:
            context.fail(attempt, decision.failure)
        elif decision.node:
            binding = Binding(context, attempt, decision.state, decision.node)
            if failure := await binding.reserve() or await binding.permit():
                await binding.unreserve()
                context.cache.forget(pending.pod.uid)
                context.fail(attempt, failure)
            else:
                self._launch(binding)

    async def _decide(self, attempt: Attempt) -> Decision:
        context = self._context
        decision = await decide(
            attempt.profile, attempt.pending.pod, context.cache, context.random, start=self._start
        )
        self._start = (self._start + decision.examined) % max(len(decision.nodes), 1)
        context.metrics.algorithm_duration.observe(attempt.seconds)
        if decision.failure and decision.failure.rejected_by and attempt.profile.post_filter:
            context.metrics.preemption_attempts.inc()
        return decision

    def _launch(self, binding: Binding) -> None:
        context, pod = self._context, binding.pod
        nominee = context.cache.nominee(pod.uid)
        if nominee and nominee.node_name == pod.node_name:
            context.cache.nominate(pod, "")  # It takes the room that was held for it: none comes free.
        elif nominee:
            context.intake.nominate(pod, "")
        context.intake.assumed(pod)
        self._bindings[pod.uid] = binding
        context.spawn(self._bind(binding), f"binding {pod.key}")

    async def _bind(self, binding: Binding) -> None:
        try:
            await binding.run()
        finally:
            del self._bindings[binding.pod.uid]
