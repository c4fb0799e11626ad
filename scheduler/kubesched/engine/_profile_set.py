"""The profiles and extenders of one configuration, from when they start until a reload or the end."""

import asyncio
import logging
from collections.abc import Mapping

from kubesched.config._errors import InputError
from kubesched.config.v1._schema import Configuration
from kubesched.engine._handle import Features, PluginServices, ProfileHandle
from kubesched.engine.events._watches import Watches
from kubesched.framework._plugin import Plugin
from kubesched.objects import Object
from kubesched.runtime._extender import Extender
from kubesched.runtime._hook import AttemptError, Hook
from kubesched.runtime._profile import Profile
from kubesched.runtime._registry import Registry, resolve
from kubesched.runtime._supervisor import FanOut, Supervisor, stop
from kubesched.runtime._timing import Timers

logger = logging.getLogger(__name__)
_RESTART_SECONDS = 10.0


class ProfileSet:
    def __init__(
        self,
        config: Configuration,
        registry: Registry,
        instances: Mapping[str, Plugin],
        services: PluginServices,
        watches: Watches,
        features: Features,
        previous: "ProfileSet | None" = None,
    ) -> None:
        """The `instances` that run in the `previous` set go on running, and are not set up again."""
        specs = resolve(config, registry, features.gates, version=features.version)
        self.features = features
        self._handles: list[ProfileHandle] = []
        self._running = {name for _, name in previous._started if name in instances} if previous else set()
        for name in instances:
            if sum(name in spec.classes for spec in specs) > 1:
                raise InputError(f"plugin {name}: an instance can serve only one profile; pass its class")
        # Ignorable extenders go last, so that they see only what the required ones have passed.
        self._extenders = sorted(map(Extender, config.extenders), key=lambda each: each.config.ignorable)
        self._started: list[tuple[Profile, str]] = []
        self._leader_tasks: list[asyncio.Task[None]] = []
        self.profiles: dict[str, Profile] = {}
        self.kinds: set[type[Object]] = set(previous.kinds if previous and self._running else ())
        """What its plugins need watched."""
        fan_out = FanOut(config.parallelism)

        def watch_optional(kind: type[Object]) -> None:
            watches.add_optional(kind)
            self.kinds.add(kind)

        for spec in specs:
            for name, plugin in spec.classes.items():  # Before `setup`, which may ask for the stores.
                watches.add(name, plugin.watches)
                self.kinds.update(plugin.watches)
            handle = ProfileHandle(spec.name, services, self._extenders)
            handle.on_watch, handle.upcoming = watch_optional, features
            self._handles.append(handle)
            profile = Profile(
                spec,
                handle,
                instances,
                self._extenders,
                fan_out,
                Timers(services.metrics, spec.name),
                self._running,
            )
            handle.on_watch = None
            for name, events in profile.wake_on.items():
                watches.add(name, (event.kind for event in events), stored=False)
                self.kinds.update(event.kind for event in events)
            self.profiles[spec.name] = profile

    async def start(self) -> None:
        """Call `close` afterwards, even if this fails."""
        for profile in self.profiles.values():
            for name in (name for name in profile.plugins if name not in self._running):
                if not (hook := profile.hook(name, "start")):
                    self._started.append((profile, name))
                    continue
                supervisor = Supervisor()
                try:
                    await supervisor.run(self._start(profile, hook, supervisor), f"Start of {name}")
                except AttemptError as error:
                    raise InputError(f"profile {profile.name}: {error}") from error

    async def _start(self, profile: Profile, hook: Hook, supervisor: Supervisor) -> None:
        await hook.under(supervisor)
        # Recorded in the call's own task: the caller can be cancelled before it hears of the result.
        self._started.append((profile, hook.plugin))

    def take_over(self, previous: "ProfileSet | None") -> None:
        """Come into force, and become the one to stop the instances that go on running."""
        for handle in self._handles:
            handle.upcoming = None
        if previous:
            self._started[:0] = [each for each in previous._started if each[1] in self._running]
            previous._started = [each for each in previous._started if each[1] not in self._running]

    def set_leading(self, leading: bool) -> None:
        """Start or cancel the plugins' `while_leading`."""
        for task in self._leader_tasks:
            task.cancel()
        if leading:
            self._leader_tasks = [
                asyncio.create_task(_restarting(hook), name=f"{hook.point} of {name}")
                for profile in self.profiles.values()
                for name in profile.plugins
                if (hook := profile.hook(name, "while_leading"))
            ]

    async def close(self) -> None:
        try:
            await stop(self._leader_tasks)
            while self._started:
                profile, name = self._started.pop()
                try:
                    if hook := profile.hook(name, "stop"):
                        await hook()
                except AttemptError as error:
                    logger.error("Profile %s: %s", profile.name, error)
        finally:
            for extender in self._extenders:
                await extender.close()


async def _restarting(hook: Hook) -> None:
    while True:
        try:
            await hook.under(None)
            return
        except AttemptError as error:
            logger.error("Starting again in %.0f s after an error %s", _RESTART_SECONDS, error)
        await asyncio.sleep(_RESTART_SECONDS)
