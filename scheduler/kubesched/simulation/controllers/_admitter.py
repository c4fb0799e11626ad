"""Creating and deleting objects under the policies of their namespaces."""

from collections.abc import Container, Iterable, Iterator, Sequence

from kubesched.objects import Manifest, Object, Pod
from kubesched.simulation._kinds import (
    WORKLOADS,
    CronJob,
    PersistentVolumeClaim,
    ResourceClaim,
    ResourceQuota,
)
from kubesched.simulation._problems import RefusedError, label_of
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.admission._defaults import DEFAULTING_KINDS
from kubesched.simulation.admission._policies import Policies
from kubesched.simulation.admission._quota import count_keys
from kubesched.simulation.input._source import Source

_COUNTED: tuple[type[Object], ...] = (*WORKLOADS, CronJob, PersistentVolumeClaim, ResourceClaim)


class Admitter:
    """Unless it is `enforcing`, it records a refusal as a problem and lets the object in."""

    def __init__(self, box: Sandbox, *, enforcing: bool) -> None:
        self._box, self.enforcing = box, enforcing
        self._new = {each.key: each for each in box.applied if self._is_new(each)}
        written = {each.key for each in box.applied if each.kind == Pod.kind and not each.dumped}
        admitted = [pod for pod in box.pods if (Pod.kind, pod.namespace, pod.name) not in written]
        self._admitted = admitted
        self.policies = Policies(box.cluster, admitted, self._existing())

    @property
    def new_pods(self) -> list[Source]:
        """The files' pods that are still to be admitted. One with a node and a status exists already."""
        return [each for each in self._new.values() if each.kind == Pod.kind]

    def check(self, manifest: Manifest) -> bool:
        """Returns whether admission changed the object. Raises RefusedError."""
        self._box.need(ResourceQuota, *DEFAULTING_KINDS)
        try:
            changed = manifest["kind"] == Pod.kind and self.policies.optional.mutate(manifest)
            self.policies.check(manifest)
        except RefusedError as refusal:
            if self.enforcing:
                raise
            owners = manifest["metadata"].get("ownerReferences", ())
            name = (
                f"A {manifest['kind']} of {owners[0]['kind']} {owners[0]['name']}"
                if owners
                else label_of(manifest)
            )
            self._box.problems.add(refusal.code, name, f"{name} would be refused: {refusal}.")
            return True
        return changed

    def create(self, manifest: Manifest) -> None:
        self._box.applier.add_defaults(manifest)
        self.check(manifest)
        self.put(manifest)

    def put(self, manifest: Manifest) -> None:
        self._box.applier.put(manifest)
        self.policies.charge(manifest)

    def remove(self, manifest: Manifest) -> None:
        self._box.cluster.remove(manifest)
        self.policies.refund(manifest)

    def admit_files(self) -> None:
        """Put the files' new objects, other than pods, to their namespaces' policies."""
        self._admit(self._box.applier.unread)

    def add(self, applied: Sequence[Source], unread: Sequence[Source], *, reload: bool) -> Container[object]:
        """Likewise for objects that arrive later, and may be policies. Returns the keys of the new ones."""
        self._new = {each.key: each for each in applied if self._is_new(each)}
        if reload:
            self.policies = Policies(self._box.cluster, self._admitted, self._existing())
        self._admit(unread)
        return self._new

    def _admit(self, unread: Iterable[Source]) -> None:
        for source in self._new.values():
            if source.kind != Pod.kind and (refusal := self._refusal(source)):
                self._box.problems.add(
                    refusal.code, source.label, f"{source.label} would be refused: {refusal}."
                )
        for source in unread:
            if (
                not source.dumped
                and source.namespace in self.policies.quotas
                and (refusal := self._refusal(source))
            ):
                self._judge_unread(source, refusal)

    def _judge_unread(self, source: Source, refusal: RefusedError) -> None:
        """Objects of its kind are not read, so it may be one that the quota already counts."""
        keys = count_keys(source.manifest)
        quotas = self.policies.quotas[source.namespace]
        if any(
            quota.reported.get(key)
            for quota in quotas
            for key in (*keys, "services.loadbalancers", "services.nodeports")
        ):
            text = f"Unless {source.label} exists already, which is not known, {refusal}."
            self._box.problems.add("missing-object", source.label, text)
        else:
            self._box.problems.add(refusal.code, source.label, f"{source.label} would be refused: {refusal}.")

    def _refusal(self, source: Source) -> RefusedError | None:
        with source.naming_errors():
            try:
                self.policies.check(source.manifest)
            except RefusedError as refusal:
                return refusal
            self.policies.charge(source.manifest)
        return None

    def _is_new(self, source: Source) -> bool:
        if source.key not in self._box.applier.made:
            return False
        describes = (
            source.kind == Pod.kind
            and "status" in source.manifest
            and source.manifest["spec"].get("nodeName")
        )
        leaving = "deletionTimestamp" in source.manifest["metadata"]
        return not (describes or leaving)

    def _existing(self) -> Iterator[Manifest]:
        yield from (
            pod.manifest() for pod in self._box.pods if (Pod.kind, pod.namespace, pod.name) not in self._new
        )
        for kind in _COUNTED:
            for each in self._box.cluster.all(kind):
                if (kind.kind, each["metadata"]["namespace"], each["metadata"]["name"]) not in self._new:
                    yield each
