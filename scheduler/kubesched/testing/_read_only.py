"""Catching a plugin that writes to the objects that it is shown."""

from collections.abc import Iterable, Iterator

import msgspec

from kubesched.objects import Object
from kubesched.state.cache._cache import Cache

_ADVICE = "The objects that a plugin is shown are the scheduler's own cache: change a copy"


def require_unchanged(objects: Iterable[Object], cache: Cache) -> None:
    """Raise AssertionError if an object differs from the JSON that it was decoded from."""
    for obj in objects:
        for path in _differences(obj, obj.from_json(obj._json), ""):
            raise AssertionError(f"a plugin changed {path} of {obj.kind} {obj.key}. {_ADVICE}")
    try:
        cache.validate()
    except AssertionError as error:
        raise AssertionError(f"a plugin changed what it may only read ({error}). {_ADVICE}") from None


def _differences(ours: object, original: object, path: str) -> Iterator[str]:
    if isinstance(original, msgspec.Struct):
        for name in original.__struct_fields__:
            if not name.startswith("_"):  # Those hold what is worked out on first use.
                yield from _differences(getattr(ours, name), getattr(original, name), f"{path}.{name}")
    elif ours != original:
        yield path.removeprefix(".")
