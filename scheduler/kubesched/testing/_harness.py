"""The real engine on an in-memory cluster."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from datetime import datetime
from typing import Any, Self, TypeVar

from kubesched.cluster.writes._recorder import Event
from kubesched.config._gates import Gates
from kubesched.config._versions import requested
from kubesched.embedding._settings import ConfigSource, configure, listed
from kubesched.engine.failure._outcome import Outcome
from kubesched.explanation import _explanation
from kubesched.explanation._explanation import Explanation
from kubesched.framework._status import Code
from kubesched.objects import Manifest, Pod
from kubesched.runtime._out_of_tree import GivenPlugin
from kubesched.runtime._router import no_profile
from kubesched.simulation._sandbox import Sandbox, sandbox
from kubesched.simulation.input._kubelets import kubelet_emulation
from kubesched.simulation.input._manifests import given_manifests
from kubesched.testing._read_only import require_unchanged
from kubesched.testing._time import delete_gracefully, make_clock_movable, skip

T = TypeVar("T")


class Harness:
    """A scheduler on an in-memory cluster, as an async context manager.

    Entering, `apply` and `delete` return once it has nothing left to do but wait. They raise AssertionError
    if a plugin broke meanwhile, so that a test cannot pass because a pod stayed pending by accident.
    Without a configuration, the plugins join the default ones, and pods of any scheduler name are taken.
    A victim is gone at once, unless `grace_periods` leaves it terminating until the clock has advanced.
    """

    def __init__(
        self,
        *objects: Manifest,
        plugins: Iterable[GivenPlugin] = (),
        config: ConfigSource = None,
        feature_gates: Mapping[str, bool] | None = None,
        allow_errors: bool = False,
        emulated_version: str | None = None,
        preset: str | None = None,
        grace_periods: bool = False,
    ) -> None:
        self._objects, self._plugins, self._source = objects, listed(plugins), config
        self._gates: Gates = feature_gates or {}
        self._asked = requested(emulated_version, "emulated_version")
        self._preset, self._grace_periods, self._allow_errors = preset, grace_periods, allow_errors
        self._errors: list[str] = []
        self._tried: list[Pod] = []

    async def __aenter__(self) -> Self:
        make_clock_movable()
        async with AsyncExitStack() as stack:
            self._box = await stack.enter_async_context(self._sandbox())
            if self._grace_periods:
                delete_gracefully(self._box.cluster)
            self._box.engine.reporter.listeners.append(self._note)
            stack.enter_context(self._box.scheduling())
            await self.settle()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._stack.__aexit__(*error)

    async def apply(self, *objects: Manifest) -> None:
        """Create or replace objects. A pod keeps its node."""
        self._box.apply(given_manifests(objects))
        await self.settle()

    async def delete(self, *objects: Manifest) -> None:
        self._box.delete(given_manifests(objects))
        await self.settle()

    async def advance(self, seconds: float) -> None:
        """Move the event loop's clock forward. All that falls due on the way happens, in order."""
        async for _ in skip(seconds):
            await self._box.settle()
        await self.settle()

    def now(self) -> datetime:
        """The time that plugins get from `handle.now()`."""
        return self._box.cluster.clock()

    async def settle(self) -> None:
        """Wait until the scheduler is idle. Call it after an outside change, such as allowing a pod."""
        await self._box.settle()
        tried, self._tried = self._tried, []
        _require_unchanged(self._box, tried)
        errors, self._errors = self._errors, []
        for pending in self._box.engine.queue:  # PreEnqueue fails before there is an attempt to report.
            if pending.gate and pending.gate.code is Code.ERROR:
                errors.append(f"{pending.pod.key}: {pending.gate.message}")
        if errors and not self._allow_errors:
            raise AssertionError(errors[0])

    def node_of(self, name: str, namespace: str = "default") -> str | None:
        return self._pod(name, namespace).node_name or None

    def nominated_node(self, name: str, namespace: str = "default") -> str | None:
        """The node in a pending pod's `status.nominatedNodeName`."""
        pod = self._pod(name, namespace)
        return None if pod.node_name else pod.status.nominated_node_name or None

    def terminating(self) -> list[str]:
        """The sorted names (`namespace/name` outside `default`) of the pods that are on their way out."""
        return sorted(pod.key.removeprefix("default/") for pod in self._box.pods if pod.terminating)

    def message(self, name: str, namespace: str = "default") -> str:
        """Why the pod is pending; empty if it is bound."""
        return self._box.why_pending(self._pod(name, namespace))

    def events(self, reason: str) -> list[str]:
        """The notes of the Events recorded with this reason."""
        return [event["note"] for event in self._box.cluster.all(Event) if event["reason"] == reason]

    def metric(self, name: str, **labels: str) -> float | None:
        return self._box.engine.metrics.registry.get_sample_value(name, labels)

    async def explain(self, name: str, namespace: str = "default") -> Explanation:
        answer = await _explanation.explain(self._box.engine.decider, pod := self._pod(name, namespace))
        _require_unchanged(self._box, [pod])
        return answer

    def _sandbox(self) -> AbstractAsyncContextManager[Sandbox]:
        sources, config = given_manifests(self._objects), None
        version = (self._asked or kubelet_emulation(sources)).version
        if self._source is not None or self._preset is not None:
            check = configure(self._source, self._plugins, self._gates, preset=self._preset)
            check(version)
            config = check.config
        return sandbox(
            sources,
            config,
            plugins=self._plugins,
            gates=self._gates,
            version=version,
            seed=0,
            any_scheduler_name=self._source is None,
        )

    def _note(self, outcome: Outcome) -> None:
        self._tried.append(outcome.pod)  # Its binding replaces this version in the cache.
        if outcome.error:
            self._errors.append(f"{outcome.pod.key}: {outcome.message}")

    def _pod(self, name: str, namespace: str) -> Pod:
        if found := self._box.cluster.get(Pod, name, namespace):
            return Pod.from_manifest(found)
        raise LookupError(f"there is no pod {namespace}/{name}")


