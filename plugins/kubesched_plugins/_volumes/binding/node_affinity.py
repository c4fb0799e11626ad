"""A volume's node affinity: the nodes from which it can be used."""

import numpy as np

from kubesched import BoolArray, Node, Nodes, Store
from kubesched.objects import NodeSelector, NodeSelectorTerm, Selector
from kubesched_plugins._volumes.shared.kinds import CSINode, PersistentVolume
from kubesched_plugins._volumes.shared.migration import in_tree, migrated_affinity


def alternatives(affinity: NodeSelector | None) -> list[Selector]:
    """Selectors of which a node must meet one. Kubernetes ignores `matchFields` in a volume's affinity."""
    if affinity is None:
        return [Selector()]
    return [Selector(t.match_expressions) for t in affinity.terms if t.match_expressions or t.match_fields]


def within(affinity: NodeSelector | None, nodes: Nodes) -> BoolArray:
    return nodes.matches(_by_labels(affinity))


def _by_labels(affinity: NodeSelector | None) -> NodeSelector | Selector:
    """`alternatives`, as one selector."""
    if affinity is None or any(term.match_fields and not term.match_expressions for term in affinity.terms):
        return Selector()
    if not any(term.match_fields for term in affinity.terms):
        return affinity
    return NodeSelector(tuple([NodeSelectorTerm(term.match_expressions) for term in affinity.terms]))


def reaching(volume: PersistentVolume, nodes: Nodes, csi_nodes: Store[CSINode]) -> BoolArray:
    """The nodes that can use a bound volume. A node migrated to CSI is matched by the driver's labels."""
    mask, plugin = within(volume.spec.node_affinity.required, nodes), in_tree(volume.spec)
    if plugin is None or not plugin.zone_label:
        return mask
    translated = within(migrated_affinity(volume, plugin.zone_label), nodes)
    if np.array_equal(mask, translated):
        return mask
    migrated = nodes.named([each.name for each in csi_nodes.lookup(_by_migrated_plugin, plugin.plugin)])
    return np.where(migrated, translated, mask)


def reaches(volume: PersistentVolume, node: Node, csi_nodes: Store[CSINode]) -> bool:
    """`reaching`, for one node."""
    affinity, plugin = volume.spec.node_affinity.required, in_tree(volume.spec)
    csi_node = csi_nodes.get(node.name)
    if plugin and plugin.zone_label and csi_node and plugin.plugin in csi_node.migrated_plugins:
        affinity = migrated_affinity(volume, plugin.zone_label)
    selector = _by_labels(affinity)
    return isinstance(selector, Selector) or selector.matches(node)


def _by_migrated_plugin(csi_node: CSINode) -> list[str]:
    return csi_node.migrated_plugins
