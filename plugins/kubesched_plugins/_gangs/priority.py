"""The priority that a group gets from its PriorityClass."""

from collections.abc import Iterator

from kubesched import Handle
from kubesched.objects import Object

SYSTEM_CRITICAL = 2_000_000_000


class PriorityClass(Object, frozen=True):
    api_version, kind, plural, namespaced = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False
    value: int = 0
    preemption_policy: str = "PreemptLowerPriority"


class PriorityClasses:
    def __init__(self, handle: Handle) -> None:
        self._store = handle.watch(PriorityClass)

    def get(self, name: str) -> PriorityClass | None:
        """Never a system class: the quotas that guard those count pods, and a group would get past them."""
        found = self._store.get(name) if name else None
        return found if found and found.value < SYSTEM_CRITICAL else None

    def obstacle(self, name: str) -> str:
        return (
            f"it needs PriorityClass {name}, but {self._store.forbidden}"
            if name and self._store.forbidden
            else ""
        )

    def warnings(self, name: str) -> Iterator[str]:
        if name and not (self.get(name) or self._store.forbidden):
            why = (
                "is for system pods"
                if self._store.get(name) or name.startswith("system-")
                else "does not exist"
            )
            yield f"its priorityClassName {name} {why}, so its pods keep their own priority"
