"""NodeAffinity's objections: which selector or affinity rule a node fails."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from kubesched import Nodes, Objection, Pod, Remedy
from kubesched.objects import NodeSelector, NodeSelectorTerm, Requirement, Selector
from kubesched_plugins._objections.wording import alternatives, only, requirement, values_of


def selector_objections(pod: Pod, nodes: Nodes, enforced: NodeSelector | None) -> Iterator[Objection | None]:
    if enforced:
        text = f"the profile's addedAffinity wants {alternatives(enforced.terms)}"
        yield Objection(text, mask=~nodes.matches(enforced), code="node-affinity")
    for rule in Selector.of(pod.spec.node_selector).requirements:
        yield _unmet("nodeSelector", rule, nodes, _unselected)
    required = pod.spec.affinity.node_affinity.required
    if required is None:
        return
    terms = required.terms
    if len(terms) == 1 and terms[0].match_expressions and not terms[0].match_fields:
        for rule in terms[0].match_expressions:
            yield _unmet("node affinity", rule, nodes, partial(_dropped, terms[0]))
    elif pod.controller and pod.controller.kind == "DaemonSet" and all(term.match_fields for term in terms):
        text = f"a DaemonSet's pod is for one node: {alternatives(terms)}"
        yield Objection(text, mask=~nodes.matches(required), code="node-affinity")
    else:
        drop = _requiring("drop the required node affinity", ())
        yield Objection(
            f"node affinity wants {alternatives(terms)}",
            [drop],
            mask=~nodes.matches(required),
            code="node-affinity",
        )


def _unmet(
    field: str, rule: Requirement, nodes: Nodes, drop: Callable[[Requirement], Remedy]
) -> Objection | None:
    mask = ~nodes.matches(Selector((rule,)))
    if not mask.any():
        return None
    failing, remedies = only(nodes, mask), [drop(rule)]
    # A label that Kubernetes sets states a fact, which relabelling would not change.
    if rule.operator == "In" and rule.values and "kubernetes.io/" not in rule.key:
        for node in (node for node in failing if rule.key not in node.labels):
            patch = {"metadata": {"labels": {rule.key: rule.values[0]}}}
            remedies.append(
                Remedy(
                    f"label {node.name} {rule.key}={rule.values[0]}", patch, node=node.name, code="label-node"
                )
            )
            break
    wanted = {"Exists": f"the label {rule.key}", "DoesNotExist": f"no label {rule.key}"}.get(
        rule.operator, requirement(rule)
    )
    nowhere = "" if nodes.cluster.matches(Selector((rule,))).any() else ", which no node has"
    code = "node-selector" if field == "nodeSelector" else "node-affinity"
    return Objection(
        f"{field} wants {wanted}{nowhere}; {values_of(rule.key, failing)}", remedies, mask=mask, code=code
    )


def _unselected(rule: Requirement) -> Remedy:
    return Remedy(
        f"drop {requirement(rule)} from the nodeSelector",
        {"spec": {"nodeSelector": {rule.key: None}}},
        code="drop-node-selector",
    )


def _dropped(term: NodeSelectorTerm, rule: Requirement) -> Remedy:
    rest = tuple([each for each in term.match_expressions if each != rule])
    return _requiring(f"drop {requirement(rule)} from the node affinity", rest)


def _requiring(text: str, rules: tuple[Requirement, ...]) -> Remedy:
    required = msgspec.to_builtins(NodeSelector((NodeSelectorTerm(rules),))) if rules else None
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return Remedy(text, {"spec": {"affinity": affinity}}, code="drop-node-affinity")
