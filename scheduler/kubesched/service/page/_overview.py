"""What the page shows, as data. The format is private to the page, and may change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubesched.decision._journal import MAX_MESSAGE
from kubesched.dry_run._report import SAMPLING, DryRunReport
from kubesched.engine._engine import Engine
from kubesched.objects import Manifest
from kubesched.service._pacing import paced
from kubesched.service.debug._decisions import as_json
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._committed_view import view_of
from kubesched.state.cache._node_table import zone_of
from kubesched.state.queue._pending import PendingPod, Pool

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


async def overview(engine: Engine, dry_run: DryRunReport | None = None) -> Manifest:
    """It does not take the cycle lock, so its parts may be read at slightly different times."""
    standing_by = engine.elector is not None and not engine.elector.leading
    records = engine.journal.newest_first(DECISIONS_PER_KIND)
    return {
        "role": "dry run" if dry_run else "standing by" if standing_by else "scheduling",
        "profiles": [*engine.profiles],
        "problems": engine.not_ready(),
        "dryRun": dry_run and {"tally": dict(dry_run.tally), "note": SAMPLING},
        "pods": engine.cache.pod_count,
        "queues": {pool.value: engine.queue.size(pool) for pool in Pool},
        "pending": await _pending(engine, passive=standing_by or dry_run is not None),
        "nodes": await _nodes(engine.cache),
        "decisions": [as_json(each) async for each in paced(records)],
    }


async def _pending(engine: Engine, *, passive: bool) -> Manifest:
    groups: dict[tuple[Pool, str], _PendingGroup] = {}
    async for pending in paced([*engine.queue]):
        # A standby or a dry run tries no pod, so all stay active. Their conditions show the real state.
        refused = passive and pending.pool is Pool.ACTIVE and pending.pod.condition("PodScheduled")
        key = pool, message = Pool.UNSCHEDULABLE if refused else pending.pool, _reason(engine, pending)
        if key not in groups:
            plugins = [pending.gate.plugin] if pending.gate else sorted(pending.rejected_by)
            groups[key] = _PendingGroup(pool.value, message[:MAX_MESSAGE], plugins)
        groups[key].pods.append(pending.pod.key)
    largest = sorted(groups.values(), key=lambda group: -len(group.pods))[:MAX_GROUPS]
    shown, names_left = list[Manifest](), MAX_NAMES
    for group in reversed(largest):  # What a small group leaves of its share goes to the larger ones.
        names = group.pods[: names_left // (len(largest) - len(shown))]
        names_left -= len(names)
        fields = {"pool": group.pool, "message": group.message, "plugins": group.plugins}
        shown.insert(0, {**fields, "count": len(group.pods), "pods": names})
    return {"groups": shown, "count": sum(len(group.pods) for group in groups.values())}


def _reason(engine: Engine, pending: PendingPod) -> str:
    message = engine.pending_reason(pending, if_reserved="being bound") or "not tried yet"
    nominated = engine.cache.nominee(pending.pod.uid)
    return f"Waiting for room on a nominated node. {message}" if nominated else message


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
