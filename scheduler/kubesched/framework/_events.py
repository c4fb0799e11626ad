"""Changes to the cluster, and how a plugin says which of them could help a pod that it rejected."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, TypeAlias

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


@dataclass(frozen=True, slots=True)
class WakeOn:
    """A queueing hint: wake a rejected pod on these changes to this kind, if `hint` agrees.

    `hint(pod, old, new)` gets None as `old` for an addition, and as `new` for a deletion. When in doubt it
    should say yes: a pod that is not woken waits five minutes. A change to the pod itself always wakes it.
    """

    kind: type[Object]
    changes: Change = Change.ANY
    hint: Hint | None = None
