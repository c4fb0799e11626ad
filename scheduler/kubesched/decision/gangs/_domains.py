"""The sets of nodes in which a gang is tried, and their order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kubesched.decision._decide import Within
from kubesched.decision.gangs._bounds import Room
from kubesched.decision.gangs._group import PodGroupState, Quorum
from kubesched.framework._nodes import BoolArray, IntArray, Nodes
from kubesched.framework._status import Status
from kubesched.objects import Pod, Selector


@dataclass(frozen=True)
class Domains:
    """The values of one node label, as numbers. 0 stands for the nodes that the gang may not use."""

    numbers: IntArray
    status: Status | None
    """The verdict on a node outside the chosen domain. None if the only domain is the whole cluster."""

    @staticmethod
    def anywhere(nodes: Nodes) -> "Domains":
        return Domains(np.ones(len(nodes), np.int64), None)

    @staticmethod
    def of_label(group: PodGroupState, key: str, nodes: Nodes) -> "Domains":
        """Members that already have a node fix the domain."""
        numbers, cache = nodes.domains(key), group.decider.cache
        placed = (
            pod for pod in map(cache.pod, (each.uid for each in group.pods)) if pod and not pod.terminating
        )
        if (value := _commonest_value(group, key, placed)) is None:
            reason = f"node(s) were outside the one {key} in which the pod's group was tried"
        else:
            reason = f"node(s) were outside {key}={value}, where the pod's group runs"
            numbers = numbers * nodes.matches(Selector.of({key: value}))
        return Domains(numbers, Status.unresolvable(reason)._from(group.plugin))

    def restricted(self, allowed: BoolArray, status: Status) -> "Domains":
        return Domains(self.numbers * allowed, self.status or status)

    def within(self, *numbers: int) -> Within | None:
        if self.status is None:
            return None
        return Within(np.isin(self.numbers, [each for each in numbers if each]), self.status)

    def masks(self) -> Iterator[BoolArray]:
        return (self.numbers == number for number in np.unique(self.numbers).tolist() if number)

    def tightest_first(self, room: Room, quorum: Quorum, pods: Sequence[Pod]) -> list[int]:
        """Those that may have room. One that may take more of the pods goes before a tighter one."""
        if not len(self.numbers):
            return []
        order = np.lexsort((room.in_each(self.numbers, pods), -room.at_most(self.numbers, pods)))
        possible = room.may_reach(quorum, self.numbers, pods)
        return [number for number in order.tolist() if number and possible[number]]

    def roomiest_first(self, room: Room, pods: Sequence[Pod]) -> list[int]:
        if not len(self.numbers):
            return []
        order = np.lexsort((-room.in_each(self.numbers, pods), -room.at_most(self.numbers, pods)))
        present = np.bincount(self.numbers) > 0
        return [number for number in order.tolist() if number and present[number]]

    def fewest(self, room: Room, pods: Sequence[Pod]) -> list[int]:
        """The fewest that may take all the pods between them, or none if all together cannot."""
        order = self.roomiest_first(room, pods)
        enough = np.searchsorted(room.at_most(self.numbers, pods)[order].cumsum(), len(pods))
        return order[: enough + 1] if enough < len(order) else []


def affinity_keys(pods: Sequence[Pod]) -> list[str]:
    """The topology keys by which members must join one another. The first to be placed chooses for all."""
    labelled = {tuple(pod.labels.items()): pod for pod in pods}.values()
    terms = {term: None for pod in pods for term in pod.affinity_terms if term.required and not term.anti}
    own = (term for term in terms if any(term.selector.matches(pod.labels) for pod in labelled))
    return list(dict.fromkeys(term.topology_key for term in own))


def _commonest_value(group: PodGroupState, key: str, pods: Iterable[Pod]) -> str | None:
    nodes = map(group.decider.cache.node, (pod.node_name for pod in pods))
    values = Counter(node.labels[key] for node in nodes if node and key in node.labels)
    return values.most_common(1)[0][0] if values else None
