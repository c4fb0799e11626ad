"""What the page shows at first sight: the queue, the nodes and recent decisions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kubesched.cluster._permissions import why_forbidden
from kubesched.decision._journal import KEPT
from kubesched.dry_run._report import SAMPLING
from kubesched.engine._engine import Engine
from kubesched.objects import Manifest
from kubesched.service._pacing import paced
from kubesched.service.page._batch import has_batch_plugins
from kubesched.service.page._messages import clipped, gist
from kubesched.service.page._pods import decision, reason
from kubesched.service.page._source import Source
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._committed_view import view_of
from kubesched.state.cache._node_table import zone_of
from kubesched.state.queue._pending import Pool

MAX_GROUPS = 100
MAX_NAMES = 10_000
MAX_RESOURCES = 12
DECISIONS_PER_KIND = 150
_FIRST_RESOURCES = ("cpu", "memory", "pods")


@dataclass(slots=True)
class _PendingGroup:
    pool: str
    message: str
    plugins: Sequence[str]
    pods: list[str] = field(default_factory=list)


async def overview(source: Source, up_to: int | None = None) -> Manifest:
    """It does not take the cycle lock, so its parts may be read at slightly different times.

    With `up_to`, the decisions end at that number, so that the list holds still for someone who reads it.
    """
    engine, dry_run, elector = source.engine, source.dry_run, source.engine.elector
    records = engine.journal.newest_first(DECISIONS_PER_KIND if up_to is None else KEPT)
    shown = records if up_to is None else [each for each in records if each.number <= up_to]
    return {
        "role": source.role,
        "context": source.context,
        "leader": elector and elector.holder,
        "time": datetime.now(UTC),
        "profiles": [*engine.profiles],
        "watching": engine.watches.started,
        "problems": [*engine.not_alive(), *engine.not_ready()],
        "unread": [*map(why_forbidden, source.unread_kinds())],
        "dryRun": dry_run and {"tally": dict(dry_run.tally), "note": SAMPLING},
        "pods": engine.cache.pod_count,
        "queues": {pool.value: engine.queue.size(pool) for pool in Pool},
        "hasBatch": has_batch_plugins(engine),
        "pending": await _pending(engine, passive=not source.schedules),
        "nodes": await _nodes(engine.cache),
        "newestDecision": records[0].number if records else 0,
        "decisions": [decision(engine, each) async for each in paced(shown[: 2 * DECISIONS_PER_KIND])],
    }


async def _pending(engine: Engine, *, passive: bool) -> Manifest:
    groups: dict[tuple[Pool, str], _PendingGroup] = {}
    pools = Counter[str]()
    async for pending in paced([*engine.queue]):
        # A standby or a dry run tries no pod, so all stay active. Their conditions show the real state.
        refused = passive and pending.pool is Pool.ACTIVE and pending.pod.condition("PodScheduled")
        key = pool, message = Pool.UNSCHEDULABLE if refused else pending.pool, reason(engine, pending)
        if key not in groups:
            plugins = [pending.gate.plugin] if pending.gate else sorted(pending.rejected_by)
            groups[key] = _PendingGroup(pool.value, message, plugins)
        groups[key].pods.append(pending.pod.key)
        pools[pool.value] += 1
    largest = sorted(groups.values(), key=lambda group: -len(group.pods))[:MAX_GROUPS]
    shown, names_left = list[Manifest](), MAX_NAMES
    for group in reversed(largest):  # What a small group leaves of its share goes to the larger ones.
        names = group.pods[: names_left // (len(largest) - len(shown))]
        names_left -= len(names)
        texts = {"message": clipped(group.message), "gist": clipped(gist(group.message))}
        fields = {"pool": group.pool, "plugins": group.plugins, "count": len(group.pods), "pods": names}
        shown.insert(0, {**fields, **texts})
    return {"groups": shown, "count": pools.total(), "pools": pools}


async def _nodes(cache: Cache) -> Manifest:
    """The nodes as columns, which are read at one instant and are far smaller than an object per node."""
    table, view = cache.node_table, view_of(cache)
    size, nodes = len(view), [entry.node for entry in view]
    offered = Counter({
        key[1]: int((column[:size] > 0).sum())
        for key, column in table.columns.items()
        if isinstance(key, tuple) and key[0] == "allocatable"
    })  # fmt: skip
    names = [*dict.fromkeys([*_FIRST_RESOURCES, *sorted(+offered, key=_display_order)])][:MAX_RESOURCES]
    amounts = {
        name: {"allocatable": view.allocatable(name).copy(), "requested": view.requested(name).copy()}
        for name in names
    }
    return {
        "names": [node.name async for node in paced(nodes)],
        "zones": [zone_of(node) async for node in paced(nodes)],
        "cordoned": [row async for row, node in paced(enumerate(nodes)) if node.spec.unschedulable],
        "resources": {
            name: {side: column.tolist() for side, column in sides.items()}
            async for name, sides in paced(amounts.items())
        },
    }


def _display_order(resource: str) -> tuple[bool, str]:
    """Extended resources, such as GPUs, come first."""
    return "/" not in resource, resource
