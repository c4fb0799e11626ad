"""Duration metrics: for every extension point, and for each plugin in a sample of attempts."""

import dataclasses
from collections import defaultdict
from functools import partial
from time import perf_counter
from types import GeneratorType
from typing import Any

from kubesched.framework._status import Code, Status
from kubesched.metrics._instruments import Metrics
from kubesched.runtime._hook import Hook

_RAISED = Status.error()


class Timers:
    """Records the durations of one profile's extension points and plugins."""

    def __init__(self, metrics: Metrics, profile: str) -> None:
        self._metrics, self._profile = metrics, profile
        self.completed = 0
        """How many extension points have been run, leaving out PreEnqueue."""
        # Summed here: an observation for each node would cost more than the plugin.
        self._per_node: defaultdict[tuple[str, str], float] = defaultdict(float)

    def point(self, name: str) -> "Stopwatch":
        return Stopwatch(self, name)

    def timed(self, hook: Hook) -> Hook:
        """The same hook, observing each call."""
        method = hook.method
        if hook.point in ("Filter", "Score") and not hook.columns and not hook.is_async:
            return dataclasses.replace(hook, on_batch=partial(self._called, hook, None))

        def plain(*args: object) -> Any:
            began, result = perf_counter(), _RAISED
            try:
                result = method(*args)
                if isinstance(result, GeneratorType):  # A generator runs only when it is consumed.
                    result = list(result)  # type: ignore[assignment]
                return result
            finally:
                self._called(hook, result, perf_counter() - began)

        async def awaited(*args: object) -> Any:
            began, result = perf_counter(), _RAISED
            try:
                result = await method(*args)
                return result
            finally:
                self._called(hook, result, perf_counter() - began)

        return dataclasses.replace(hook, method=awaited if hook.is_async else plain)

    def _called(self, hook: Hook, result: object, seconds: float) -> None:
        if hook.point in ("Filter", "Score") and not hook.columns:
            self._per_node[hook.point, hook.plugin] += seconds
            return
        code = result.code if isinstance(result, Status) else Code.SUCCESS
        point = "ScoreExtensionNormalize" if hook.point == "NormalizeScore" else hook.point
        self._metrics.plugin_duration.observe(seconds, point, hook.plugin, code._value_)

    def _finished(self, point: str, code: Code, seconds: float) -> None:
        self.completed += point != "PreEnqueue"
        self._metrics.point_duration.observe(seconds, point, self._profile, code._value_)
        if self._per_node and point in ("Filter", "PostFilter", "Score"):
            for (where, plugin), total in self._per_node.items():
                self._metrics.plugin_duration.observe(total, where, plugin, Code.SUCCESS.value)
            self._per_node.clear()


class Stopwatch:
    """Times one extension point. Set `code` unless it succeeds; an exception counts as Error."""

    __slots__ = ("_began", "_point", "_timers", "code")

    def __init__(self, timers: Timers, point: str) -> None:
        self._timers, self._point, self.code = timers, point, Code.SUCCESS

    def __enter__(self) -> "Stopwatch":
        self._began = perf_counter()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._timers._finished(self._point, Code.ERROR if error else self.code, perf_counter() - self._began)
