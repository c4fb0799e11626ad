"""Applying the objects that arrive in the middle of a run."""

from collections.abc import Sequence

from kubesched.config._errors import InputError
from kubesched.objects import Namespace, Node, Pod
from kubesched.simulation._kinds import PersistentVolume, PersistentVolumeClaim, ResourceQuota, StorageClass
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.admission._defaults import LimitRange
from kubesched.simulation.controllers._autoscalers import is_autoscaler
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._workloads import DaemonSet, PodMaker
from kubesched.simulation.input._source import Source
from kubesched.simulation.input._timing import Timetable

MAX_PODS_IN_ALL = 1_000_000
"""Over a whole timed run. The finished ones are kept, for the report."""
_POLICIES = {Namespace.kind, ResourceQuota.kind, LimitRange.kind}
_STORAGE = {PersistentVolume.kind, PersistentVolumeClaim.kind, StorageClass.kind}


class Arrivals:
    def __init__(self, box: Sandbox, controllers: Controllers, timetable: Timetable) -> None:
        self._box, self._controllers = box, controllers
        self.pods_to_come = sum(each.kind == Pod.kind for own in timetable.later.values() for each in own)
        self._total = self.pods_to_come
        self._count(list(controllers.workloads.values()))

    def apply(self, sources: Sequence[Source]) -> None:
        box, controllers = self._box, self._controllers
        kinds, unread = {each.kind for each in sources}, len(box.applier.unread)
        applied, custom = box.applier.apply(sources), box.applier.unread[unread:]
        box.applied += applied
        admitter = controllers.pods.admitter
        new = admitter.add(applied, custom, reload=not kinds.isdisjoint(_POLICIES))
        if not kinds.isdisjoint(_STORAGE):
            controllers.bind_claims()
        for source in applied:
            if source.kind == Pod.kind:
                self._add_pod(source, is_new=source.key in new)
        workloads = controllers.release.add(applied, custom)
        self._count(workloads)
        controllers.start(workloads)
        if Node.kind in kinds:
            self._extend_daemon_sets({each.name for each in applied if each.kind == Node.kind})
        for source in sources if kinds != {Pod.kind} else ():
            if source.kind == "HorizontalPodAutoscaler" or is_autoscaler(source):
                text = f"{source.label} arrives after the start, and so it is not simulated."
                box.problems.add("autoscaler", source.label, text)

    def _add_pod(self, source: Source, *, is_new: bool) -> None:
        pods = self._controllers.pods
        self.pods_to_come -= 1
        if not (is_new or source.dumped or source.key in self._box.applier.made):
            return  # It only changes the labels of a pod that the cluster has.
        if is_new:
            stored = self._controllers.admit_pod(source)
        else:
            stored = self._box.cluster.get(Pod, source.name, source.namespace)
            pods.admitter.policies.charge(source.manifest)
        if stored:
            pods.record(stored)

    def _extend_daemon_sets(self, nodes: set[str]) -> None:
        for each in self._controllers.workloads.values():
            if isinstance(each, DaemonSet):
                each.acts_on_new_nodes = True
                if each.only_on is not None:
                    each.only_on = nodes | {
                        node.name for node in self._box.nodes if node.name in each.only_on
                    }
                self._controllers.start([each])

    def _count(self, workloads: Sequence[PodMaker]) -> None:
        self._total += sum(each.pods_in_all() for each in workloads)
        if self._total > MAX_PODS_IN_ALL:
            raise InputError(
                f"the input asks for at least {self._total:,} pods over time, "
                f"and the limit is {MAX_PODS_IN_ALL:,}"
            )
