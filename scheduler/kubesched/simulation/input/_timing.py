"""The annotations that say when an object arrives, and for how long a pod runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Self

from kubesched.config._formats import parse_duration
from kubesched.objects import Pod
from kubesched.simulation.input._source import Source

ARRIVES_AFTER, RUNS_FOR = "kubesched/arrives-after", "kubesched/runs-for"
_MAX_HOURS = 87_600  # Ten years.


@dataclass
class Timetable:
    present: list[Source] = field(default_factory=list)
    """The objects that are there from the start."""
    later: dict[float, list[Source]] = field(default_factory=dict)
    """The others, by the second at which they arrive."""
    timed: bool = False
    """Whether any object has one of the annotations."""
    unread: list[tuple[Source, str]] = field(default_factory=list)
    """The objects with an annotation that is misspelt or misplaced, each with what is wrong."""

    @classmethod
    def of(cls, sources: Iterable[Source]) -> Self:
        """Raises InputError for a bad duration."""
        timetable, defined = cls(), dict[tuple[object, ...], Source]()
        for source in sources:
            with source.naming_errors():
                second = timetable._read(source)
            (timetable.later.setdefault(second, []) if second else timetable.present).append(source)
        # Objects that arrive together are checked when they are applied.
        for source in (each for group in timetable.later.values() for each in group):
            source.manifest["metadata"].pop("creationTimestamp", None)
        for source in timetable.sources() if timetable.later else ():
            key = source.api_version, *source.key
            if not source.dumped and (first := defined.setdefault(key, source)) is not source:
                raise source.error(f"already defined in {first.path}")
        return timetable

    def sources(self) -> Iterator[Source]:
        yield from self.present
        for group in self.later.values():
            yield from group

    def _read(self, source: Source) -> float:
        """Check its annotations and those of its templates. Returns when it arrives."""
        if source.dumped and not source.mentions(b'"kubesched'):
            return 0.0
        manifest = source.read()
        own, is_pod = _annotations(manifest), source.kind == Pod.kind
        if RUNS_FOR in own and not is_pod:
            self.unread.append((source, f"{RUNS_FOR} is not read there; it belongs on a pod template"))
        self._check(source, own)
        for template in () if is_pod else _templates(manifest.get("spec")):
            self._check(source, inner := _annotations(template))
            if ARRIVES_AFTER in inner and inner[ARRIVES_AFTER] != own.get(ARRIVES_AFTER):
                self.unread.append((source, f"{ARRIVES_AFTER} is not read on a template; move it to the top"))
            if RUNS_FOR in inner and "template" in template.get("spec", ()):
                self.unread.append((source, f"{RUNS_FOR} is not read there; it belongs on a pod template"))
        return duration(own, ARRIVES_AFTER) or 0.0

    def _check(self, source: Source, annotations: Mapping[str, Any]) -> None:
        for key in annotations:
            if key in (ARRIVES_AFTER, RUNS_FOR):
                self.timed = True
                duration(annotations, key)
            elif str(key).startswith("kubesched"):
                for meant in get_close_matches(key, (ARRIVES_AFTER, RUNS_FOR), 1, 0.85):
                    self.unread.append((source, f"{key} is not read; did you mean {meant}?"))


def duration(annotations: Mapping[str, Any], key: str) -> float | None:
    """In seconds, or None without the annotation. Raises ValueError."""
    if key not in annotations:
        return None
    try:
        seconds = parse_duration(annotations[key])
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    if not 0 <= seconds <= _MAX_HOURS * 3600:
        raise ValueError(f"{key}: {annotations[key]!r} is not between 0s and {_MAX_HOURS}h")
    return seconds


def _annotations(part: Mapping[str, Any]) -> Mapping[str, Any]:
    metadata = part.get("metadata")
    found = metadata.get("annotations") if isinstance(metadata, dict) else None
    return found if isinstance(found, dict) else {}


def _templates(value: Any) -> Iterator[Mapping[str, Any]]:
    """All that has metadata of its own, at any depth, since operators keep templates anywhere."""
    left = [value]
    while left:
        if isinstance(value := left.pop(), list):
            left += value
        elif isinstance(value, dict):
            if "metadata" in value and isinstance(value.get("spec"), dict):
                yield value
            left += value.values()
