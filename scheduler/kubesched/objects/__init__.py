"""Typed Kubernetes objects, quantities and selectors.

Only the fields that scheduling reads are modelled; `Object.manifest()` reaches the rest.
"""

from kubesched.objects._affinity import AffinityTerm, TopologySpreadConstraint
from kubesched.objects._node import Node, Taint, Toleration
from kubesched.objects._object import Manifest, Metadata, Namespace, Object, Struct
from kubesched.objects._pod import Pod
from kubesched.objects._pod_parts import Container, Volume
from kubesched.objects._quantity import Resources, parse_quantity
from kubesched.objects._selectors import (
    LabelSelector,
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    PodSelector,
    Requirement,
    Selector,
)
from kubesched.objects._term_set import Affinities

__all__ = [
    "Affinities",
    "AffinityTerm",
    "Container",
    "LabelSelector",
    "Manifest",
    "Metadata",
    "Namespace",
    "Node",
    "NodeAffinity",
    "NodeSelector",
    "NodeSelectorTerm",
    "Object",
    "Pod",
    "PodSelector",
    "Requirement",
    "Resources",
    "Selector",
    "Struct",
    "Taint",
    "Toleration",
    "TopologySpreadConstraint",
    "Volume",
    "parse_quantity",
]
