"""What the plugin tells `explain`."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from kubesched import Nodes, Objection, Pod, Remedy
from kubesched.objects import Manifest, TopologySpreadConstraint
from kubesched_plugins._objections.wording import selector, topology
from kubesched_plugins._pod_topology_spread.skew import Skew

_LISTED_DOMAINS = 4


def skew_objections(pod: Pod, nodes: Nodes, skews: Iterable[Skew]) -> Iterator[Objection | None]:
    written = pod.manifest()["spec"].get("topologySpreadConstraints") or []
    changed = partial(_changed, pod, written)
    for skew in skews:
        rule = skew.constraint.rule
        key, domain = rule.topology_key, topology(rule.topology_key)
        spread = f"{domain} spread" if pod.spec.topology_spread_constraints else f"default {domain} spread"
        labelled, excess = nodes.domains(key) > 0, skew.excess(nodes)
        skewed = labelled & (excess > 0)
        if labelled.all() and not skewed.any():
            yield None
            continue
        soft = f"make the {spread} ScheduleAnyway" + ", without minDomains" * (rule.min_domains > 1)
        soften = changed(rule, soft, whenUnsatisfiable="ScheduleAnyway", minDomains=None)
        yield Objection(
            f"{spread}: the label {key} is missing", soften, mask=~labelled, code="spread-label-missing"
        )
        if not skewed.any():
            continue
        counts, enough = skew.counts(nodes.cluster), rule.max_skew + int(excess[skewed].min())
        own = nodes[int(skewed.argmax())].labels[key] if skewed.sum() == 1 else None
        text = f"{spread} of {selector(skew.constraint.group.labels)} would exceed maxSkew {rule.max_skew}"
        text += f"; {_describe_counts(counts, own)}"
        remedies = changed(rule, f"raise maxSkew of the {spread} to {enough}", maxSkew=enough)
        if 0 < len(counts) < rule.min_domains:
            text += f"; below minDomains {rule.min_domains}, the least counts as 0"
            lower = f"lower minDomains of the {spread} to {len(counts)}"
            remedies = changed(rule, lower, minDomains=len(counts)) + remedies
        shortfall = 1 - 1 / (1 + np.maximum(excess, 0))
        yield Objection(text, remedies + soften, mask=skewed, shortfall=shortfall, code="spread-skew")


def _describe_counts(counts: dict[str, int], own: str | None) -> str:
    if not counts:
        return "no domain takes part"
    if len(counts) <= _LISTED_DOMAINS:
        return "it has " + ", ".join(f"{count} in {name}" for name, count in sorted(counts.items()))
    emptiest = min(counts, key=counts.__getitem__)
    fullest = own if own is not None and own in counts else max(counts, key=counts.__getitem__)
    least = "as few as any" if counts[emptiest] == counts[fullest] else f"{counts[emptiest]} in {emptiest}"
    return f"it has {counts[fullest]} in {fullest}, {least} ({len(counts):,} domains)"


def _changed(
    pod: Pod, written: list[Manifest], rule: TopologySpreadConstraint, text: str, **fields: object
) -> list[Remedy]:
    """A remedy that changes the constraint's fields, unless it is one of the profile's defaults."""
    if rule not in pod.spec.topology_spread_constraints:
        return []
    index, patched = pod.spec.topology_spread_constraints.index(rule), written.copy()
    patched[index] = written[index] | fields
    return [Remedy(text, {"spec": {"topologySpreadConstraints": patched}}, code="relax-spread")]
