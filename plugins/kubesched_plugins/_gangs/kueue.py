"""Kueue's topology annotations on a gang's members."""

from collections.abc import Iterator

from kubesched import Topology
from kubesched_plugins._gangs.members import PODSET_PREFIX, Members
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL

_REQUIRED, _PREFERRED = f"{PODSET_PREFIX}required-topology", f"{PODSET_PREFIX}preferred-topology"


def topology(members: Members, own: Topology | None) -> Topology | None:
    """The group's `own` comes first, then a required one, then a preferred one."""
    return own or next(iter(_asked(members)), None)


def warnings(members: Members, own: Topology | None) -> Iterator[str]:
    names = {name for traits in members.traits for name, _ in traits.podset_annotations}
    for name in sorted(names - {_REQUIRED, _PREFERRED}):
        yield f"its pods' annotation {name} is not read"
    if used := topology(members, own):
        for other in _asked(members):
            if other.key != used.key:
                name = _REQUIRED if other.required else _PREFERRED
                yield f"its pods' annotation {name}: {other.key} is not read; its topology is {used.key}"


def _asked(members: Members) -> list[Topology]:
    if any(traits.priority >= SYSTEM_CRITICAL for traits in members.traits):
        return []  # No annotation may keep such a pod out.
    asked = {
        Topology(label, required=name == _REQUIRED)
        for traits in members.traits
        for name, label in traits.podset_annotations
        if name in (_REQUIRED, _PREFERRED) and label
    }
    return sorted(asked, key=lambda each: (not each.required, each.key))
