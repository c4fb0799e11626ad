"""A profile: its plugin instances, and their methods in running order."""

import copy
from collections.abc import Container, Iterable, Mapping, Sequence

from kubesched.config._errors import InputError
from kubesched.framework._events import WakeOn
from kubesched.framework._handle import Handle
from kubesched.framework._plugin import PLUGIN_FAULTS, Plugin
from kubesched.framework._status import Status
from kubesched.objects import Pod
from kubesched.runtime._extender import Extender
from kubesched.runtime._hook import AttemptError, Hook
from kubesched.runtime._plugin_checks import is_kind
from kubesched.runtime._registry import COLUMN_FORMS, ProfileSpec
from kubesched.runtime._signatures import Signatures
from kubesched.runtime._supervisor import FanOut
from kubesched.runtime._timing import Timers

_UPSTREAM_NAMES = {"pre_bind_preflight": "pre_bind_pre_flight"}  # For messages and metric labels.


class Profile:
    def __init__(
        self,
        spec: ProfileSpec,
        handle: Handle,
        instances: Mapping[str, Plugin],
        extenders: Sequence[Extender],
        fan_out: FanOut,
        timers: Timers,
        running: Container[str] = (),
    ) -> None:
        """A plugin that is not among the `instances` is made from its class. `running` ones are ready."""
        self.spec, self.name = spec, spec.name
        self.extenders, self.fan_out, self.timers = extenders, fan_out, timers
        self.version = handle.kubernetes_version
        self.nominates_while_binding = handle.feature_enabled("NominatedNodeNameForExpectation")
        self.plugins: dict[str, Plugin] = {}
        self.wake_on: dict[str, list[WakeOn]] = {}
        """By plugin, if it declares any. Pods that another plugin rejected are retried on any change."""
        for name, kind in spec.classes.items():
            try:
                self._set_up(name, instances[name] if name in instances else kind(), handle, name in running)
            except PLUGIN_FAULTS as error:
                raise InputError(f"profile {self.name}: cannot set up plugin {name}: {error}") from error
        self._timing = False
        self._made: dict[tuple[str, str], Hook] = {}
        signing = self.plugins if handle.feature_enabled("OpportunisticBatching") else ()
        self.signatures = Signatures(
            self.plugins, filter(None, (self.hook(name, "sign") for name in signing))
        )
        self._link()
        self.timed: Profile = copy.copy(self)
        """The same profile, with every plugin call timed. A sample of attempts uses it."""
        self.timed._timing = True
        self.timed._link()

    @property
    def total_timeout(self) -> float:
        """The sum of the timeouts of all that an attempt may await."""
        awaited = {hook.plugin: hook.timeout or 0 for hook in self._made.values() if hook.is_async}
        return sum(awaited.values()) + sum(each.config.http_timeout for each in self.extenders)

    def hook(self, name: str, method: str) -> Hook | None:
        """One plugin's method, in its per-node or its column form."""
        plugin = self.plugins[name]
        columns = method in COLUMN_FORMS and not hasattr(plugin, method)
        found = getattr(plugin, COLUMN_FORMS[method] if columns else method, None)
        if found is None:
            return None
        hook = Hook.of(
            name, _UPSTREAM_NAMES.get(method, method), found, columns=columns, timeout=plugin.timeout
        )
        # Shared with the timed copy of the profile, so that a fault is logged once.
        hook = self._made.setdefault((name, method), hook)
        return self.timers.timed(hook) if self._timing else hook

    async def gate(self, pod: Pod) -> Status | None:
        """The status with which PreEnqueue rejects the pod, if it does."""
        for hook in self.pre_enqueue:
            try:
                if status := hook.status(await hook(pod)):
                    return status
            except AttemptError as error:
                return Status.error(str(error))._from(hook.plugin)
        return None

    def _link(self) -> None:
        self.pre_enqueue = self._hooks("pre_enqueue")
        (self.queue_sort,) = self._hooks("queue_sort")
        self.next_queue = self._wherever_enabled("next_queue")
        self.gang = self._wherever_enabled("gang")
        self.as_victim = self._wherever_enabled("as_victim")
        self.release_tentatively = self._wherever_enabled("release_tentatively")
        self.describe_queues = self._wherever_enabled("describe_queues")
        self.describe_holds = self._wherever_enabled("describe_holds")
        self.explain_pod = self._wherever_enabled("explain_pod")
        self.pre_filter_unit = self._wherever_enabled("pre_filter_unit")
        self.pre_filter = self._hooks("pre_filter")
        self.filter = self._hooks("filter")
        self.post_filter = self._hooks("post_filter")
        self.post_filter_gang = self._hooks_of(self.spec.gang_post_filters, "post_filter_gang")
        self.post_filter_member = self._hooks_of(self.spec.gang_post_filters, "post_filter")
        self.node_demands = self._hooks("filter", "node_demands")
        self.pre_score = self._hooks("pre_score")
        self.score = self._hooks("score")
        self.normalize_score = {hook.plugin: hook for hook in self._hooks("score", "normalize_score")}
        self.reserve = self._hooks("reserve")
        self.reserve_tentatively = self._hooks("reserve", "reserve_tentatively")
        self.unreserve = self._hooks("reserve", "unreserve")[::-1]
        self.permit = self._hooks("permit")
        self.pre_bind_preflight = self._hooks("pre_bind", "pre_bind_preflight")
        self.pre_bind = self._hooks("pre_bind")
        self.bind = self._hooks("bind")
        self.post_bind = self._hooks("post_bind")

    def _hooks(self, point: str, method: str | None = None) -> list[Hook]:
        return self._hooks_of(self.spec.points[point], method or point)

    def _hooks_of(self, names: Iterable[str], method: str) -> list[Hook]:
        return [hook for name in names if (hook := self.hook(name, method))]

    def _wherever_enabled(self, method: str) -> list[Hook]:
        return self._hooks_of(self.plugins, method)

    def _set_up(self, name: str, plugin: Plugin, handle: Handle, running: bool) -> None:
        self.plugins[name] = plugin
        if not running:
            plugin.args, plugin.handle = self.spec.arguments.get(name), handle
            plugin.setup()
        if (events := plugin.wake_on()) is not None:
            self.wake_on[name] = events = list(events)
            if not all(isinstance(each, WakeOn) and is_kind(each.kind) for each in events):
                raise TypeError("wake_on must give WakeOn objects, each with a kind such as Pod or Node")


def held_back(gate: Status) -> str:
    return gate.message or f"held back by {gate.plugin}"