def schedule(
    *objects: Manifest,
    plugins: Iterable[GivenPlugin] = (),
    config: ConfigSource = None,
    feature_gates: Mapping[str, bool] | None = None,
    emulated_version: str | None = None,
    preset: str | None = None,
) -> dict[str, str | None]:
    """Where each pending pod ends up, by its name (`namespace/name` outside `default`); None if nowhere."""

    async def run() -> dict[str, str | None]:
        async with Harness(
            *objects,
            plugins=plugins,
            config=config,
            feature_gates=feature_gates,
            emulated_version=emulated_version,
            preset=preset,
        ) as harness:
            box = harness._box
            _require_profiles(box, box.pending)
            placed = {pod.uid: pod.node_name for pod in box.engine.reflectors[Pod].objects.values()}
            return {pod.key.removeprefix("default/"): placed.get(pod.uid) or None for pod in box.pending}

    return _run(run)


def explain(
    *objects: Manifest,
    plugins: Iterable[GivenPlugin] = (),
    config: ConfigSource = None,
    feature_gates: Mapping[str, bool] | None = None,
    emulated_version: str | None = None,
    preset: str | None = None,
) -> Explanation:
    """How the last pending pod among the objects is judged on each node."""

    async def run() -> Explanation:
        async with Harness(
            *objects,
            plugins=plugins,
            config=config,
            feature_gates=feature_gates,
            emulated_version=emulated_version,
            preset=preset,
        )._sandbox() as box:
            if not box.pending:
                raise LookupError("there is no pending pod among the objects")
            _require_profiles(box, box.pending[-1:])
            answer = await _explanation.explain(box.engine.decider, box.pending[-1])
            _require_unchanged(box, [])
        if answer.error:
            raise AssertionError(f"{answer.pod}: {answer.message}")
        return answer

    return _run(run)


def _require_unchanged(box: Sandbox, pods: Iterable[Pod]) -> None:
    watched = (obj for each in box.engine.reflectors.values() for obj in each.objects.values())
    require_unchanged([*pods, *watched], box.engine.cache)


def _require_profiles(box: Sandbox, pods: Iterable[Pod]) -> None:
    """A pod that was never tried must not pass for one that was rejected."""
    for pod in pods:
        if box.engine.router.profile_of(pod) is None:
            raise AssertionError(f"{pod.key}: {no_profile(pod)}")


def _run(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """On a loop of its own, so that plain and async tests can both call it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: asyncio.run(work())).result()
