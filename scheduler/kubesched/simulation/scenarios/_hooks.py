"""Helm's hooks, in the order in which it runs them."""

from collections.abc import Iterable, Iterator
from typing import Literal

from kubesched.objects import Pod
from kubesched.simulation._kinds import Job, PersistentVolumeClaim
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.input._source import Source

_HOOK, _WEIGHT = "helm.sh/hook", "helm.sh/hook-weight"


def hooks(sources: Iterable[Source], when: Literal["pre", "post"]) -> list[Source]:
    """The Jobs and Pods that Helm waits for, by weight and then name, for an install and an upgrade alike."""
    events = {f"{when}-install", f"{when}-upgrade"}
    found = [
        each
        for each in sources
        if each.kind in (Job.kind, Pod.kind) and not each.dumped and not events.isdisjoint(_events(each))
    ]
    return sorted(found, key=lambda each: (_weight(each), each.name))


def check_order(box: Sandbox, hook: Source) -> None:
    """Name what a hook needs from the release that it precedes. Here that exists already."""
    later = {
        each.key
        for each in box.applied
        if each.path == hook.path and each.key in box.applier.made and not _events(each)
    }
    for key in filter(later.__contains__, _needs(hook)):
        text = (
            f"The hook {hook.label} needs the {key[0]} {key[2]}, which a first install creates only after it."
        )
        box.problems.add("hook-order", hook.label, text)


def _needs(hook: Source) -> Iterator[tuple[str, str, str]]:
    if "pre-install" not in _events(hook):
        return
    spec = hook.manifest["spec"]
    spec = spec["template"]["spec"] if hook.kind == Job.kind else spec
    yield "PriorityClass", "", spec.get("priorityClassName", "")
    for volume in spec.get("volumes", ()):
        yield (
            PersistentVolumeClaim.kind,
            hook.namespace,
            volume.get("persistentVolumeClaim", {}).get("claimName", ""),
        )


def _events(source: Source) -> list[str]:
    return str(source.metadata.get("annotations", {}).get(_HOOK, "")).replace(",", " ").split()


def _weight(source: Source) -> int:
    try:
        return int(source.manifest["metadata"]["annotations"].get(_WEIGHT, 0))
    except ValueError:
        return 0  # As for Helm.
