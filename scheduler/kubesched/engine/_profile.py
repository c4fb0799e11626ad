"""A profile: its plugin instances, and their methods in running order."""

import copy
from collections.abc import Sequence

from kubesched.config._errors import InputError
from kubesched.engine._extender import Extender
from kubesched.engine._hook import FanOut, Hook
from kubesched.engine._registry import COLUMN_FORMS, ProfileSpec
from kubesched.engine._timing import Timers
from kubesched.framework._events import WakeOn
from kubesched.framework._handle import Handle
from kubesched.framework._plugin import Plugin


class Profile:
    def __init__(
        self,
        spec: ProfileSpec,
        handle: Handle,
        extenders: Sequence[Extender],
        fan_out: FanOut,
        timers: Timers,
    ) -> None:
        self.spec, self.name = spec, spec.name
        self.extenders, self.fan_out, self.timers = extenders, fan_out, timers
        self.plugins: dict[str, Plugin] = {}
        self.wake_on: dict[str, list[WakeOn]] = {}
        """Only for plugins that say. The others' pods wake on any change."""
        for name in spec.classes:
            try:
                self._instantiate(name, handle)
            except Exception as error:
                raise InputError(f"profile {self.name}: cannot set up plugin {name}: {error}") from error

        self._timing = False
        self._link()
        self.timed: Profile = copy.copy(self)
        """The same profile, with every plugin call timed. A sample of attempts uses it."""
        self.timed._timing = True
        self.timed._link()

    def _link(self) -> None:
        self.gang = self._plain(
            [
                Hook.of(name, "gang", found)
                for name, plugin in self.plugins.items()
                if (found := getattr(plugin, "gang", None))
            ]
        )
        self.pre_enqueue = self._plain(self._hooks("pre_enqueue"))
        (self.queue_sort,) = self._plain(self._hooks("queue_sort"))
        self.pre_filter = self._hooks("pre_filter")
        self.filter = self._hooks("filter")
        self.post_filter = self._hooks("post_filter")
        self.pre_score = self._hooks("pre_score")
        self.score = self._hooks("score")
        self.normalize_score = {hook.plugin: hook for hook in self._hooks("score", "normalize_score")}
        self.reserve = self._hooks("reserve")
        self.unreserve = self._hooks("reserve", "unreserve")[::-1]
        self.permit = self._hooks("permit")
        self.pre_bind = self._hooks("pre_bind")
        self.bind = self._hooks("bind")
        self.post_bind = self._hooks("post_bind")

    def _instantiate(self, name: str, handle: Handle) -> None:
        plugin = self.plugins[name] = self.spec.classes[name]()
        plugin.args, plugin.handle = self.spec.arguments.get(name), handle
        plugin.setup()
        if (events := plugin.wake_on()) is not None:
            self.wake_on[name] = list(events)

    def _hooks(self, point: str, method: str | None = None) -> list[Hook]:
        hooks, method = [], method or point
        for name in self.spec.points[point]:
            if found := getattr(self.plugins[name], method, None):
                hooks.append(Hook.of(name, method, found))
            elif method in COLUMN_FORMS:
                hooks.append(
                    Hook.of(name, method, getattr(self.plugins[name], COLUMN_FORMS[method]), columns=True)
                )
        return [self.timers.timed(hook) for hook in hooks] if self._timing else hooks

    def _plain(self, hooks: list[Hook]) -> list[Hook]:
        for hook in hooks:
            if hook.is_async:
                raise InputError(f"plugin {hook.plugin}: {hook.point} must be a plain function, not async")
        return hooks
