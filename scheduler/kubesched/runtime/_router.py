"""Which profile a pod belongs to."""

from collections.abc import Mapping

from kubesched.objects import Pod
from kubesched.runtime._profile import Profile


class Router:
    def __init__(self, *, any_name: bool = False) -> None:
        """With `any_name`, the first profile also takes the pods that name another scheduler."""
        self.profiles: Mapping[str, Profile] = {}
        self._any_name = any_name

    @property
    def first(self) -> Profile:
        return next(iter(self.profiles.values()))

    def profile_of(self, pod: Pod) -> Profile | None:
        return self.profile_for(pod.spec.scheduler_name)

    def profile_for(self, scheduler_name: str) -> Profile | None:
        return self.profiles.get(scheduler_name) or (self.first if self._any_name else None)

    def named_or_first(self, name: str) -> Profile:
        return self.profiles.get(name) or self.first


def no_profile(pod: Pod) -> str:
    return f"no profile has the schedulerName {pod.spec.scheduler_name!r}"
