"""Indexes that observe the cluster exist once in a scheduler, whatever its profiles and reloads."""

from collections.abc import Callable
from typing import Any, TypeVar

from kubesched import Handle

T = TypeVar("T")


class _Built(dict[object, Any]):
    pass


def shared(handle: Handle, build: Callable[[Handle], T]) -> T:
    built = handle.shared(_Built)
    if build not in built:
        built[build] = build(handle)
    instance: T = built[build]
    return instance
