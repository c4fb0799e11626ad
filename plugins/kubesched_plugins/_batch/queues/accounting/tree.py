"""Volcano's Queue, and the tree that the queues form."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from kubesched.objects import Object, Resources, Struct
from kubesched_plugins._batch.queues.accounting.usage import canonical
from kubesched_plugins._objections.wording import quantity

ROOT, DEFAULT = "root", "default"
_MAX_DEPTH, _MAX_WEIGHT, _MAX_RESOURCES = 16, 65535, 64
_Quantities: TypeAlias = dict[str, str | int | float]


class _Guarantee(Struct, frozen=True):
    resource: _Quantities = {}


class _Spec(Struct, frozen=True):
    capability: _Quantities = {}
    deserved: _Quantities = {}
    guarantee: _Guarantee = _Guarantee()
    weight: int = 1
    parent: str = ""
    priority: int = 0
    reclaimable: bool = True
    dequeue_strategy: str = ""
    affinity: Struct | None = None


class QueueStatus(Struct, frozen=True):
    state: str = ""
    allocated: _Quantities = {}
    pending: int = 0
    inqueue: int = 0
    running: int = 0
    unknown: int = 0
    completed: int = 0


class Queue(Object, frozen=True):
    api_version, kind, plural, namespaced = "scheduling.volcano.sh/v1beta1", "Queue", "queues", False
    spec: _Spec = _Spec()
    status: QueueStatus = QueueStatus()

    @property
    def closed(self) -> bool:
        return self.status.state in ("Closing", "Closed")

    def warnings(self) -> Iterator[str]:
        if self.spec.dequeue_strategy == "fifo":
            yield "dequeueStrategy: fifo is not read; a blocked job holds nodes, and later ones pass it"
        if self.spec.affinity is not None:
            yield "affinity is not read; give its pods a node affinity"


@dataclass(eq=False)
class Branch:
    """A queue in the tree."""

    name: str
    spec: _Spec = field(default_factory=_Spec)
    closed: bool = False
    capability: Mapping[str, int] = field(default_factory=dict)
    deserved: Mapping[str, int] = field(default_factory=dict)
    guarantee: Mapping[str, int] = field(default_factory=dict)
    children: "list[Branch]" = field(default_factory=list)
    path: "tuple[Branch, ...]" = ()
    """Itself first, and the root last."""
    number: int = 0

    @cached_property
    def is_limited(self) -> bool:
        return any(each.capability for each in self.path)

    @cached_property
    def obstacle(self) -> str:
        """Why it takes no work."""
        if self.children:
            return f"queue {self.name} has child queues, and only those take work"
        return next((f"queue {each.name} is closed" for each in self.path if each.closed), "")


class Tree:
    def __init__(self, queues: Iterable[Queue]) -> None:
        self.problems: dict[str, str] = {}
        """Why each invalid queue is left out of the tree, with all below it."""
        given = {ROOT: Branch(ROOT), DEFAULT: Branch(DEFAULT)}
        for queue in sorted(queues, key=lambda each: each.name):
            given[queue.name] = self._read(queue)
        self.root = given.pop(ROOT)
        for branch in given.values():
            if parent := self.root if branch.spec.parent in ("", ROOT) else given.get(branch.spec.parent):
                parent.children.append(branch)
            else:
                self.problems[branch.name] = f"its parent {branch.spec.parent} does not exist"
        self.branches: dict[str, Branch] = {}
        """The valid queues. Each comes after its parent."""
        self._attach(self.root, ())
        below = sorted(given.keys() - self.branches.keys() - self.problems.keys())
        self.problems |= {name: self._inherited_problem(given[name], given) for name in below}
        self.guaranteed = {resource for each in self.branches.values() for resource in each.guarantee}

    def _read(self, queue: Queue) -> Branch:
        spec, branch = queue.spec, Branch(queue.name, queue.spec, queue.closed)
        try:
            branch.capability, branch.deserved, branch.guarantee = map(
                _amounts, (spec.capability, spec.deserved, spec.guarantee.resource)
            )
            if not 1 <= spec.weight <= _MAX_WEIGHT:
                raise ValueError(f"its weight must be from 1 to {_MAX_WEIGHT}")
            for resource, amount in branch.guarantee.items():
                if amount > branch.capability.get(resource, amount):
                    raise ValueError(f"its guarantee of {resource} is above its capability")
        except ValueError as error:
            self.problems[queue.name] = str(error)
        return branch if queue.name != ROOT or ROOT not in self.problems else Branch(ROOT)

    def _attach(self, branch: Branch, above: tuple[Branch, ...]) -> None:
        if above and (problem := self.problems.get(branch.name) or _problem_of(branch, len(above))):
            self.problems[branch.name] = problem
            return
        branch.path, branch.number = (branch, *above), len(self.branches)
        self.branches[branch.name] = branch
        for child in branch.children:
            self._attach(child, branch.path)

    def _inherited_problem(self, branch: Branch, given: Mapping[str, Branch]) -> str:
        for _ in range(_MAX_DEPTH):
            if (branch := given[branch.spec.parent]).name in self.problems:
                return f"its ancestor {branch.name} is invalid"
        return "its parents form a cycle, or are too many"


def _amounts(quantities: _Quantities) -> Mapping[str, int]:
    if len(quantities) > _MAX_RESOURCES:
        raise ValueError(f"it names more than {_MAX_RESOURCES} resources")
    return {canonical(name): amount for name, amount in Resources.parse(quantities).items()}


def _problem_of(branch: Branch, depth: int) -> str:
    if depth > _MAX_DEPTH:
        return f"it is more than {_MAX_DEPTH} levels deep"
    for what in ("deserved", "guarantee"):
        total = sum((Counter(getattr(child, what)) for child in branch.children), Counter[str]())
        for resource, own in getattr(branch, what).items():
            if total[resource] > own:
                amounts = f"{quantity(resource, total[resource])}, above its own {quantity(resource, own)}"
                return f"its children's {what} {resource} adds up to {amounts}"
    return ""
