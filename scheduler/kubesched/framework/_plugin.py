"""The base class of plugins."""

import asyncio
from collections.abc import Collection, Iterable
from typing import Any, ClassVar

from pydantic import BaseModel

from kubesched.framework._events import WakeOn
from kubesched.framework._handle import Handle
from kubesched.framework._hooks import Hooks
from kubesched.objects import Object

MAX_SCORE = 100
PLUGIN_FAULTS = (Exception, asyncio.CancelledError, SystemExit, BaseExceptionGroup)
"""What to catch around a plugin's plain function. It cannot be cancelled, so it raised these itself."""


class Plugin(Hooks):
    """A plugin takes part in the extension points whose methods it defines.

    In the queue:

        pre_enqueue(pod) -> Status | None
        queue_sort(queued) -> a sort key, lowest first
        queue_of(pod) -> a name,  with  next_queue(heads) -> the name whose first pod is tried next

    In the scheduling cycle, one pod at a time:

        gang(pod) -> Gang | Status | None             (on wherever the plugin is enabled)
        pre_filter_unit(unit)                         (once for a pod or a gang, before anything is tried)
        pre_filter(state, pod, nodes) -> Status | set of node names | None
        filter(state, pod, node) -> Status | None     or  filter_nodes(state, pod, nodes) -> Rejections
        post_filter(state, pod, verdicts) -> Plan | Status | None
        post_filter_gang(unit) -> Plan | Status | None
        pre_score(state, pod, nodes) -> Status | None
        score(state, pod, node) -> int                or  score_nodes(state, pod, nodes) -> IntArray
        normalize_score(state, pod, scores) -> IntArray
        reserve(state, pod, node_name) -> Status | None,  undone by  unreserve(state, pod, node_name)
        permit(state, pod, node_name) -> Status | None

    While several changes are tried together, with no effect outside the process:

        reserve_tentatively(state, pod, node_name) -> Status | a function that undoes it | None
        release_tentatively(pod) -> a function that undoes it | None      (the pod has been evicted)

    When preemption considers a victim (on wherever the plugin is enabled):

        as_victim(victim, preemptor) -> a Status that vetoes it | the pods that must go with it | None

    To bound how many of a gang's members fit, beside `filter`:

        node_demands(pod) -> an iterable of Demand

    In the binding cycle, a task per pod:

        pre_bind_preflight(state, pod, node_name) -> None if `pre_bind` has work | Status.skip()
        pre_bind(state, pod, node_name) -> Status | None
        bind(state, pod, node_name) -> Status | None
        post_bind(state, pod, node_name)

    Only when someone asks why:

        explain(state, pod, nodes) -> an iterable of Objection, about nodes that the plugin rejected
        explain_pod(pod) -> an iterable of sentences about where a pending pod stands
        describe_queues() -> an iterable of QueueInfo, each after its parent
        describe_holds() -> a mapping from a waiting job's name to the names of the nodes held for it

    To spare it work for pods that are alike:

        sign(pod) -> a hashable value that covers all that the plugin reads of the pod, or None

    Around all of that, for background work:

        start()
        stop()
        async while_leading()       a task for as long as this replica schedules, once the cache is filled

    Any of these but `sign` may be `def` or `async def`. Each profile gets its own instance.
    """

    name: ClassVar[str]
    """What a configuration calls the plugin: its class name, unless set."""
    Args: ClassVar[type[BaseModel]]
    """If defined, the model that the plugin's `pluginConfig` is validated into, as `args`."""
    watches: ClassVar[tuple[type[Object], ...]] = ()
    """The kinds that the plugin reads with `handle.store`."""
    timeout: ClassVar[float | None] = 10.0
    """How many seconds an `async def` method may take, each time. None for no limit."""
    reusable: ClassVar[tuple[str, ...]] = ("filter", "score")
    """With `sign`: the points whose answer depends on nothing but the signature, the node and its pods."""
    gang_markings: Collection[str] = ()
    """The labels, annotations and fields that `gang` reads, so that a pod with one gets no warning."""

    pending_reason: ClassVar[str] = "Unschedulable"
    """The reason in `PodScheduled` when its PreFilter rejects a pod. Autoscalers act only on the default."""

    args: Any
    handle: Handle

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def setup(self) -> None:
        """Called once `args` and `handle` are set. Raise ValueError to refuse the configuration."""

    def wake_on(self) -> Iterable[WakeOn] | None:
        """The changes that could help a pod that this plugin rejected. None stands for any change."""
        return None
