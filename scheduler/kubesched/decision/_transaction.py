"""Asking "if these pods went here, and those left, would that one fit?"."""

import asyncio
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from kubesched.decision._decide import Decision, Failure, Within
from kubesched.decision._decider import Decider
from kubesched.objects import Node, Pod
from kubesched.runtime._hook import AttemptError, Hook
from kubesched.runtime._profile import Profile
from kubesched.state.cache._view import View


class Changes(NamedTuple):
    """A transaction's placements and victims. Nothing has been bound or evicted yet."""

    placements: Sequence[Decision] = ()
    victims: Sequence[Pod] = ()


class Transaction:
    """Tentative changes, which count for the transaction's own later decisions and for nobody else.

    Each costs as much as the same change to the cache. Reserve is never called, because it may have effects
    outside: plugins hold volumes, devices and the like in `reserve_tentatively`.
    """

    def __init__(self, decider: Decider) -> None:
        self.decider = decider
        self.committed = self.ended = False
        self.decisions = 0
        self._cache, self._undo = decider.cache, decider.cache.undo
        self.began = self.checkpoint()
        self._placements: list[Decision] = []
        self._victims: list[Pod] = []

    @property
    def nodes(self) -> View:
        return View(self._cache)

    async def decide(
        self,
        profile: Profile,
        pod: Pod,
        *,
        exhaustive: bool = False,
        first_choice: str | None = None,
        within: Within | None = None,
        post_filter: Sequence[Hook] = (),
    ) -> Decision:
        await asyncio.sleep(0)  # A transaction may make thousands of decisions.
        self.decisions += 1
        return await self.decider.decide(
            profile,
            pod,
            exhaustive=exhaustive,
            first_choice=first_choice,
            within=within,
            post_filter=post_filter,
        )

    async def place(
        self, profile: Profile, pod: Pod, *, first_choice: str | None = None, within: Within | None = None
    ) -> Decision:
        """Decide without preemption, and put the pod on its node if there is one."""
        decision = await self.decide(profile, pod, first_choice=first_choice, within=within)
        return await self.apply(decision) if decision.node else decision

    async def apply(self, decision: Decision) -> Decision:
        """Put a pod on the node that was chosen for it. If a plugin refuses, the result is a failure."""
        assert decision.node
        before, pod = self.checkpoint(), self.put(decision.pod, decision.node)
        if failure := await self._reserve_tentatively(decision, pod):
            self.rollback(before)
            return dataclasses.replace(decision, node=None, failure=failure)
        self._placements.append(decision)
        self._undo.add(self._placements.pop)
        return decision

    async def replay(self, changes: Changes) -> None:
        """Make an earlier transaction's changes again."""
        for victim in changes.victims:
            self.evict(victim)
        for decision in changes.placements:
            await self.apply(decision)

    def put(self, pod: Pod, node_name: str) -> Pod:
        """Count a pod on a node without asking any plugin."""
        self._cache.put_pod(placed := pod.with_spec(node_name=node_name))
        self.clear_nomination(pod)
        return placed

    def evict(self, pod: Pod) -> None:
        if evicted := self._cache.remove_pod(pod.uid):
            self._victims.append(evicted)
            self._undo.add(self._victims.pop)
        # Also for a pod that has gone already: what it held may not have been given back yet.
        profiles = self.decider.router.profiles.values()
        for hook in {each.plugin: each for it in profiles for each in it.release_tentatively}.values():
            with suppress(AttemptError):  # It has been logged, and what the pod holds stays taken.
                if callable(undo := hook.plain(evicted or pod)):
                    self._undo.add(partial(_undo, hook, undo))

    def change_node(self, node: Node) -> None:
        """Replace the node of that name, which must exist."""
        self._cache.put_node(node)

    def clear_nomination(self, pod: Pod) -> None:
        self._cache.nominate(pod, "")

    def checkpoint(self) -> int:
        return len(self._undo)

    def rollback(self, checkpoint: int) -> None:
        self._undo.undo_to(checkpoint)

    @property
    def changes(self) -> Changes:
        return Changes(tuple(self._placements), tuple(self._victims))

    def commit(self) -> Changes:
        """The placements and victims, for the caller to act on. The cache is still rolled back at the end."""
        self.committed = True
        return self.changes

    async def _reserve_tentatively(self, decision: Decision, pod: Pod) -> Failure | None:
        try:
            for hook in decision.profile.reserve_tentatively:
                result = await hook(decision.state, pod, pod.node_name)
                if callable(result):
                    self._undo.add(partial(_undo, hook, result))
                elif status := hook.status(result):
                    return Failure.on_chosen_node(status)
        except AttemptError as error:
            return Failure(str(error))
        return None


@contextmanager
def transaction(decider: Decider) -> Iterator[Transaction]:
    """Open one while holding `decider.lock`. They nest.

    Unless it is committed it leaves no trace: later decisions sample and break ties as they would have.
    """
    opened, start, rng_state = Transaction(decider), decider.start, decider.rng.getstate()
    try:
        with decider.cache.undo.transaction():
            yield opened
    finally:
        opened.ended = True
        if not opened.committed:
            decider.start = start
            decider.rng.setstate(rng_state)


def _undo(hook: Hook, undo: Callable[[], object]) -> None:
    with suppress(AttemptError):  # It has been logged, and the rest must still be undone.
        dataclasses.replace(hook, method=undo).plain()
