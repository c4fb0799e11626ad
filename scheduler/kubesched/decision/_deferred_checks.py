"""Per-node checks that a column filter returns for nodes too costly to filter all at once."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from kubesched.framework._nodes import BoolArray, NodeInfo, Nodes
from kubesched.framework._status import Status
from kubesched.runtime._hook import Hook

_Check: TypeAlias = Callable[[NodeInfo], Awaitable[Status | None]]


class DeferredChecks(dict[Hook, dict[_Check, set[str]]]):
    """The names of the nodes to check, by hook and check. It lasts for one run of the filters."""

    def add(self, hook: Hook, check: _Check, nodes: Nodes, mask: BoolArray) -> None:
        if names := [nodes[position].name for position in np.flatnonzero(mask).tolist()]:
            self.setdefault(hook, {}).setdefault(check, set()).update(names)

    def among(self, hooks: Sequence[Hook]) -> Iterator[Hook]:
        """The hooks, each followed by its checks as per-node filters."""
        for hook in hooks:
            yield hook
            for check, names in self.get(hook, {}).items():
                yield Hook.of(hook.plugin, "filter", partial(_ask, check, names), timeout=hook.timeout)


async def _ask(check: _Check, names: set[str], state: object, pod: object, node: NodeInfo) -> Status | None:
    return await check(node) if node.name in names else None
