"""Telling a plugin's author where to find a field that is not an attribute.

It is done where errors are reported, because a `__getattr__` on the objects would slow every attribute.
"""

from pydantic.alias_generators import to_snake

from kubesched.objects import Node, Object, Struct


def advise(error: BaseException) -> None:
    """Add advice to the message of an AttributeError about an object, a part of one, or a NodeInfo."""
    if isinstance(error, AttributeError) and error.name:
        advice = _advice(error.obj, error.name)
        if advice and not str(error).endswith(advice):
            error.args = (f"{error}; {advice}",)


def _advice(obj: object, name: str) -> str:
    if isinstance(obj, Struct):
        if to_snake(name) in dir(obj):
            return f"it is spelt {to_snake(name)}" if to_snake(name) != name else ""
        whose = "its" if isinstance(obj, Object) else "the whole object's"
        return f"only the fields that scheduling reads are attributes, and {whose} manifest() has the rest"
    if type(obj).__module__.startswith("kubesched.") and isinstance(getattr(obj, "node", None), Node):
        return "a NodeInfo has the Node as .node, and .node.manifest() has all of its fields"
    return ""
