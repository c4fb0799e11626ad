"""A stand-in for any operator that a description covers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from kubesched.objects import LabelSelector, Manifest, Pod, Selector
from kubesched.simulation._kinds import WORKLOADS, Deployment, from_template, reference_to
from kubesched.simulation._problems import RefusedError
from kubesched.simulation.admission._validation import missing_limits, validate_template
from kubesched.simulation.controllers._operators.description import Description, Place, Role
from kubesched.simulation.controllers._operators.gangs import GroupApi, names_a_group
from kubesched.simulation.controllers._pods import Pods, subject_of
from kubesched.simulation.controllers._workloads.base import PodMaker, scale_down_order
from kubesched.simulation.controllers._workloads.model import rolling_limits, rolling_step
from kubesched.simulation.input._overlay import covers
from kubesched.simulation.input._source import Source


@dataclass(frozen=True)
class _PodSet:
    """The pods of one role, in each of the object's groups."""

    role: Role
    name: str
    template: Manifest
    path: str
    count: int


class OperatorWorkload(PodMaker):
    """Pods that it already has count if a template covers them. The others are replaced."""

    def __init__(self, source: Source, pods: Pods, description: Description, *, maximum: bool) -> None:
        super().__init__(source, pods)
        self._description, self._maximum = description, maximum
        self._root = root = Place(source.manifest, source.manifest)
        idle = any(map(root.holds, description.idle))
        self._groups = 0 if idle else root.number(description.groups) or 0
        self._sets = [each for role in description.pods for each in self._pod_sets(role)]
        self._api = GroupApi.among(self._box.engine.reflectors) if description.gang else None
        self._queue = root.get(description.gang.queue) if description.gang else None
        self._old, self._kept = self._existing()
        self._slots = self._open_slots()
        self._next: tuple[int, _PodSet] | None = None
        self._new: list[tuple[int, _PodSet, str]] = []
        self.outdated = {pod.uid for pod in self._old}
        if not idle:
            self._name_what_is_left_out()

    def missing(self) -> int:
        return self._wanted - self._kept.total() - len(self._new)

    def step(self) -> bool:
        old = [
            pod
            for each in self._old
            if (pod := self._box.pod(each.name, self.namespace)) and pod.uid == each.uid
        ]
        room = self.unmade = self.missing()
        leaving, root = len(old), self._root
        rollout = next((each for each in self._description.rollout if all(map(root.holds, each.when))), None)
        if old and rollout:
            limits = rolling_limits(
                root.get(rollout.max_surge), root.get(rollout.max_unavailable), self._wanted
            )
            waiting = sum(
                not pod.node_name for *_, name in self._new if (pod := self._box.pod(name, self.namespace))
            )
            new = self._wanted - room
            room, leaving = rolling_step(self._wanted, limits, old=len(old), new=new, ready=new - waiting)
            if rollout.side_by_side:
                room, leaving = self.unmade, 0 if self.unmade or waiting else len(old)
        self._remove(scale_down_order(old)[:leaving], "updated")
        for _ in range(room):
            self._next = self._next or next(self._slots)  # A refused pod is tried again at the next step.
            self._start(*self._next)
            self._next = None
        return bool(self.unmade) or leaving < len(old)

    def idle_members(self) -> dict[str, str]:
        """Without a gang plugin: the bound pods whose gang lacks its minimum, with the reason, by UID."""
        gang = self._description.gang
        stated = gang and (gang.always or self._queue or self._root.holds(gang.min_member))
        if self._api or not stated or self._kept:
            return {}
        members = [
            (group, self._box.pod(name, self.namespace))
            for group, each, name in self._new
            if each.role.in_gang
        ]
        bound = [(group, pod) for group, pod in members if pod and pod.node_name]
        sizes = Counter(group for group, _ in bound)
        return {
            pod.uid: f"its gang needs {self._least:,} pods at once, and there is room for {sizes[group]:,}"
            for group, pod in bound
            if sizes[group] < self._least
        }

    @property
    def _wanted(self) -> int:
        return self._groups * sum(each.count for each in self._sets)

    @property
    def _least(self) -> int:
        stated = self._root.number(self._description.gang.min_member) if self._description.gang else None
        return stated or sum(each.count for each in self._sets if each.role.in_gang)

    def _pod_sets(self, role: Role) -> Iterator[_PodSet]:
        for place in self._root.all(role.each) if role.each else [self._root]:
            if not all(map(place.holds, role.when)) or not (found := self._template(role, place)):
                continue
            count, most = place.number(role.count), place.number(role.at_most)
            if count is None:
                raise ValueError(f"{role.count} is missing")
            count = max(count, place.number(role.at_least) or 0)
            if most is not None:
                count = most if self._maximum and place.holds(role.autoscaled) else min(count, most)
            count = max(count - (place.number(role.less) or 0), 0) * (place.number(role.times) or 0)
            name = str(role.name or place.get(role.role) or place.key).lower()
            with self.source.naming_errors(within=f"{found.path}."):
                Pod.from_manifest({"metadata": {}, **found.value})
                validate_template(found.value)
            yield _PodSet(role, name, found.value, found.path, count)

    def _template(self, role: Role, place: Place) -> Place | None:
        if reference := place.get(role.template_from):
            kind = next((each for each in WORKLOADS if each.kind == reference.get("kind")), None)
            if stored := kind and self._box.get(kind, reference["name"], self.namespace):
                return Place(stored, stored["spec"]["template"], "spec.template")
            text = (
                f"{self.source.label} takes its template from {reference['name']}, which is not in the input."
            )
            self._box.problems.add("missing-object", self.source.label, text)
            return None
        if not (found := place.all(role.template)) and not role.default:
            raise ValueError(f"{place.path}.{role.template} is missing".lstrip("."))
        return found[0] if found else Place({}, role.default)

    def _existing(self) -> tuple[list[Pod], Counter[tuple[int, int]]]:
        """The pods to replace, and how many stay for each group and pod set."""
        labels = self._root.get(self._description.selector)
        selector = Selector.compile(msgspec.convert(labels, LabelSelector | None))
        if self._description.labels:
            selector = Selector.of(self._labels(self._description.labels))
        own = {pod.uid: pod for pod in self._pods.owned(self.key)} | {
            pod.uid: pod for pod in self._pods.controlled(self.namespace) if selector.matches(pod.labels)
        }
        old, kept = [], Counter[tuple[int, int]]()
        if own and self.source.dumped:  # Its operator has acted on it already.
            self._groups = 0
            return [], kept
        for pod in own.values():
            if subject_of(pod)[0] == Deployment.kind:
                continue  # Of the Deployment that a Rollout takes over from. Both run for a while.
            self.adopted.add((Pod.kind, pod.namespace, pod.name))
            manifest = pod.manifest()
            fitting = [
                number for number, each in enumerate(self._sets) if _made_from(manifest, each.template)
            ]
            slots = ((group, number) for number in fitting for group in range(self._groups))
            if slot := next((each for each in slots if kept[each] < self._sets[each[1]].count), None):
                kept[slot] += 1
            else:
                old.append(pod)
        return old, kept

    def _open_slots(self) -> Iterator[tuple[int, _PodSet]]:
        for group in range(self._groups):
            for number, each in enumerate(self._sets):
                for _ in range(each.count - self._kept[group, number]):
                    yield group, each

    def _start(self, group: int, pod_set: _PodSet) -> None:
        prefix = f"{self.name}-{pod_set.name}".rstrip("-") + "-"
        name = self._pods.names.generate(Pod, prefix, self.namespace)
        pod = from_template(Pod, name, self.namespace, pod_set.template)
        owner = {
            **self.source.manifest,
            "metadata": {"uid": f"uid-{self.name}", **self.source.manifest["metadata"]},
        }
        pod["metadata"] |= {"generateName": prefix, "ownerReferences": [reference_to(owner)]}
        pod["metadata"]["labels"] |= self._labels(
            self._description.labels | pod_set.role.labels, pod_set.name, group
        )
        for field, path in self._description.pod_spec.items():
            if value := self._root.get(path):
                pod["spec"].setdefault(field, value)
        for reason in missing_limits(pod["spec"]):
            raise RefusedError("invalid-pod", f"{pod_set.path}.{reason}")
        # New members cannot join the gang of pods that are already running.
        if self._api and pod_set.role.in_gang and not self._kept and not names_a_group(pod_set.template):
            gang = self._pods.names.for_gang(self.key, group)
            if not self._box.cluster.get(self._api.kind, gang, self.namespace):
                self._box.applier.create(self._api.group(gang, self.namespace, self._least, self._queue))
            self._api.join(pod, gang)
        self._create(pod, f"{pod_set.path}.")
        self._new.append((group, pod_set, name))

    def _labels(self, patterns: Mapping[str, str], role: str = "", group: int = 0) -> dict[str, str]:
        return {
            key: value.replace("{name}", self.name).replace("{role}", role).replace("{group}", str(group))
            for key, value in patterns.items()
        }

    def _name_what_is_left_out(self) -> None:
        name, add = self.source.label, self._box.problems.add
        for path in filter(self._root.holds, self._description.not_simulated):
            add("unknown-field", name, f"{name} sets {path}, which is not simulated.")
        if self._queue not in (None, "default") and not (self._api and self._api.has_queues):
            add("queue", name, f"{name} waits in the queue {self._queue}, which is not simulated.")
        if not self._sets and not any(
            self._root.holds(each.template_from) for each in self._description.pods
        ):
            add("unknown-kind", name, f"{name} has no pod template where its kind should have one.")


def _made_from(pod: Manifest, template: Manifest) -> bool:
    return covers(pod, {"metadata": template.get("metadata", {}), "spec": template["spec"]}, admitted=True)
