"""What the workload controllers have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import ClassVar

from kubesched.objects import Manifest, Object, Pod, Selector
from kubesched.simulation._kinds import from_template, reference_to
from kubesched.simulation._problems import RefusedError
from kubesched.simulation.admission._validation import missing_limits, validate_template
from kubesched.simulation.controllers._names import digest
from kubesched.simulation.controllers._pods import Owner, Pods, RemovalCause
from kubesched.simulation.controllers._workloads.model import Model
from kubesched.simulation.input._overlay import covers
from kubesched.simulation.input._source import Source


class PodMaker(ABC):
    """An object that a controller or an operator makes pods for."""

    waits_for_its_time: ClassVar[bool] = False
    """Its pods come on a schedule, and so after the rest of a release."""
    acts_on_new_nodes = False

    def __init__(self, source: Source, pods: Pods) -> None:
        self.source, self.name, self.namespace = source, source.name, source.namespace
        self.key: Owner = source.key
        self.unmade = 0
        """How many of its pods cannot be created yet. A step sets it, and each creation lowers it."""
        self.refusal: RefusedError | None = None
        """Why admission refused a pod in the last step."""
        self.outdated: set[str] = set()
        """The UIDs of the pods that a changed template is going to replace."""
        self.adopted: set[Owner] = set()
        """The existing pods that count as its own, although other objects control them."""
        self._pods, self._box = pods, pods.box

    @abstractmethod
    def missing(self) -> int:
        """About how many pods it is going to create, without creating them."""

    @abstractmethod
    def step(self) -> bool:
        """Remove and create the pods that are due now. Returns whether another step is needed."""

    def pods_in_all(self) -> int:
        """As `missing`, with the pods that follow when others finish."""
        return self.missing()

    def pod_succeeded(self, pod: Pod) -> bool:
        """Returns whether it takes further steps."""
        return bool(self.unmade)

    def sync(self) -> bool:
        """A step. It ends at the first refusal, and is tried again since quota may come free."""
        self.refusal = None
        try:
            with self.source.naming_errors():
                return self.step()
        except RefusedError as refusal:
            self.refusal = refusal
            return True

    def idle_members(self) -> dict[str, str]:
        """The pods that are bound and would not be in a real cluster, with the reason, by UID."""
        return {}

    def _create(self, pod: Manifest, within: str) -> None:
        with self.source.naming_errors(within=within):
            self._pods.create(pod)
        self.unmade = max(self.unmade - 1, 0)

    def _remove(self, pods: Iterable[Pod], cause: RemovalCause) -> None:
        for pod in pods:
            self._pods.remove(pod, cause)


class Workload(PodMaker):
    """A workload of a built-in kind.

    A dumped workload only creates its missing pods. A new manifest can also scale down and roll out,
    but never removes pods that the files define themselves.
    """

    kind: ClassVar[type[Object]]
    template_path: ClassVar[str] = "spec.template."
    restart_policies: ClassVar[tuple[str, ...]] = ("Always",)

    def __init__(self, source: Source, pods: Pods) -> None:
        super().__init__(source, pods)
        self._manifest = self._stored()
        self._model = Model.from_manifest(self._readable())
        self._spec, self._template = self._model.spec, self._manifest["spec"]["template"]
        self._before = self._box.applier.overlaid.get(self.key, {}).get("spec", {}).get("template")
        self._selector = self._checked_selector()
        if not source.dumped:
            self._validate()
        self._owners = self._claim_pods()
        self.outdated = {pod.uid for pod in self._removable(self._members()) if self._is_outdated(pod)}

    def missing(self) -> int:
        return max(self._spec.replicas - len(self._members()), 0) + len(self.outdated)

    def pod_succeeded(self, pod: Pod) -> bool:
        return False  # A further step would replace the pod, and the run would never end.

    def _stored(self) -> Manifest:
        return self._box.cluster.get(self.kind, self.name, self.namespace) or {}

    def _validate(self) -> None:
        spec, claims = self._template["spec"], self._spec.volume_claim_templates
        with self.source.naming_errors(within=self.template_path):
            validate_template(self._template, claims=tuple(each.name for each in claims))
            for problem in missing_limits(spec):
                raise ValueError(problem)
            if (spec.get("restartPolicy") or "Always") not in self.restart_policies:
                raise ValueError(f"spec.restartPolicy must be {' or '.join(self.restart_policies)}")

    def _readable(self) -> Manifest:
        return self._manifest

    def _checked_selector(self) -> Selector:
        selector = Selector.compile(self._spec.selector)
        if self._spec.selector is None or not selector.requirements:
            raise ValueError("spec.selector is missing")
        if not selector.matches(self._spec.template.metadata.labels):
            raise ValueError("spec.selector does not match spec.template.metadata.labels")
        return selector

    def _claim_pods(self) -> list[Owner]:
        """Adopt matching pods, and return the owners whose pods belong to this workload."""
        self._pods.adopt(self.key, self._selector)
        return [self.key]

    def _members(self) -> list[Pod]:
        return [pod for owner in self._owners for pod in self._pods.owned(owner)]

    def _removable(self, pods: Iterable[Pod]) -> list[Pod]:
        is_new = self._box.applier.is_new
        return [] if self.source.dumped else [pod for pod in pods if not is_new(Pod, pod.name, pod.namespace)]

    def _is_outdated(self, pod: Pod) -> bool:
        if self._before:
            return self._changed
        manifest = pod.manifest()  # The old template is unknown, so compare with the pod itself.
        spec = {key: value for key, value in self._template["spec"].items() if key != "affinity"}
        return not covers(
            manifest, {"metadata": self._template.get("metadata", {}), "spec": spec}, admitted=True
        )

    @cached_property
    def _changed(self) -> bool:
        return not same_template(self._before, self._template)

    def _revision(self, label: str, prefix: str = "") -> str:
        """The revision label's value for this template: that of an up-to-date pod, or else a new hash."""
        current = [pod for pod in self._members() if pod.uid not in self.outdated and label in pod.labels]
        newest = max(current, key=lambda pod: pod.metadata.creation_timestamp or "", default=None)
        return newest.labels[label] if newest else prefix + digest(self._template)

    def _pod(
        self, name: str = "", labels: Mapping[str, str] | None = None, owner: Manifest | None = None
    ) -> Manifest:
        owner = owner or self._manifest
        prefix = f"{owner['metadata']['name']}-"
        name = name or self._pods.names.generate(Pod, prefix, self.namespace)
        pod = from_template(Pod, name, self.namespace, self._template)
        pod["metadata"] |= {"generateName": prefix, "ownerReferences": [reference_to(owner)]}
        pod["metadata"]["labels"] |= labels or {}
        return pod

    def _add(self, pod: Manifest) -> None:
        self._create(pod, self.template_path)

    def _scale_down(self, pods: list[Pod], wanted: int) -> None:
        self._remove(scale_down_order(self._removable(pods))[: max(len(pods) - wanted, 0)], "scaled down")


def same_template(stored: Manifest, given: Manifest) -> bool:
    """`covers` takes a removed field for a default, so the scheduling fields are also compared exactly."""
    return covers(stored, given) and _scheduling_fields(stored) == _scheduling_fields(given)


def _scheduling_fields(template: Manifest) -> object:
    pod = Pod.from_manifest({"metadata": template.get("metadata", {}), "spec": template["spec"]})
    spec = pod.with_spec(scheduler_name=pod.spec.scheduler_name or "default-scheduler").spec
    return spec, pod.labels


def scale_down_order(pods: list[Pod]) -> list[Pod]:
    """Pending pods first, then those that share a node, then the newest."""
    ranks: dict[str, tuple[bool, int, int]] = {}
    seen: Counter[str] = Counter()
    for pod in sorted(pods, key=lambda pod: pod.metadata.creation_timestamp or "~"):
        seen[pod.node_name] += 1
        ranks[pod.uid] = not pod.node_name, seen[pod.node_name], len(ranks)
    return sorted(pods, key=lambda pod: ranks[pod.uid], reverse=True)
