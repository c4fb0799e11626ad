"""Putting users' manifests into the in-memory cluster."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from kubesched.cluster.memory._cluster import MemoryCluster, merge
from kubesched.objects import Manifest, Namespace, Object, Pod
from kubesched.simulation._kinds import WORKLOADS, CSINode, ResourceClaimTemplate
from kubesched.simulation.admission._defaults import CONSULTED, Admission
from kubesched.simulation.input._manifests import Source
from kubesched.simulation.input._overlay import covers, overlay

logger = logging.getLogger(__name__)
_OWN: tuple[type[Object], ...] = (Namespace, *CONSULTED, *WORKLOADS, ResourceClaimTemplate, CSINode)
_POD_KINDS = {Pod.kind, *(kind.kind for kind in WORKLOADS)}
_OWN_BY_NAME = {(kind.api_version, kind.kind): kind for kind in _OWN}


class Applier:
    """A manifest is merged into an object from a cluster, live or dumped, and replaces any other."""

    def __init__(self, cluster: MemoryCluster, kinds: Iterable[type[Object]], namespace: str) -> None:
        self._cluster, self.namespace = cluster, namespace
        self._kinds = _OWN_BY_NAME | {(kind.api_version, kind.kind): kind for kind in kinds}
        self._admission = Admission(cluster)
        self._namespaces: set[str] = set()
        self._made: set[tuple[str, str, str]] = set()
        self.overlaid: dict[tuple[str, str, str], Manifest] = {}
        """The objects that manifests were merged into, as they were, by kind, namespace and name."""

    def is_new(self, kind: type[Object], name: str, namespace: str) -> bool:
        """Whether the object is from a manifest, and not from a cluster."""
        return (kind.kind, namespace, name) in self._made

    def apply(self, sources: Sequence[Source]) -> list[Source]:
        """Returns those of a kind that is read, in their order."""
        read = list(self._of_known_kinds(sources))
        origins: dict[tuple[type[Object], str, str, bool], Source] = {}
        # What others take their defaults from goes first, and a dump before what is applied over it.
        ordered = sorted(read, key=lambda each: not each[1].dumped)
        for consulted in (True, False):
            for kind, source in ordered:
                if (source.kind in Admission.KINDS) is consulted:
                    first = origins.setdefault((kind, source.namespace, source.name, source.dumped), source)
                    with source.blamed():
                        _check(kind, source.manifest)
                        if first is not source and not (source.dumped and _uid(first) == _uid(source)):
                            raise ValueError(f"already defined in {first.path}")
                        self._store(kind, source)
            if consulted:
                self._admission = Admission(self._cluster)
        last = {(kind, source.namespace, source.name): source for kind, source in ordered}
        return [source for kind, source in read if last[kind, source.namespace, source.name] is source]

    def create(self, manifest: Manifest) -> None:
        """Admit and store an object, with the namespace that it implies."""
        self._admission.admit(manifest)
        name = manifest["metadata"].get("namespace")
        if name and name not in self._namespaces:
            self._namespaces.add(name)
            if not self._cluster.get(Namespace, name):
                self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
                self._made.add(("Namespace", "", name))
        data = self._cluster.put(manifest)
        kind = self._kinds.get((manifest["apiVersion"], manifest["kind"]))
        if kind and "resourceVersion" not in manifest["metadata"]:
            kind.from_json(data)  # A reflector would only pass over what it cannot read.

    def delete(self, sources: Sequence[Source]) -> None:
        for kind, source in self._of_known_kinds(sources):
            if not self._cluster.get(kind, source.name, source.namespace):
                raise source.error("there is no such object")
            self._cluster.remove(source.manifest)

    def _store(self, kind: type[Object], source: Source) -> None:
        manifest, key = source.manifest, (source.kind, source.namespace, source.name)
        old = self._cluster.get(kind, source.name, source.namespace)
        if old and (key in self._made or source.dumped):
            if kind is Pod:
                manifest["spec"].setdefault("nodeName", old["spec"].get("nodeName", ""))
        elif old and kind is Pod:
            if old["spec"].get("nodeName") and covers(old["spec"], manifest["spec"], admitted=True):
                manifest = merge(old, {"metadata": manifest["metadata"]})
            else:  # A pod's spec cannot change, so it is deleted and made anew.
                self._cluster.remove(old)
                self._made.add(key)
        elif old and "helm.sh/hook" in manifest["metadata"].get("annotations", ()):
            self._cluster.remove(old)  # Helm makes a hook anew, so a Job that has finished runs again.
        elif old:
            self.overlaid[key] = old
            manifest = overlay(old, manifest)
        elif not source.dumped:
            self._made.add(key)
        self.create(manifest)

    def _of_known_kinds(self, sources: Sequence[Source]) -> Iterator[tuple[type[Object], Source]]:
        passed_over: dict[tuple[str, str], Source] = {}
        for source in sources:
            if kind := self._kinds.get((source.manifest["apiVersion"], source.kind)):
                metadata = source.manifest["metadata"]
                namespace = metadata.pop("namespace", None) or self.namespace
                metadata |= {"namespace": namespace} if kind.namespaced else {}
                yield kind, source
            else:
                passed_over.setdefault((source.manifest["apiVersion"], source.kind), source)
        for (version, name), source in passed_over.items():
            # Other kinds are expected among manifests. One that was meant to be read changes the answer.
            if meant := [each for each in self._kinds if _resembles(name, each[1])]:
                problem = f"{name} of {version} is not read; did you mean {meant[0][1]} of {meant[0][0]}?"
                # Without its pods, all would seem to fit. A group with a dot may have a Job of its own.
                if "." not in version and meant[0][1] in _POD_KINDS:
                    raise source.error(problem)
                logger.warning("%s", source.error(problem))


def _check(kind: type[Object], manifest: Manifest) -> None:
    """Decoding first gives the best messages. A plugin's model need not have all that is read here."""
    for model in dict.fromkeys((kind, _OWN_BY_NAME.get((kind.api_version, kind.kind), kind))):
        model.from_manifest(manifest)


def _uid(source: Source) -> object:
    """Two dumps may well overlap."""
    return source.manifest["metadata"]["uid"]


def _resembles(written: str, kind: str) -> bool:
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", written))).lower()
    return letters in (kind.lower(), f"{kind.lower()}s") or sorted(letters) == sorted(kind.lower())
