"""The format in which an operator's kind is described, and its paths into an object."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, Field, ValidationError

from kubesched.config._documents import Document, parse_document, read_document
from kubesched.config._errors import InputError, field_path
from kubesched.config._model import Settings, explain
from kubesched.objects import Manifest

_STEP = re.compile(r"\[([^]]+)]|([^.\[]+)")
_NUMBER = re.compile(r"\d{1,9}%?")
_ALTERNATIVE = re.compile(r"!?(\$\.)?[\w*-]+(\.[\w*-]+|\[[^]=|]+])*(=[\w-]+)?|\d{1,9}%")


def _checked(text: str) -> str:
    if not all(_ALTERNATIVE.fullmatch(each.strip()) for each in text.split("|")):
        raise ValueError(f"{text!r} is not a path such as spec.replicas or spec.replicas | 1")
    return text


Expression: TypeAlias = Annotated[str, AfterValidator(_checked)] | int


class Role(Settings):
    """Pods that share a template."""

    each: Expression | None = None
    when: list[Expression] = []
    name: str = ""
    role: Expression | None = None
    template: Expression
    template_from: Expression | None = None
    default: dict[str, Any] | None = None
    count: Expression = 1
    at_least: Expression | None = None
    at_most: Expression | None = None
    less: Expression = 0
    times: Expression = 1
    autoscaled: Expression | None = None
    labels: dict[str, str] = {}
    in_gang: bool = True


class Gang(Settings):
    always: bool = False
    min_member: Expression | None = None
    queue: Expression | None = None


class Rollout(Settings):
    when: list[Expression] = []
    max_surge: Expression | None = None
    max_unavailable: Expression | None = None
    side_by_side: bool = False


class Description(Settings):
    group: str
    kind: str
    pods: list[Role] = Field(min_length=1)
    groups: Expression = 1
    scale: Annotated[str, Field(pattern=r"^\w+(\.\w+)*$")] | None = None
    idle: list[Expression] = []
    labels: dict[str, str] = {}
    selector: Expression | None = None
    pod_spec: dict[str, Expression] = {}
    gang: Gang | None = None
    rollout: list[Rollout] = []
    not_simulated: list[Expression] = []


class _File(Settings):
    kinds: list[Description]


def load_descriptions(paths: Iterable[Path] = ()) -> list[Description]:
    """The built-in ones, and then those of the files. Of two for one kind, the later counts."""
    return [*_built_in(), *(each for path in paths for each in _parse(read_document(path)))]


@cache
def _built_in() -> list[Description]:
    text = files(__package__).joinpath("kinds.yaml").read_text(encoding="utf-8")
    return _parse(parse_document("kinds.yaml", text))


def _parse(document: Document) -> list[Description]:
    try:
        return _File.model_validate(document.data).kinds
    except ValidationError as error:
        path, message = next(explain(error, _File))
        # Pydantic adds the name of a union's member to the path.
        where = field_path(each for each in path if "[" not in str(each))
        raise InputError(f"{document.name}: {where}: {message}") from None


@dataclass(frozen=True)
class Place:
    """A part of an object, which paths start from. A path that begins with `$.` starts from the object."""

    root: Manifest
    value: Any
    path: str = ""
    key: str = ""

    def all(self, expression: Expression | None) -> list["Place"]:
        """What the first alternative that finds anything finds."""
        for alternative in _alternatives(expression):
            if _NUMBER.fullmatch(alternative):
                return [Place(self.root, alternative if "%" in alternative else int(alternative))]
            start = Place(self.root, self.root) if alternative.startswith("$.") else self
            found = [start]
            for quoted, plain in _STEP.findall(alternative.removeprefix("$.")):
                found = [child for place in found for child in place._children(quoted or plain)]
            if found:
                return found
        return []

    def get(self, expression: Expression | None) -> Any:
        return next((each.value for each in self.all(expression)), None)

    def number(self, expression: Expression | None) -> int | None:
        for found in self.all(expression):
            if type(found.value) is not int or found.value < 0:
                raise ValueError(f"{found.path} must be a whole number, not {found.value!r:.60}")
            return found.value
        return None

    def holds(self, condition: Expression | None) -> bool:
        """`PATH` holds if it is set and not false or zero; then there are `PATH=VALUE`, `!PATH` and `|`."""
        for alternative in _alternatives(condition):
            path, equals, wanted = alternative.removeprefix("!").partition("=")
            values = [each.value for each in self.all(path)]
            met = wanted in values if equals else any(each not in (False, "", "0%", []) for each in values)
            if met != alternative.startswith("!"):
                return True
        return False

    def _children(self, step: str) -> Iterator["Place"]:
        if isinstance(self.value, list) and step == "*":
            for index, item in enumerate(self.value):
                yield Place(self.root, item, f"{self.path}[{index}]", str(index))
        elif isinstance(self.value, dict):
            for key in self.value if step == "*" else self.value.keys() & {step}:
                yield Place(self.root, self.value[key], f"{self.path}.{key}".lstrip("."), str(key))


def _alternatives(expression: Expression | None) -> list[str]:
    return [] if expression is None else [each.strip() for each in str(expression).split("|")]
