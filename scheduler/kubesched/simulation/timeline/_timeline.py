"""The events of a timed run: objects arrive, pods finish, and victims reach the end of their grace period."""

import asyncio
import heapq
import logging
import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count

from kubesched.config._errors import InputError, counted
from kubesched.engine.failure._outcome import Outcome
from kubesched.objects import Manifest, Node, Pod
from kubesched.simulation._kinds import ResourceSlice, controller_of
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._arrivals import Arrivals
from kubesched.simulation.controllers._kubelet import refusals, unbound_volume
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.input._source import Source
from kubesched.simulation.input._timing import RUNS_FOR, Timetable, duration
from kubesched.simulation.timeline._history import DEVICES, History, Stay
from kubesched.simulation.timeline._shortcuts import spare_needless_work

logger = logging.getLogger(__name__)
_DEFAULT_GRACE_SECONDS = 30
_DEFAULT_BACKOFF_LIMIT = 6


class Timeline:
    """It stands in for the kubelets and for whoever submits the objects. Its clock reads 0 until `start`."""

    def __init__(self, box: Sandbox, controllers: Controllers, timetable: Timetable) -> None:
        self._box, self._controllers, self._pods = box, controllers, controllers.pods
        self._arrivals = Arrivals(box, controllers, timetable)
        self.history = History(box, timetable)
        self._time = asyncio.get_running_loop().time
        self._origin = math.inf
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._serials = count()
        self._given_a_node: list[tuple[str, str]] = []
        self._terminating = self._pods.in_grace
        self._failures: Counter[str] = Counter()  # By Job.
        self._capacity_changed = True
        for second, sources in timetable.later.items():
            self._at(second, partial(self._arrive, sources))
        self._given_a_node += [(pod.name, pod.namespace) for pod in box.pods if pod.node_name]
        self._pods.on_created, self._pods.on_removed = self._created, self._removed
        box.cluster.on_terminating = self._evicted
        box.engine.reporter.listeners.append(self._attempted)
        spare_needless_work(box, timetable)

    @property
    def now(self) -> float:
        return max(self._time() - self._origin, 0.0)

    @property
    def next_due(self) -> float:
        """By the event loop's clock. It is infinite if nothing more is going to happen."""
        return self._origin + self._events[0][0] if self._events else math.inf

    @property
    def expected_pods(self) -> int:
        return self._arrivals.pods_to_come

    def start(self) -> None:
        self._origin = self._time()

    def advance(self) -> bool:
        """Do what is due. Call it when the watches have caught up. Returns whether it changed anything."""
        if self._capacity_changed:
            self._capacity_changed = False
            self.history.count_capacity(self.now)
        if self._given_a_node:
            self._start_unscheduled()
        events, until = self._events, self.now + 1e-6  # The event loop's timers are no more exact.
        if not (events and events[0][0] <= until):
            return False
        while events and events[0][0] <= until:
            heapq.heappop(events)[2]()
        return True

    def conclude(self) -> None:
        for pod in self._box.pods:
            if not (pod.node_name or pod.finished or pod.terminating):
                self.history.describe(pod)

    def _at(self, second: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (second, next(self._serials), action))

    def _arrive(self, sources: list[Source]) -> None:
        self._arrivals.apply(sources)
        self._capacity_changed |= any(each.kind in (Node.kind, ResourceSlice.kind) for each in sources)

    def _created(self, pod: Manifest) -> None:
        metadata = pod["metadata"]
        self.history.stays[metadata["uid"]] = Stay(self.now)
        if pod["spec"].get("nodeName"):
            self._given_a_node.append((metadata["name"], metadata["namespace"]))

    def _removed(self, pod: Pod) -> None:
        if pod.uid in self.history.stays and (stay := self.history.describe(pod)).left is None:
            stay.left = self.now

    def _attempted(self, outcome: Outcome) -> None:
        if outcome.node:
            self._run(outcome.pod)

    def _start_unscheduled(self) -> None:
        """A kubelet judges a pod that names its node when it arrives, beside the pods that run then."""
        box, unscheduled = self._box, self._pods.unscheduled
        pods = [pod for key in self._given_a_node if (pod := box.pod(*key)) and not pod.finished]
        self._given_a_node = []
        if new := {pod.uid for pod in pods} & unscheduled:
            running = [each for each in box.engine.cache.pods() if each.uid not in self._pods.refused]
            self._pods.refused |= refusals(box.nodes, running, new)
        for pod in pods:
            self.history.describe(pod).scheduled = False
            if pod.uid not in self._pods.refused and not unbound_volume(box, pod, new=pod.uid in new):
                unscheduled.discard(pod.uid)
                self._run(pod)

    def _run(self, pod: Pod) -> None:
        stay = self.history.describe(pod)
        stay.started = self.now
        if self._capacity_changed or self.history.capacities[-1][1][DEVICES]:
            stay.devices = self._pods.claims.devices(self._box.pod(pod.name, pod.namespace) or pod)
        try:
            seconds = duration(pod.annotations, RUNS_FOR)
        except ValueError as error:  # The files' values have been checked, so it is a live cluster's.
            self._at(0, partial(_refuse, f"Pod {pod.key}: {error}"))
            return
        if seconds is not None:
            self._at(stay.started + seconds, partial(self._finish, pod.uid, pod.name, pod.namespace))

    def _finish(self, uid: str, name: str, namespace: str) -> None:
        if uid in self._terminating:
            self._end_grace(uid, name, namespace)
        elif (pod := self._box.pod(name, namespace)) and pod.uid == uid:
            stay = self.history.stays[uid]
            if stay.left is None:
                stay.left, stay.succeeded = self.now, True
                self._controllers.finish(pod)

    def _evicted(self, pod: Manifest) -> None:
        metadata = pod["metadata"]
        if metadata["uid"] not in self._terminating:
            self._terminating.add(metadata["uid"])
            grace = pod["spec"].get("terminationGracePeriodSeconds")
            seconds = grace if isinstance(grace, int) else _DEFAULT_GRACE_SECONDS
            end = partial(self._end_grace, metadata["uid"], metadata["name"], metadata["namespace"])
            self._at(self.now + seconds, end)

    def _end_grace(self, uid: str, name: str, namespace: str) -> None:
        if uid in self._terminating and (pod := self._box.pod(name, namespace)) and pod.uid == uid:
            self._count_failure(pod)
            self._controllers.evict(pod, "preempted")
        self._terminating.discard(uid)

    def _count_failure(self, pod: Pod) -> None:
        """Preemptions add up over a Job's life, and each counts against its backoffLimit."""
        is_of_job = pod.controller is not None and pod.controller.kind == "Job"
        job = controller_of(self._box.cluster, pod) if is_of_job else None
        if not job or "podFailurePolicy" in job["spec"] or self._controllers.why_lost(pod):
            return
        name = label("Job", pod.namespace, job["metadata"]["name"])
        self._failures[name] += 1
        limit = job["spec"].get("backoffLimit", _DEFAULT_BACKOFF_LIMIT)
        if self._failures[name] + job.get("status", {}).get("failed", 0) == limit + 1:
            text = (
                f"{name} would fail, since {counted(self._failures[name], 'preemption')} exceed its "
                f"backoffLimit of {limit}. The run goes on as if it had more retries."
            )
            self._box.problems.add("pod-lost", name, text)


def name_unread(box: Sandbox, timetable: Timetable) -> None:
    for source, problem in timetable.unread:
        logger.warning("%s", source.error(problem))
        box.problems.add("unknown-field", source.label, f"{source.label}: {problem}")


def _refuse(problem: str) -> None:
    raise InputError(problem)
