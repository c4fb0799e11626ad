"""What a plugin's `explain` says of the nodes that it rejects."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import NDArray

from kubesched.framework._nodes import BoolArray
from kubesched.objects import Manifest, Pod


@dataclass(frozen=True, slots=True)
class Remedy:
    """A change that might help. It is only tried out, and shown if the pod then fits."""

    text: str
    """An instruction, such as `tolerate the taint gpu:NoSchedule`."""
    patch: Manifest | None = None
    """A JSON merge patch for the pod, or for `node` if that is given."""
    _: KW_ONLY
    node: str | None = None
    without: Sequence[Pod] = ()
    """Pods to take off their nodes."""
    code: str = "other"
    """For programs: a name for this kind of change, which stays when the text is reworded."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not isinstance(self.node, str | None):
            raise TypeError("a Remedy's text and node must be strings")
        if not isinstance(self.code, str):
            raise TypeError("a Remedy's code must be a string")
        if not isinstance(self.patch, dict | None):
            raise TypeError("a Remedy's patch must be a dict")
        if not isinstance(self.without, Sequence) or not all(isinstance(each, Pod) for each in self.without):
            raise TypeError("a Remedy's without must be a list of pods")


@dataclass(frozen=True, slots=True)
class Objection:
    """One thing that keeps the pod off some of the nodes that `explain` was given."""

    text: str
    """With the numbers and names, such as `needs 4 CPU; the most free is 2.5, on node-7`."""
    remedies: Sequence[Remedy] = ()
    _: KW_ONLY
    mask: BoolArray | None = None
    """The nodes that it is about. None for all of them."""
    shortfall: NDArray[np.float64] | None = None
    """How far each node is from passing, from 0 to 1. It orders the nearest misses."""
    code: str = "other"
    """For programs: a name for this kind of cause, which stays when the text is reworded."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError("an Objection's text must be a string")
        if not isinstance(self.code, str):
            raise TypeError("an Objection's code must be a string")
        remedies = self.remedies
        if not isinstance(remedies, Sequence) or not all(isinstance(each, Remedy) for each in remedies):
            raise TypeError("an Objection's remedies must be a list of Remedy objects")
