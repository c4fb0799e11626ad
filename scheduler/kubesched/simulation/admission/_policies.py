"""The admission plugins that can refuse a new object."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.objects import Manifest, Namespace, Pod
from kubesched.simulation._kinds import ResourceQuota
from kubesched.simulation._problems import RefusedError, label_of
from kubesched.simulation.admission._defaults import LimitRange
from kubesched.simulation.admission._limit_ranges import out_of_range
from kubesched.simulation.admission._optional import OptionalPlugins
from kubesched.simulation.admission._pod_security import security_violations
from kubesched.simulation.admission._quota import Quota
from kubesched.simulation.admission._validation import bad_resources


class Policies:
    def __init__(self, cluster: MemoryCluster, admitted: Sequence[Pod], existing: Iterable[Manifest]) -> None:
        """`existing` are the objects that already count against quotas. It is read only if there are any."""
        self.optional = OptionalPlugins(cluster, admitted)
        self._labels = {
            each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in cluster.all(Namespace)
        }
        self._ranges = _by_namespace(cluster.all(LimitRange))
        quotas = _by_namespace(cluster.all(ResourceQuota))
        counted = _by_namespace(each for each in (existing if quotas else ()) if _namespace(each) in quotas)
        self.quotas = {
            namespace: [_quota(each, counted.get(namespace, ())) for each in own]
            for namespace, own in quotas.items()
        }

    def check(self, manifest: Manifest) -> None:
        """Raises RefusedError. The object must have its defaults."""
        namespace, is_pod = _namespace(manifest), manifest["kind"] == Pod.kind
        for limit_range in self._ranges.get(namespace, ()):
            if reasons := [*out_of_range(manifest, limit_range)]:
                raise RefusedError("limit-range", f"{label_of(limit_range)} forbids it: {'; '.join(reasons)}")
        if is_pod and namespace in self._ranges:
            for reason in bad_resources(manifest["spec"]):
                names = ", ".join(map(label_of, self._ranges[namespace]))
                raise RefusedError("limit-range", f"with the defaults of {names}, {reason}")
        if is_pod and (reason := security_violations(manifest, self._labels.get(namespace, {}))):
            raise RefusedError("pod-security", f"in namespace {namespace}, {reason}")
        for quota in self.quotas.get(namespace, ()):
            quota.check(manifest)

    def charge(self, manifest: Manifest) -> None:
        for quota in self.quotas.get(_namespace(manifest), ()):
            quota.add(manifest)

    def refund(self, manifest: Manifest) -> None:
        for quota in self.quotas.get(_namespace(manifest), ()):
            quota.add(manifest, -1)


def _quota(manifest: Manifest, existing: Iterable[Manifest]) -> Quota:
    try:
        return Quota(manifest, existing)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"{label_of(manifest)}, or an object that it counts, is malformed: {error}"
        ) from None


def _namespace(manifest: Manifest) -> str:
    return str(manifest["metadata"].get("namespace", ""))


def _by_namespace(manifests: Iterable[Manifest]) -> dict[str, list[Manifest]]:
    grouped = defaultdict(list)
    for each in manifests:
        grouped[_namespace(each)].append(each)
    return dict(grouped)
