"""Checking a plugin's class for mistakes when it is loaded."""

import difflib
import inspect
from collections.abc import Collection, Iterator
from functools import lru_cache

from pydantic import BaseModel

from kubesched.config._errors import InputError
from kubesched.framework._plugin import Plugin
from kubesched.objects import Object

_ON_NODE = ("state", "pod", "node_name")
_POINTS = {
    "pre_enqueue": ("pod",),
    "queue_sort": ("queued",),
    "gang": ("pod",),
    "next_queue": ("heads",),
    "as_victim": ("victim", "preemptor"),
    "pre_filter": ("state", "pod", "nodes"),
    "filter": ("state", "pod", "node"),
    "filter_nodes": ("state", "pod", "nodes"),
    "post_filter": ("state", "pod", "verdicts"),
    "post_filter_gang": ("unit",),
    "pre_score": ("state", "pod", "nodes"),
    "score": ("state", "pod", "node"),
    "score_nodes": ("state", "pod", "nodes"),
    "normalize_score": ("state", "pod", "scores"),
    **dict.fromkeys(("reserve", "unreserve", "permit", "pre_bind", "bind", "post_bind"), _ON_NODE),
}
_METHODS = {
    **_POINTS,
    "sign": ("pod",),
    "node_demands": ("pod",),
    "queue_of": ("pod",),
    "explain_pod": ("pod",),
    "describe_queues": (),
    "describe_holds": (),
    "pre_filter_unit": ("unit",),
    "release_tentatively": ("pod",),
    "reserve_tentatively": _ON_NODE,
    "pre_bind_preflight": _ON_NODE,
    "explain": ("state", "pod", "nodes"),
    **dict.fromkeys(("setup", "wake_on", "start", "stop", "while_leading"), ()),
}
# A plugin that was written before these existed may have a helper with a similar name.
_NEWER_HOOKS = {
    *("queue_of", "next_queue", "pre_filter_unit", "node_demands", "post_filter_gang", "as_victim"),
    *("reserve_tentatively", "release_tentatively", "pre_bind_preflight", "while_leading", "explain_pod"),
    *("describe_queues", "describe_holds"),
}
_PLAIN = ("sign", "node_demands", "queue_of", "next_queue", "release_tentatively")
_GO_NAMES = {"less": "queue_sort", "eventstoregister": "wake_on", "close": "stop"}


def check_plugin(plugin: object) -> None:
    """Raise InputError unless this is a valid plugin class, or an instance of one."""
    kind = plugin if isinstance(plugin, type) else type(plugin)
    if not issubclass(kind, Plugin):
        raise InputError(f"{plugin!r} is neither a subclass of kubesched.Plugin nor an instance of one")
    problems = list(_problems(kind))  # type: ignore[arg-type]  # A class is hashable.
    if plugin is kind and not _accepts(kind, 0):
        problems.append("__init__ must take no arguments; declare Args, or pass an instance")
    if not problems and not any(hasattr(kind, point) for point in _POINTS):
        problems.append("it implements no extension point, such as filter or score")
    if problems:
        raise InputError(f"plugin {kind.name}: {'; '.join(problems)}")


@lru_cache(maxsize=256)  # Every harness checks the built-in plugins anew.
def _problems(kind: type[Plugin]) -> tuple[str, ...]:
    return *_misspellings(kind), *_signatures(kind), *_declarations(kind)


def _misspellings(kind: type[Plugin]) -> Iterator[str]:
    """A method with a name like a hook's may be a helper, so its arguments must match the hook's too."""
    free = {name.replace("_", ""): name for name in _METHODS if not _defines(kind, name)}
    for name, _ in inspect.getmembers(kind, inspect.isfunction):
        if name in _METHODS or name.startswith("_"):
            continue
        folded = name.replace("_", "").lower()
        resembled = [each for each, hook in free.items() if each == folded or hook not in _NEWER_HOOKS]
        close = [free[each] for each in difflib.get_close_matches(folded, resembled, 1, 0.8)]
        meant = (
            _GO_NAMES.get(folded) if name[0].isupper() and folded in _GO_NAMES else next(iter(close), None)
        )
        if meant and (folded in free or name[0].isupper() or _takes(kind, name, len(_METHODS[meant]))):
            yield f"{name} is never called; did you mean {meant}? (If it is a helper, call it _{name})"


