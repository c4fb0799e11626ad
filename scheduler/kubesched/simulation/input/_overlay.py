"""A manifest applied over an object that a cluster already has."""

from functools import partial
from typing import Any

import msgspec

from kubesched.objects import Manifest, parse_quantity

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_MERGED_BY_NAME = ("containers", "initContainers", "volumes")
_QUANTITIES = ("requests", "limits", "overhead", "sizeLimit", "divisor")


def overlay(old: Manifest, given: Manifest) -> Manifest:
    """Merge as `kubectl apply` does: an omitted field is kept, unless the last applied manifest had it."""
    last = _last_applied(old)
    merged: Manifest = _merge(old, given, last)
    # Helm and server-side apply write no last-applied annotation, yet remove omitted template fields.
    if last is None and "template" in given.get("spec", ()):
        merged["spec"]["template"] = given["spec"]["template"]
    return merged


def covers(stored: Any, given: Any, *, admitted: bool = False, quantity: bool = False) -> bool:
    """Whether `stored` equals `given`, allowing for defaults that the API server adds and zeros it drops.

    With `admitted`, lists may also have gained items, such as containers that a webhook injects.
    """
    if stored is None:
        return not given or (isinstance(given, dict) and covers({}, given))
    within = partial(covers, admitted=admitted)
    if isinstance(stored, dict) and isinstance(given, dict):
        return all(
            within(stored.get(key), given[key], quantity=quantity or key in _QUANTITIES) for key in given
        )
    if isinstance(stored, list) and isinstance(given, list):
        if admitted:
            return all(any(within(each, item) for each in stored) for item in given)
        return len(stored) == len(given) and all(map(within, stored, given))
    return bool(
        stored == given or given == "" or (quantity and parse_quantity(stored) == parse_quantity(given))
    )


def _last_applied(old: Manifest) -> Any:
    try:
        return msgspec.json.decode(old["metadata"]["annotations"][LAST_APPLIED])
    except (KeyError, msgspec.DecodeError):
        return None


def _merge(old: Any, given: Any, last: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(given, dict)):
        return given
    last = last if isinstance(last, dict) else {}
    merged = {key: value for key, value in old.items() if key not in given and key not in last}
    for key, value in given.items():
        if key in _MERGED_BY_NAME and isinstance(value, list):
            named = (_by_name(each) for each in (old.get(key), value, last.get(key)))
            merged[key] = list(_merge(*named).values())
        else:
            merged[key] = _merge(old.get(key), value, last.get(key))
    # If the manifest drops its labels or annotations, keep the entries that others added.
    for key in last:
        if key not in given and isinstance(old.get(key), dict) and key in ("labels", "annotations"):
            merged[key] = _merge(old[key], {}, last[key])
    return merged


def _by_name(items: list[Manifest] | None) -> dict[str, Manifest]:
    return {item["name"]: item for item in items or ()}
