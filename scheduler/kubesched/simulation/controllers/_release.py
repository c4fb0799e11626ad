"""Everything in the input that makes pods, each with the replicas that it ends up with."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from kubesched.cluster.memory._cluster import merge
from kubesched.objects import Manifest, Pod
from kubesched.simulation._kinds import WORKLOADS, CronJob, Deployment, HorizontalPodAutoscaler
from kubesched.simulation._problems import label
from kubesched.simulation.controllers._autoscalers import Autoscaler, autoscalers, is_autoscaler
from kubesched.simulation.controllers._operators import Description, OperatorWorkload, load_descriptions
from kubesched.simulation.controllers._pods import Owner, Pods
from kubesched.simulation.controllers._workloads import CONTROLLERS, PodMaker
from kubesched.simulation.controllers._workloads.model import Model
from kubesched.simulation.input._source import Source
from kubesched.simulation.input._unknown_fields import unknown_fields
from kubesched.simulation.input._unknown_kinds import why_it_matters

logger = logging.getLogger(__name__)
_KUEUE = "kueue.x-k8s.io/queue-name"
_SCALED = {each.kind: each for each in WORKLOADS if each.kind not in ("DaemonSet", "Job")}


@dataclass(frozen=True)
class ReleaseOptions:
    deleted: Sequence[str] = ()
    """Each as KIND/NAME or KIND/NAMESPACE/NAME."""
    max_replicas: bool = False
    """Whether autoscalers are at their maximum."""
    descriptions: Sequence[Description] = field(default_factory=load_descriptions)


class Release:
    def __init__(self, pods: Pods, options: ReleaseOptions) -> None:
        self._pods, self._box, self._maximum = pods, pods.box, options.max_replicas
        self._descriptions = {(each.group, each.kind): each for each in options.descriptions}
        self._autoscalers = autoscalers(self._box)
        self.workloads: dict[Owner, PodMaker] = {}
        self.asked = {each.key for each in self._box.applied if each.kind == Pod.kind and not each.dumped}
        """The pods and workloads that the question is about."""
        self._whole_cluster = not any(map(self.asks, (*self._box.applied, *self._box.applier.unread)))
        for source in self._box.applied:
            self._warn_of_unknown_fields(source)
            if self._acts(source):
                self._add_built_in(source)
        for source in self._operators_objects():
            self._add_custom(source)
        whole_cluster = self._maximum and self._whole_cluster
        if whole_cluster:
            self._box.need(HorizontalPodAutoscaler)
        for key, autoscaler in self._autoscalers.items():
            if autoscaler.in_files or whole_cluster:
                self._add_target(key, autoscaler)

    def add(self, applied: Sequence[Source], custom: Sequence[Source]) -> list[PodMaker]:
        """Take in objects that arrive later. Returns their workloads."""
        for source in applied:
            self._warn_of_unknown_fields(source)
            if self._acts(source):
                self._add_built_in(source)
        for source in custom:
            if (
                not source.dumped
                and source.key in self.workloads
                and self.workloads[source.key].source.dumped
            ):
                del self.workloads[source.key]
            self._add_custom(source)
        return [self.workloads[each.key] for each in (*applied, *custom) if each.key in self.workloads]

    def asks(self, source: Source) -> bool:
        """Whether it is a manifest that makes pods or scales them."""
        version, kind = source.api_version, source.kind
        return not source.dumped and (
            kind in (Pod.kind, HorizontalPodAutoscaler.kind)
            or (version, kind) in CONTROLLERS
            or (version.rpartition("/")[0], kind) in self._descriptions
            or is_autoscaler(source)
        )

    def _acts(self, source: Source) -> bool:
        """False for a ReplicaSet whose Deployment acts for it."""
        if (source.api_version, source.kind) not in CONTROLLERS or "deletionTimestamp" in source.metadata:
            return False
        return not any(
            owner.get("kind") == Deployment.kind
            and self._box.cluster.get(Deployment, owner.get("name", ""), source.namespace)
            for owner in source.metadata.get("ownerReferences", ())
        )

    def _add_built_in(self, source: Source) -> None:
        kind = _SCALED.get(source.kind)
        stored = self._box.cluster.get(kind, source.name, source.namespace) if kind else None
        with source.naming_errors():
            if stored and (scaled := self._scaled(source, stored, "spec.replicas")) is not stored:
                self._box.cluster.put(scaled)
            self._add(CONTROLLERS[source.api_version, source.kind](source, self._pods))

    def _add_custom(self, source: Source) -> None:
        group = source.api_version.rpartition("/")[0]
        if description := self._descriptions.get((group, source.kind)):
            if source.key in self.workloads:
                raise source.error(f"already defined in {self.workloads[source.key].source.path}")
            with source.naming_errors():
                manifest = (
                    self._scaled(source, source.manifest, description.scale)
                    if description.scale
                    else source.manifest
                )
                self._add(
                    OperatorWorkload(
                        Source(source.path, manifest), self._pods, description, maximum=self._maximum
                    )
                )
        elif not is_autoscaler(source) and (sign := why_it_matters(source.read())):
            text = (
                f"{source.label} has {sign}, and its kind is not simulated. --workload-kinds can describe it."
            )
            self._box.problems.add("unknown-kind", source.label, text)

    def _add_target(self, key: Owner, autoscaler: Autoscaler) -> None:
        """An autoscaler that the question is about brings its target in, from the cluster if need be."""
        kind = _SCALED.get(key[0])
        if key not in self.workloads and kind and (stored := self._box.get(kind, key[2], key[1])):
            self._add_built_in(Source("the cluster", stored))
        if key in self.workloads and (
            kind or any(each.scale for each in self._descriptions.values() if each.kind == key[0])
        ):
            self.asked.add(key)
        else:
            text = f"{autoscaler.label} scales {label(*key)}, which is not in the input, or has no scale."
            self._box.problems.add("autoscaler", autoscaler.label, text)

    def _add(self, workload: PodMaker) -> None:
        source = workload.source
        self.workloads[workload.key] = workload
        if not source.dumped:
            self.asked |= {workload.key, *workload.adopted}
            if queue := source.manifest["metadata"].get("labels", {}).get(_KUEUE):
                text = f"{source.label} waits for Kueue's queue {queue}, which is not simulated."
                self._box.problems.add("queue", source.label, text)

    def _scaled(self, source: Source, manifest: Manifest, path: str) -> Manifest:
        """The manifest, with the replicas at this path as its autoscaler would set them."""
        if not source.dumped:
            self._box.need(HorizontalPodAutoscaler)
        autoscaler = self._autoscalers.get(source.key)
        if autoscaler is None or (source.dumped and not (self._whole_cluster or autoscaler.in_files)):
            return manifest
        now: Any = manifest
        for key in path.split("."):
            now = now.get(key, {})
        patch: Any = autoscaler.replicas(1 if now == {} else now, maximum=self._maximum)
        for key in reversed(path.split(".")):
            patch = {key: patch}
        scaled: Manifest = merge(manifest, patch)
        return scaled

    def _operators_objects(self) -> Iterator[Source]:
        """A dumped one is left out if a manifest replaces it, or if the input has its pods or workloads."""
        unread = self._box.applier.unread
        settled = {each.key for each in unread if not each.dumped}
        if any(each.dumped for each in unread):
            settled |= {
                (owner.get("kind"), each.namespace, owner.get("name"))
                for each in (*self._box.applied, *unread)
                if "ownerReferences" in each.metadata
                if each.kind == Pod.kind or why_it_matters(each.read())
                for owner in each.metadata["ownerReferences"]
            }
        dumps = {each.key: each for each in unread if each.dumped and each.key not in settled}
        yield from (each for each in dumps.values() if "deletionTimestamp" not in each.metadata)
        yield from (each for each in unread if not each.dumped)

    def _warn_of_unknown_fields(self, source: Source) -> None:
        is_workload = (source.api_version, source.kind) in CONTROLLERS
        if source.dumped or not (is_workload or source.kind == Pod.kind):
            return
        with source.naming_errors():
            part, path = source.manifest, ""
            if source.kind == CronJob.kind:
                part, path = part["spec"]["jobTemplate"], "spec.jobTemplate"
        for problem in unknown_fields(Model if is_workload else Pod, part, path):
            logger.warning("%s", source.error(problem))
            self._box.problems.add("unknown-field", source.label, f"{source.label}: {problem}")
