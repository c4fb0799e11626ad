"""The public API as text. `python -m tests.support.surface > tests/data/public_api.txt` records it."""

import inspect
import textwrap
from enum import Enum

import kubesched
import kubesched.objects
import kubesched.testing
from kubesched.objects import Struct

MODULES = (kubesched, kubesched.objects, kubesched.testing)
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
_PROTOCOLS = ("__aenter__", "__and__", "__getitem__", "__iter__", "__len__")


def members(kind):
    """The public names that a class of ours has, less those that come with a public or foreign base."""
    if not _is_our_class(kind):
        return []
    if issubclass(kind, Enum):
        return list(kind.__members__)
    hidden = [base for base in kind.__mro__[1:] if _is_our_class(base) and base not in PUBLIC.values()]
    names = _declared(kind, *hidden) - _declared(*(set(kind.__mro__[1:]) - set(hidden) - {object}))
    if issubclass(kind, Exception) and "__init__" in vars(kind):
        names |= set(kind.__init__.__code__.co_names) - {"super"}  # The attributes that it sets.
    return sorted(name for name in names if not name.startswith("_") or name in _PROTOCOLS)


def describe():
    lines = []
    for module in MODULES:
        lines.append(f"[{module.__name__}]")
        for name in sorted(module.__all__):
            if module is kubesched and name in kubesched.objects.__all__:
                lines.append(f"{name} = kubesched.objects.{name}")
            else:
                lines += _entry(name, getattr(module, name))
    lines.append("[reached through the fields of kubesched.objects]")
    for part in sorted(Struct.__subclasses__(), key=lambda each: each.__name__):
        named = part.__name__ in PUBLIC or part.__name__.startswith("_")
        if part.__module__.startswith("kubesched.objects.") and not named:
            lines += _wrapped(f"{part.__name__}: {' '.join(members(part))}")
    return "\n".join(lines) + "\n"


def _entry(name, value):
    """A constructor's arguments stand for the fields of the same names."""
    fields = _parameters(value) if hasattr(value, "__match_args__") else None
    rest = [each for each in members(value) if each not in {field.name for field in fields or ()}]
    spelt = [_spelt(each, getattr(value, each, None)) for each in rest]
    yield from _wrapped(_spelt(name, value))
    for line in (" ".join(each for each in spelt if "(" not in each), *(s for s in spelt if "(" in s)):
        yield from _wrapped(line, "    ")


def _spelt(name, value):
    parameters = _parameters(value)
    prefix = "async " if inspect.iscoroutinefunction(value) else ""
    return name if parameters is None else f"{prefix}{name}{inspect.Signature(parameters)}"


def _parameters(value):
    """Without annotations. None for what is not called, or not made by users."""
    if _is_our_class(value):
        own = "__init__" in vars(value) or hasattr(value, "__match_args__")
        if not own or issubclass(value, Enum) or getattr(value, "_is_protocol", False):
            return None
    elif not (inspect.isfunction(value) or inspect.ismethod(value)):
        return None
    return [
        each.replace(annotation=each.empty, default=_default(each.default))
        for each in inspect.signature(value).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]


def _default(value):
    return value if value is None or isinstance(value, type | int | float | str) else ...


def _declared(*kinds):
    return {name for kind in kinds for name in (*vars(kind), *inspect.get_annotations(kind))}


def _is_our_class(value):
    return inspect.isclass(value) and value.__module__.startswith("kubesched.")


def _wrapped(text, indent=""):
    return textwrap.wrap(
        text.replace("Ellipsis", "..."), 110, initial_indent=indent, subsequent_indent=" " * 8
    )


if __name__ == "__main__":
    print(describe(), end="")
