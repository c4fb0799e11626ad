import pytest

from kubesched.config._errors import InputError
from tests.support.builders import HOST, ZONE, manifest, node, pod, term
from tests.support.judging import configure, fitting, reasons, scores

SPREAD = "PodTopologySpread"
WEB = {"app": "web"}
NODES = node("a", zone="1"), node("b", zone="1"), node("c", zone="2"), node("d", zone="3")


def running(nodes, labels=WEB, **fields):
    """A pod on each of these nodes."""
    prefix = "-".join(labels.values())
    return [pod(f"{prefix}-{i}", "100m", on=name, labels=labels, **fields) for i, name in enumerate(nodes)]


def leaving(pods):
    return [
        each | {"metadata": each["metadata"] | {"deletionTimestamp": "2025-01-01T00:00:00Z"}} for each in pods
    ]


def rule(key=ZONE, skew=1, when="DoNotSchedule", **fields):
    return term(key, **WEB) | {"maxSkew": skew, "whenUnsatisfiable": when, **fields}


def spreading(*rules, labels=WEB, **spec):
    return pod("p", labels=labels, topologySpreadConstraints=list(rules), **spec)


@pytest.mark.parametrize(
    ("pods", "pending", "expected"),
    [
        (running("a"), spreading(rule()), "cd"),
        (running("a"), spreading(rule(skew=2)), "abcd"),
        (running("a"), spreading(rule(), labels={}), "abcd"),
        (running("acd"), spreading(rule()), "abcd"),
        (running("acd"), spreading(rule(), rule(HOST)), "b"),
        (running("acd"), spreading(rule(minDomains=3)), "abcd"),
        (running("acd"), spreading(rule(minDomains=4)), ""),
        (running("a"), spreading(rule(when="ScheduleAnyway")), "abcd"),
        (running("a", namespace="other"), spreading(rule()), "abcd"),
        (leaving(running("a")), spreading(rule()), "abcd"),
        (running("a"), spreading(rule(labelSelector=None)), "abcd"),
        (running("a"), spreading(rule(labelSelector={})), "abcd"),
        (
            running("a", WEB | {"rev": "1"}) + running("c", WEB | {"rev": "2"}),
            spreading(rule(matchLabelKeys=["rev", "absent"]), labels=WEB | {"rev": "2"}),
            "abd",
        ),
        (running("a"), spreading(rule(), nodeSelector={ZONE: "1"}), "ab"),
        (running("a"), spreading(rule(nodeAffinityPolicy="Ignore"), nodeSelector={ZONE: "1"}), ""),
    ],
)
async def test_skew(pods, pending, expected):
    assert await fitting(*NODES, *pods, pending) == expected


@pytest.mark.parametrize(("policy", "expected"), [(None, ""), ("Ignore", ""), ("Honor", "a")])
async def test_a_tainted_domain_counts_unless_taints_are_honoured(policy, expected):
    tainted = node("b", zone="2", taints=[{"key": "spot", "effect": "NoSchedule"}])
    assert (
        await fitting(NODES[0], tainted, *running("a"), spreading(rule(nodeTaintsPolicy=policy))) == expected
    )


async def test_a_node_without_every_key_is_no_domain():
    cluster = node("a", zone="1"), node("b", zone="1"), node("c"), *running("aab")
    assert await reasons(*cluster, spreading(rule(HOST), rule())) == {
        "a": "node(s) didn't match pod topology spread constraints",
        "c": "node(s) didn't match pod topology spread constraints (missing required label)",
    }


@pytest.mark.parametrize(
    ("pods", "rules", "expected"),
    [
        ([], [(ZONE, 1)], [100, 100, 100, 100, 0]),
        (running("abc"), [(ZONE, 1)], [0, 0, 33, 100, 0]),  # Each pod weighs ln(3 + 2).
        (running("abc"), [(ZONE, 5)], [57, 57, 71, 100, 0]),
        (running("aac"), [(HOST, 1)], [0, 100, 50, 100, 100]),
        (running("aac"), [(HOST, 1), (ZONE, 1)], [0, 57, 57, 100, 0]),
    ],
)
async def test_emptier_domains_score_higher(pods, rules, expected):
    pending = spreading(*(rule(key, skew, "ScheduleAnyway") for key, skew in rules))
    assert await scores(SPREAD, *NODES, node("e"), *pods, pending) == expected


def workload(kind, selector, namespace="default"):
    sets = kind.endswith("Set")
    spec = {"selector": {"matchLabels": selector} if sets else selector}
    return manifest("apps/v1" if sets else "v1", kind, "web", namespace, spec=spec)


def owned(owner, labels=WEB, *, controller=True):
    pending = pod("p", labels=labels)
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": "web"}
    pending["metadata"]["ownerReferences"] = [reference | {"controller": controller}]
    return pending


def listed(*rules):
    defaults = [{key: value for key, value in each.items() if key != "labelSelector"} for each in rules]
    return {"defaultingType": "List", "defaultConstraints": defaults}


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "ReplicationController"])
async def test_default_constraints_spread_a_controllers_pods(kind):
    owner, arguments = workload(kind, WEB), {SPREAD: listed(rule())}
    assert await fitting(*NODES, *running("a"), owner, owned(owner), **arguments) == "cd"
    assert await fitting(*NODES, *running("a"), owner, owned(owner, controller=False), **arguments) == "abcd"
    assert await fitting(*NODES, *running("a"), owned(owner), **arguments) == "abcd"


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (workload("Service", WEB), "cd"),
        (workload("Service", WEB, "other"), "abcd"),
        (workload("Service", {}), "abcd"),
        (workload("Service", WEB | {"tier": "back"}), "abcd"),
    ],
)
async def test_default_constraints_spread_a_services_pods(service, expected):
    cluster = *NODES, *running("a"), service
    assert await fitting(*cluster, pod("p", labels=WEB), PodTopologySpread=listed(rule())) == expected


async def test_the_group_is_what_the_services_and_the_controller_have_in_common():
    both, owner = WEB | {"rev": "2"}, workload("ReplicaSet", {"rev": "2"})
    pods = *running("a"), *running("c", both), *running("d", {"rev": "2"})
    cluster = *NODES, *pods, owner, workload("Service", WEB)
    assert await fitting(*cluster, owned(owner, both), PodTopologySpread=listed(rule())) == "abd"


async def test_any_constraint_of_its_own_replaces_the_defaults():
    cluster = *NODES, *running("a"), workload("Service", WEB)
    pending = spreading(rule(HOST, when="ScheduleAnyway"))
    assert await fitting(*cluster, pending, PodTopologySpread=listed(rule())) == "abcd"


async def test_the_system_defaults_only_score_and_need_no_zones():
    cluster = node("a"), node("b"), *running("aa"), workload("Service", WEB), pod("p", labels=WEB)
    assert await scores(SPREAD, *cluster) == [40, 100]
    assert await scores(SPREAD, *cluster, **listed()) == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"defaultingType": "Auto"}, "defaultingType"),
        (listed(rule()) | {"defaultingType": "System"}, "must be List"),
        (listed(rule(skew=0)), "maxSkew"),
        (listed(rule("")), "topologyKey"),
        (listed(rule(when="Never")), "whenUnsatisfiable"),
        (listed(rule(), rule(skew=2)), "the same topologyKey"),
        ({"defaultingType": "List", "defaultConstraints": [rule()]}, "labelSelector"),
    ],
)
async def test_bad_arguments_are_refused(arguments, why):
    with pytest.raises(InputError, match=why):
        await configure(SPREAD, arguments)
