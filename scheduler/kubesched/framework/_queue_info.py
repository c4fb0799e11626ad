"""A named queue, as the plugin that keeps it describes it."""

from collections.abc import Mapping

import msgspec


class QueueInfo(msgspec.Struct, frozen=True, kw_only=True):
    """Amounts are by resource, with CPU in millicores, and include the queues below it."""

    name: str
    parent: str = ""
    weight: int = 1
    priority: int = 0
    share: float = 0.0
    """Its use as a multiple of what it is entitled to."""
    allocated: Mapping[str, int] = {}
    entitled: Mapping[str, float] = {}
    capability: Mapping[str, int] = {}
    deserved: Mapping[str, int] = {}
    guarantee: Mapping[str, int] = {}
    waiting: int = 0
    """How many jobs."""
    problem: str = ""
    """Why it takes no work."""
