"""The public API as text. `python -m tests.support.surface > tests/data/public_api.txt` records it."""

import inspect
import textwrap
from enum import Enum

import kubesched
import kubesched.objects
import kubesched.testing

MODULES = (kubesched, kubesched.objects, kubesched.testing)
_PROTOCOLS = ("__aenter__", "__and__", "__getitem__", "__iter__", "__len__")


def members(value):
    """The public names that a class of ours has, less those of its public bases."""
    if not (inspect.isclass(value) and _is_ours(value)):
        return []
    if issubclass(value, Enum):
        return list(value.__members__)
    public = [getattr(module, name) for module in MODULES for name in module.__all__]
    own = [each for each in value.__mro__ if each is value or (_is_ours(each) and each not in public)]
    names = {name for each in own for name in (*vars(each), *inspect.get_annotations(each))}
    if issubclass(value, Exception):
        names |= {*value.__init__.__code__.co_names} - {"super"} if "__init__" in vars(value) else set()
    names -= {"model_config"}
    return sorted(name for name in names if not name.startswith("_") or name in _PROTOCOLS)


def describe():
    lines = []
    for module in MODULES:
        lines.append(f"[{module.__name__}]")
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if module is kubesched and name in kubesched.objects.__all__:
                lines.append(f"{name} = kubesched.objects.{name}")
                continue
            lines.append(_spelt(name, value))
            spelt = [_spelt(each, getattr(value, each, None)) for each in members(value)]
            lines += [
                f"    {line}" for line in textwrap.wrap(" ".join(s for s in spelt if "(" not in s), 100)
            ]
            lines += [f"    {each}" for each in spelt if "(" in each]
    return "\n".join(lines) + "\n"


def _is_ours(value):
    return value.__module__.startswith("kubesched.")


def _spelt(name, value):
    """With its signature if it has one, less the annotations, which mypy looks after."""
    if not (inspect.isclass(value) or inspect.isfunction(value) or inspect.ismethod(value)):
        return name
    if inspect.isclass(value) and not _is_built_by_users(value):
        return name
    parameters = [
        each.replace(annotation=each.empty, default=_default(each))
        for each in inspect.signature(value).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    prefix = "async " if inspect.iscoroutinefunction(value) else ""
    return f"{prefix}{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def _is_built_by_users(kind):
    if (
        not _is_ours(kind)
        or issubclass(kind, Enum | kubesched.Settings)
        or getattr(kind, "_is_protocol", False)
    ):
        return False
    return "__init__" in vars(kind) or hasattr(kind, "__struct_fields__") or hasattr(kind, "_fields")


def _default(parameter):
    default = parameter.default
    return (
        default if default is parameter.empty or type(default) in (type(None), bool, int, float, str) else ...
    )


if __name__ == "__main__":
    print(describe(), end="")