def _signatures(kind: type[Plugin]) -> Iterator[str]:
    for name, arguments in _METHODS.items():
        method = getattr(kind, name, None)
        if hasattr(kind, name) and not (callable(method) and _takes(kind, name, len(arguments))):
            yield f"{name} must be a method that takes ({', '.join(('self', *arguments))})"
        elif inspect.isasyncgenfunction(method):
            yield f"{name} cannot be both async and a generator; return a list"
        elif name in ("setup", "wake_on") and inspect.iscoroutinefunction(method):
            yield f"{name} is a declaration and cannot be async; do I/O in start"
        elif name == "while_leading" and method and not inspect.iscoroutinefunction(method):
            yield f"{name} runs as a task and must be async"
        elif name in _PLAIN and inspect.iscoroutinefunction(method):
            yield f"{name} cannot be async: it must answer at once, with no I/O"


def _declarations(kind: type[Plugin]) -> Iterator[str]:
    for point in ("filter", "score"):
        if hasattr(kind, point) and hasattr(kind, f"{point}_nodes"):
            yield f"it defines both {point} and {point}_nodes; keep one"
    if hasattr(kind, "normalize_score") and not (hasattr(kind, "score") or hasattr(kind, "score_nodes")):
        yield "normalize_score needs score or score_nodes"
    if hasattr(kind, "reserve_tentatively") and not hasattr(kind, "reserve"):
        yield "reserve_tentatively needs reserve"
    if hasattr(kind, "next_queue") and not hasattr(kind, "queue_of"):
        yield "next_queue needs queue_of"
    if hasattr(kind, "pre_bind_preflight") and not hasattr(kind, "pre_bind"):
        yield "pre_bind_preflight needs pre_bind"
    if hasattr(kind, "Args") and not (isinstance(kind.Args, type) and issubclass(kind.Args, BaseModel)):
        yield "Args must be a pydantic model"
    if isinstance(getattr(kind, "args", None), type):
        yield "the model of its arguments must be called Args, not args"
    if not (isinstance(kind.name, str) and kind.name):
        yield "name must be a string that is not empty"
    if not (kind.timeout is None or (isinstance(kind.timeout, int | float) and kind.timeout > 0)):
        yield f"timeout must be a positive number of seconds or None, not {kind.timeout!r}"
    if not isinstance(kind.reusable, tuple | list) or any(
        each not in ("filter", "score") for each in kind.reusable
    ):
        yield 'reusable must be a tuple of "filter", "score", both or neither'
    if isinstance(kind.gang_markings, str) or not isinstance(kind.gang_markings, Collection):
        yield "gang_markings must be a tuple of names"
    if not isinstance(kind.watches, tuple | list) or not all(map(is_kind, kind.watches)):
        yield "watches must be a tuple of Object subclasses that set api_version, kind and plural"


def is_kind(kind: object) -> bool:
    named = all(isinstance(getattr(kind, name, None), str) for name in ("api_version", "kind", "plural"))
    if not (isinstance(kind, type) and issubclass(kind, Object) and named):
        return False
    return isinstance(kind.fallback_versions, tuple) and isinstance(kind.field_selector, str)


def _defines(kind: type[Plugin], name: str) -> bool:
    return getattr(kind, name, None) is not getattr(Plugin, name, None)


def _takes(kind: type[Plugin], name: str, count: int) -> bool:
    unbound = inspect.isfunction(inspect.getattr_static(kind, name))
    return _accepts(getattr(kind, name), count + unbound)


def _accepts(function: type | object, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)  # type: ignore[arg-type]
    except TypeError:
        return False
    return True
