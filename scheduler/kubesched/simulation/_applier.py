"""Putting users' manifests into the in-memory cluster."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from kubesched.cluster.memory._cluster import MemoryCluster, merge
from kubesched.objects import Manifest, Namespace, Object, Pod
from kubesched.objects._object import api_versions
from kubesched.simulation._kinds import CONTEXT, WORKLOADS, CronJob, CSINode, ResourceClaimTemplate
from kubesched.simulation._problems import Problems
from kubesched.simulation.admission._defaults import DEFAULTING_KINDS, Admission
from kubesched.simulation.admission._validation import bad_resources
from kubesched.simulation.input._overlay import covers, overlay
from kubesched.simulation.input._source import Source

logger = logging.getLogger(__name__)
_SIMULATED: tuple[type[Object], ...] = (
    Namespace,
    *DEFAULTING_KINDS,
    *CONTEXT,
    ResourceClaimTemplate,
    CSINode,
)
_POD_KINDS = {Pod.kind, CronJob.kind, *(kind.kind for kind in WORKLOADS)}
_SIMULATED_BY_NAME = {(version, kind.kind): kind for kind in _SIMULATED for version in api_versions(kind)}


class Applier:
    """A manifest is merged into a live or dumped object of its name. It replaces an earlier manifest."""

    def __init__(
        self, cluster: MemoryCluster, kinds: Iterable[type[Object]], namespace: str, problems: Problems
    ) -> None:
        self._cluster, self.namespace, self._problems = cluster, namespace, problems
        self.unread: list[Source] = []
        """The sources whose kinds are not stored, such as operators' objects."""
        self._kinds = dict(_SIMULATED_BY_NAME)
        for kind in kinds:
            for name in ((version, kind.kind) for version in api_versions(kind)):
                if not (kind.field_selector and name in self._kinds):  # Prefer a class for all the objects.
                    self._kinds[name] = kind
        self._admission = Admission(cluster)
        self._started = False
        self._namespaces: set[str] = set()
        self.made: set[tuple[str, str, str]] = set()
        """The kind, namespace and name of each object that is from a manifest, and not from a cluster."""
        self.overlaid: dict[tuple[str, str, str], Manifest] = {}
        """The earlier state of each object that a manifest was merged into, by kind, namespace and name."""

    @property
    def kinds(self) -> Iterable[type[Object]]:
        return self._kinds.values()

    def is_new(self, kind: type[Object], name: str, namespace: str) -> bool:
        return (kind.kind, namespace, name) in self.made

    def apply(self, sources: Sequence[Source]) -> list[Source]:
        """Returns the sources whose kinds the simulation reads, in input order."""
        read = list(self._of_known_kinds(sources))
        origins: dict[tuple[type[Object], str, str, bool], Source] = {}
        # Store the kinds that supply defaults first, and dumped objects before manifests that change them.
        ordered = sorted(read, key=lambda each: not each[1].dumped)
        for gives_defaults in (True, False):
            for kind, source in ordered:
                if (source.kind in Admission.KINDS) is gives_defaults:
                    first = origins.setdefault((kind, source.namespace, source.name, source.dumped), source)
                    with source.naming_errors():
                        _check(kind, manifest := source.read())
                        if first is not source and not (source.dumped and _uid(first) == _uid(source)):
                            raise ValueError(f"already defined in {first.path}")
                        if kind is Pod and not source.dumped:
                            for problem in bad_resources(manifest["spec"]):
                                raise ValueError(problem)
                        self._store(kind, source, manifest)
            if gives_defaults and (
                not self._started or any(each.kind in Admission.KINDS for _, each in read)
            ):
                self._started = True
                self.reload_defaults()
        last = {(kind, source.namespace, source.name): source for kind, source in ordered}
        return [source for kind, source in read if last[kind, source.namespace, source.name] is source]

    def reload_defaults(self) -> None:
        self._admission = Admission(self._cluster)

    def create(self, manifest: Manifest) -> None:
        self.add_defaults(manifest)
        self.put(manifest)

    def add_defaults(self, manifest: Manifest, *, again: bool = False) -> None:
        self._admission.admit(manifest, again=again)

    def put(self, manifest: Manifest) -> None:
        """Store an object, and create its namespace if that is missing."""
        name = manifest["metadata"].get("namespace")
        if name and name not in self._namespaces:
            self._namespaces.add(name)
            if not self._cluster.get(Namespace, name):
                self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
                self.made.add(("Namespace", "", name))
        data = self._cluster.put(manifest)
        kind = self._kinds.get((manifest["apiVersion"], manifest["kind"]))
        if kind and "resourceVersion" not in manifest["metadata"]:
            kind.from_json(data)  # Raise here: a reflector would skip an object that it cannot decode.

    def delete(self, sources: Sequence[Source]) -> None:
        for kind, source in self._of_known_kinds(sources):
            if not self._cluster.get(kind, source.name, source.namespace):
                raise source.error("there is no such object")
            self._cluster.remove(source.manifest)

    def _store(self, kind: type[Object], source: Source, manifest: Manifest) -> None:
        key = source.key
        old = self._cluster.get(kind, source.name, source.namespace)
        if old and (key in self.made or source.dumped):
            if kind is Pod:
                manifest["spec"].setdefault("nodeName", old["spec"].get("nodeName", ""))
        elif old and kind is Pod:
            if old["spec"].get("nodeName") and covers(old["spec"], manifest["spec"], admitted=True):
                manifest = merge(old, {"metadata": manifest["metadata"]})
            else:  # A pod's spec cannot change, so it is deleted and made anew.
                self._cluster.remove(old)
                self.made.add(key)
        elif old and "helm.sh/hook" in manifest["metadata"].get("annotations", ()):
            self._cluster.remove(old)  # Helm recreates hooks, so a finished Job runs again.
            self.made.add(key)
        elif old:
            self.overlaid[key] = old
            manifest = overlay(old, manifest)
        elif not source.dumped:
            self.made.add(key)
        self.create(manifest)

    def _of_known_kinds(self, sources: Sequence[Source]) -> Iterator[tuple[type[Object], Source]]:
        ignored: dict[tuple[str, str], Source] = {}
        for source in sources:
            if kind := self._kinds.get((source.api_version, source.kind)):
                source.namespace = (source.namespace or self.namespace) if kind.namespaced else ""
                yield kind, source
            else:
                source.namespace = source.namespace or self.namespace
                self.unread.append(source)
                ignored.setdefault((source.api_version, source.kind), source)
        for (version, name), source in ignored.items():
            # Unrelated kinds are normal, but a misspelt kind or wrong apiVersion changes the answer.
            if meant := [each for each in self._kinds if _resembles(name, each[1])]:
                problem = f"{name} of {version} is not read; did you mean {meant[0][1]} of {meant[0][0]}?"
                # Ignoring a workload would report a false fit. Custom API groups may reuse a kind's name.
                if "." not in version and meant[0][1] in _POD_KINDS:
                    raise source.error(problem)
                if "." in version and meant[0][1] in _POD_KINDS:
                    continue  # If it holds pods, it is either described or named as not simulated.
                logger.warning("%s", source.error(problem))
                if _may_be_meant(version, meant[0][0]):
                    self._problems.add("unknown-kind", source.label, f"{source.label}: {problem}")


def _check(kind: type[Object], manifest: Manifest) -> None:
    """Decode early for clear errors, with our model too: a plugin's may lack fields that we read."""
    for model in dict.fromkeys((kind, _SIMULATED_BY_NAME.get((kind.api_version, kind.kind), kind))):
        model.from_manifest(manifest)


def _may_be_meant(written: str, version: str) -> bool:
    """False for another project's kind of the same name, such as Knative's Service."""
    group = written.partition("/")[0]
    return "." not in group or group == version.partition("/")[0]


def _uid(source: Source) -> object:
    """The same UID in two dumps is one object, not a duplicate definition."""
    return source.metadata["uid"]


def _resembles(written: str, kind: str) -> bool:
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", written))).lower()
    return letters in (kind.lower(), f"{kind.lower()}s") or sorted(letters) == sorted(kind.lower())
