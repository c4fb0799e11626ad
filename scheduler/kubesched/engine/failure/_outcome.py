"""How an attempt ended, for a program that follows the scheduler."""

from dataclasses import dataclass

from kubesched.objects import Pod


@dataclass(frozen=True, slots=True)
class Outcome:
    """Either the `node` that the pod is now bound to, or a `message` that says why it is not."""

    pod: Pod
    profile: str
    node: str | None = None
    message: str = ""
    nominated_node: str | None = None
    error: bool = False
    """Something broke, as opposed to the pod not fitting."""
