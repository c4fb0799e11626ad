"""Jobs. Unless pods finish, as in a timed run, only the first `parallelism` pods are created."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

from kubesched.objects import Object, Pod, Selector
from kubesched.simulation import _kinds
from kubesched.simulation.controllers._pods import Pods
from kubesched.simulation.controllers._workloads.base import Workload
from kubesched.simulation.input._source import Source
from kubesched.simulation.input._timing import RUNS_FOR

_INDEX = "batch.kubernetes.io/job-completion-index"
_FINISHED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Job(Workload):
    kind: ClassVar[type[Object]] = _kinds.Job
    restart_policies = ("Never", "OnFailure")

    def __init__(self, source: Source, pods: Pods) -> None:
        super().__init__(source, pods)
        self._succeeded = self._model.status.succeeded
        self._completed: set[str | None] = set()  # The indexes that succeeded in this run.
        self._first_open = 0

    def pods_in_all(self) -> int:
        goes_on = self._wanted(0) and RUNS_FOR in self._spec.template.metadata.annotations
        return max(self.missing(), (self._spec.completions or 0) - self._succeeded if goes_on else 0)

    def pod_succeeded(self, pod: Pod) -> bool:
        self._succeeded += 1
        self._completed.add(pod.annotations.get(_INDEX))
        while str(self._first_open) in self._completed:
            self._first_open += 1
        return True

    def missing(self) -> int:
        active = len(self._members())
        return max(self._wanted(active) - active, 0)

    def step(self) -> bool:
        members = self._members()
        self._scale_down(members, wanted := self._wanted(len(members)))
        self.unmade = missing = max(wanted - len(members), 0)
        if self._spec.completion_mode == "NonIndexed":
            for _ in range(missing):
                self._add(self._pod(labels=self._labels()))
            return False
        for index in islice(self._open_indexes(members), missing):
            name = self._pods.names.generate(Pod, f"{self.name}-{index}-", self.namespace)
            pod = self._pod(name, {**self._labels(), _INDEX: str(index)})
            pod["metadata"]["annotations"][_INDEX] = str(index)
            pod["metadata"]["generateName"] += f"{index}-"
            self._add(pod)
        self.unmade = 0
        return False

    def _wanted(self, active: int) -> int:
        spec, status = self._spec, self._model.status
        if spec.suspend or any(
            each.type in _FINISHED and each.status == "True" for each in status.conditions
        ):
            return 0
        if spec.completions is None:  # A work queue: no pods are added after the first success.
            return active if self._succeeded else spec.parallelism
        return max(min(spec.parallelism, spec.completions - self._succeeded), 0)

    def _open_indexes(self, members: list[Pod]) -> Iterator[int]:
        status = self._model.status
        spans = [
            each.split("-")
            for each in f"{status.completed_indexes},{status.failed_indexes}".split(",")
            if each
        ]
        running, index = {pod.annotations.get(_INDEX) for pod in members}, self._first_open
        end = self._spec.completions or 0
        for first, last in (*sorted((int(span[0]), int(span[-1])) for span in spans), (end, end)):
            for each in range(index, min(first, end)):
                if str(each) not in running and str(each) not in self._completed:
                    yield each
            index = max(index, last + 1)

    def _labels(self) -> dict[str, str]:
        values = (
            {} if self._spec.manual_selector else {"job-name": self.name, "controller-uid": self._model.uid}
        )
        return {
            prefix + key: value for key, value in values.items() for prefix in ("", "batch.kubernetes.io/")
        }

    def _checked_selector(self) -> Selector:
        if self._spec.completion_mode == "Indexed" and self._spec.completions is None:
            raise ValueError("spec.completions is missing, which an Indexed Job needs")
        return (
            super()._checked_selector()
            if self._spec.manual_selector
            else Selector.of({"job-name": self.name})
        )

    def _is_outdated(self, pod: Pod) -> bool:
        return False  # Its template cannot change.
