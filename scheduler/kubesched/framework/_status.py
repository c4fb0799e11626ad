"""What a plugin answers."""

from enum import Enum
from functools import lru_cache
from itertools import repeat

import msgspec


class Code(Enum):
    SUCCESS = "Success"
    ERROR = "Error"
    """Something broke. The pod backs off and is tried again."""
    UNSCHEDULABLE = "Unschedulable"
    """The pod does not fit now. Preemption might help."""
    UNSCHEDULABLE_AND_UNRESOLVABLE = "UnschedulableAndUnresolvable"
    """The pod does not fit now, and removing other pods would not change that."""
    WAIT = "Wait"
    """From Permit: hold the reservation until the pod is allowed, rejected or timed out."""
    SKIP = "Skip"
    """From PreFilter or PreScore: leave out this plugin's Filter or Score. From Bind: ask the next plugin."""
    PENDING = "Pending"
    """The pod waits for outside work. Once woken it is tried again without backing off."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and a status is hashed for every node.


_UNSCHEDULABLE, _UNRESOLVABLE = Code.UNSCHEDULABLE, Code.UNSCHEDULABLE_AND_UNRESOLVABLE  # Slow to look up.
_REJECTIONS = (_UNSCHEDULABLE, _UNRESOLVABLE, Code.PENDING)
_MAX_CACHED_CHARACTERS = 2048


class Status(msgspec.Struct, frozen=True, gc=False):
    """A code with reasons. Returning None from a plugin means success too."""

    code: Code = Code.SUCCESS
    reasons: tuple[str, ...] = ()
    plugin: str = ""
    """Who gave the answer. The scheduler fills it in."""
    timeout: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.code, Code):
            raise TypeError(
                f"a Status takes a Code first, not {self.code!r:.60}; use Status.unschedulable(reason)"
            )
        if not isinstance(self.timeout, int | float) or not self.timeout >= 0:
            raise ValueError(f"a Status's timeout must be seconds, not {self.timeout!r:.60}")
        if not isinstance(self.reasons, tuple) or not all(map(isinstance, self.reasons, repeat(str))):
            raise TypeError(f"a Status's reasons must be strings, not {self.reasons!r:.60}")

    @staticmethod
    def success() -> "Status":
        return _SUCCESS

    @staticmethod
    def error(*reasons: str) -> "Status":
        return Status(Code.ERROR, reasons)

    @staticmethod
    def unschedulable(*reasons: str) -> "Status":
        try:
            return _interned(_UNSCHEDULABLE, reasons)
        except (TypeError, _TooLongError):  # If it is not even hashable, the Status says what is wrong.
            return Status(_UNSCHEDULABLE, reasons)

    @staticmethod
    def unresolvable(*reasons: str) -> "Status":
        try:
            return _interned(_UNRESOLVABLE, reasons)
        except (TypeError, _TooLongError):
            return Status(_UNRESOLVABLE, reasons)

    @staticmethod
    def wait(timeout: float) -> "Status":
        """Wait in Permit for up to `timeout` seconds (15 minutes at most)."""
        return Status(Code.WAIT, timeout=timeout)

    @staticmethod
    def skip() -> "Status":
        return _SKIP

    @staticmethod
    def pending(*reasons: str) -> "Status":
        return Status(Code.PENDING, reasons)

    @property
    def is_success(self) -> bool:
        return self.code is Code.SUCCESS

    @property
    def is_rejection(self) -> bool:
        """Whether this says that the pod does not fit, as opposed to an error."""
        return self.code in _REJECTIONS

    @property
    def message(self) -> str:
        return ", ".join(self.reasons)

    def _from(self, plugin: str) -> "Status":
        try:
            return _named(self, plugin)
        except _TooLongError:
            return Status(self.code, self.reasons, plugin, self.timeout)


_SUCCESS, _SKIP = Status(), Status(Code.SKIP)


class _TooLongError(Exception):
    """Keeps a status out of the caches. Raised on a miss, so that a hit does not pay for the check."""


def _cacheable(status: Status) -> Status:
    if sum(map(len, status.reasons)) > _MAX_CACHED_CHARACTERS:
        raise _TooLongError
    return status


@lru_cache(maxsize=1024)  # A filter gives the same few answers for thousands of nodes.
def _interned(code: Code, reasons: tuple[str, ...]) -> Status:
    return _cacheable(Status(code, reasons))


@lru_cache(maxsize=1024)
def _named(status: Status, plugin: str) -> Status:
    return _cacheable(Status(status.code, status.reasons, plugin, status.timeout))
