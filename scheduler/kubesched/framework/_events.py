"""Changes to the cluster, and how a plugin says which of them could help a pod that it rejected."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Set
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, NamedTuple, TypeAlias

from kubesched.objects import Object, Pod


class Change(Flag):
    """What happened to an object. For pods it concerns those on a node, assumed or nominated ones too."""

    ADD = auto()
    DELETE = auto()
    LABELS = auto()
    TAINTS = auto()
    """A node's taints changed, or it was cordoned or uncordoned."""
    RESOURCES = auto()
    """A node's allocatable resources changed, or a pod's requests."""
    TERMINATING = auto()
    OTHER = auto()
    UPDATE = LABELS | TAINTS | RESOURCES | TERMINATING | OTHER
    ANY = ADD | DELETE | UPDATE


Hint: TypeAlias = Callable[[Pod, Any, Any], bool]


class Topics(NamedTuple):
    """Spares a hint from being asked about every waiting pod at every change.

    A waiting pod is filed under the topics `of_pod(pod)`. Of the topics in use, `touched(topics, old, new)`
    names those that a change could concern, and the hint is asked about their pods alone.
    """

    of_pod: Callable[[Pod], Iterable[Hashable]]
    touched: Callable[[Set[Any], Any, Any], Iterable[Hashable]]


@dataclass(frozen=True, slots=True)
class WakeOn:
    """A queueing hint: wake a rejected pod on these changes to this kind, if `hint` agrees.

    `hint(pod, old, new)` gets None as `old` for an addition, and as `new` for a deletion. When in doubt it
    should say yes: a pod that is not woken waits five minutes. A change to the pod itself always wakes it.
    """

    kind: type[Object]
    changes: Change = Change.ANY
    hint: Hint | None = None
    topics: Topics | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.topics, Topics | None):
            raise TypeError("topics must be a Topics, of two functions")
        if not isinstance(self.changes, Change):
            raise TypeError(
                "WakeOn takes a kind, a Change and then a hint; write hint=... to skip the Change"
            )
        try:
            if self.hint is not None:
                inspect.signature(self.hint).bind(None, None, None)
        except TypeError:
            raise TypeError("a hint must be a function that takes (pod, old, new)") from None
        if inspect.iscoroutinefunction(self.hint):
            raise TypeError("a hint runs inside the queue and cannot be async")
