"""A rejected pod is tried again as soon as a change could make it fit, and otherwise left asleep."""

import pytest

from tests.support.builders import HOST, REQUIRED, ZONE, enabling, manifest, node, pod, term
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime

WEB, DB = {"app": "web"}, {"app": "db"}
A, B = node("a", zone="1"), node("b", zone="2")
TAINTS = [{"key": "spot", "effect": "NoSchedule"}]
PORT = {"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
TEAM = manifest("v1", "Namespace", "team")
GATED = [{"name": "held"}]


def put(manifest):
    return lambda rig: rig.put(manifest)


def remove(manifest):
    return lambda rig: rig.remove(manifest)


def patch(manifest, **change):
    return lambda rig: rig.patch(manifest, change)


def relabel(manifest, labels):
    return patch(manifest, metadata={"labels": labels})


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spreading(**fields):
    rule = term(ZONE, **WEB) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields}
    return pod("p", labels=WEB, topologySpreadConstraints=[rule])


def nominee(cpu, **spec):
    return pod("nominee", cpu, schedulingGates=GATED, status={"nominatedNodeName": "a"}, **spec)


P, WEB_P = pod("p"), pod("p", labels=WEB)
BIG, OTHER = pod("big", "4", on="a"), pod("other", "0", on="a")
SHY = pod("shy", on="a", affinity=away(term(ZONE, **WEB)))
SHY_NOMINEE = nominee("1", affinity=away(term(ZONE, **WEB)))
WEB_ON_A, WEB_ON_B, DB_ON_A = (
    pod("wa", on="a", labels=WEB),
    pod("wb", on="b", labels=WEB),
    pod("db", on="a", labels=DB),
)
CLOSED_B, TAINTED_B = node("b", zone="2", unschedulable=True), node("b", zone="2", taints=TAINTS)
CLANNISH = pod("p", labels=WEB, affinity=near(term(ZONE, **WEB)))
IN_TEAM = term(HOST, **DB) | {"namespaceSelector": {"matchLabels": {"team": "x"}}}
RESIZING = pod(
    "big",
    "1",
    on="a",
    status={"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "4"}}}]},
)

# Each case: the objects (the pod last), changes that each let it be bound, changes that must not wake it.
CASES = {
    "a running pod repels it": (
        [A, SHY, OTHER, WEB_P],
        [
            remove(SHY),
            patch(SHY, status={"phase": "Succeeded"}),
            relabel(P, DB),
            relabel(A, {ZONE: None}),
            put(B),
        ],
        [
            remove(OTHER),
            relabel(SHY, DB),
            put(DB_ON_A),
            relabel(A, {"disk": "ssd"}),
            relabel(TEAM, {"team": "x"}),
        ],
    ),
    "the last of its kind is on a cordoned node": (
        [A, CLOSED_B, WEB_ON_B, OTHER, CLANNISH],
        [remove(WEB_ON_B), relabel(WEB_ON_B, DB), remove(B), relabel(B, {ZONE: "1"}), put(WEB_ON_A)],
        [remove(OTHER), relabel(WEB_ON_B, {"rev": "2"}), put(DB_ON_A)],
    ),
    "a nominated pod repels it": (
        [A, SHY_NOMINEE, pod("p", labels=WEB, affinity=away(term(HOST, **DB)))],
        [remove(SHY_NOMINEE), relabel(A, {ZONE: None})],
        [put(OTHER)],
    ),
    "it avoids a pod": (
        [A, DB_ON_A, OTHER, pod("p", affinity=away(term(HOST, **DB)))],
        [remove(DB_ON_A), relabel(DB_ON_A, WEB)],
        [remove(OTHER), relabel(OTHER, DB), relabel(A, {ZONE: "2"})],
    ),
    "it needs a pod in a selected namespace": (
        [A, pod("db", on="a", labels=DB, namespace="team"), pod("p", affinity=near(IN_TEAM))],
        [relabel(TEAM, {"team": "x"})],
        [put(DB_ON_A), patch(TEAM, metadata={"annotations": {"a": "b"}})],
    ),
    "its zone has too many": (
        [A, TAINTED_B, WEB_ON_A, OTHER, spreading()],
        [
            *(remove(WEB_ON_A), relabel(WEB_ON_A, DB), put(WEB_ON_B), remove(B), relabel(B, {ZONE: "1"})),
            patch(WEB_ON_A, metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"}),
        ],
        [remove(OTHER), put(pod("far", on="b", labels=WEB, namespace="team")), relabel(A, {"disk": "ssd"})],
    ),
    "the emptier zone is full": (
        [A, B, WEB_ON_A, pod("big", "4", on="b"), spreading(nodeTaintsPolicy="Honor")],
        [patch(B, spec={"taints": TAINTS})],
        [patch(B, spec={"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]})],
    ),
    "there are too few zones": ([A, WEB_ON_A, spreading(minDomains=2)], [put(B)], [put(node("c"))]),
    "there is no room": (
        [A, BIG, node("b", cpu="500m"), WEB_ON_B, P],
        [remove(BIG), patch(A, status={"allocatable": {"cpu": "5"}}), put(node("c"))],
        [
            *(remove(WEB_ON_B), put(OTHER), relabel(BIG, DB), put(node("c", cpu="500m"))),
            patch(A, status={"allocatable": {"memory": "1Ti"}}),
            patch(A, status={"conditions": [{"type": "Ready", "status": "True"}]}),
            patch(P, status={"qosClass": "Burstable"}),
        ],
    ),
    "a pod has yet to shrink": ([A, RESIZING, P], [patch(RESIZING, status={"containerStatuses": []})], []),
    "the room is held for another": (
        [A, nominee("4"), P],
        [remove(nominee("4")), patch(nominee("4"), status={"nominatedNodeName": None})],
        [relabel(nominee("4"), DB)],
    ),
    "its port is taken": (
        [A, pod("old", on="a", **PORT), OTHER, pod("p", **PORT)],
        [remove(pod("old")), put(B)],
        [remove(OTHER), relabel(A, DB)],
    ),
    "no node is selected": (
        [A, pod("p", nodeSelector={ZONE: "2"})],
        [relabel(A, {ZONE: "2"}), put(B)],
        [relabel(A, {ZONE: "3"}), put(node("c")), put(OTHER)],
    ),
    "the node is tainted": (
        [TAINTED_B, P],
        [patch(B, spec={"taints": []}), put(A), patch(P, spec={"tolerations": [{"operator": "Exists"}]})],
        [put(node("c", taints=TAINTS)), patch(B, spec={"unschedulable": True})],
    ),
    "the node is cordoned": (
        [CLOSED_B, P],
        [patch(B, spec={"unschedulable": False}), put(A)],
        [put(node("c", unschedulable=True)), patch(B, spec={"taints": TAINTS})],
    ),
    "there are no nodes": ([P], [put(A)], []),
}


def changes(column):
    return [
        pytest.param(case[0], change, id=f"{name}-{index}")
        for name, case in CASES.items()
        for index, change in enumerate(case[column])
    ]


@pytest.mark.parametrize(("cluster", "change"), changes(1))
async def test_a_helpful_change_gets_the_pod_bound_at_once(cluster, change):
    async with scheduling(TEAM, *cluster) as rig:
        assert rig.node_of("p") is None
        await change(rig)
        assert rig.node_of("p")


@pytest.mark.parametrize(("cluster", "change"), changes(2))
async def test_an_irrelevant_change_leaves_the_pod_asleep(cluster, change):
    async with scheduling(TEAM, *cluster) as rig:
        await change(rig)
        assert rig.attempts("p") == 1


async def test_hard_default_constraints_follow_the_services():
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    profile = enabling(PodTopologySpread={"defaultingType": "List", "defaultConstraints": [rule]})
    service, foreign = (
        manifest("v1", "Service", "web", each, spec={"selector": WEB}) for each in ("default", "team")
    )
    async with scheduling(A, CLOSED_B, WEB_ON_A, service, WEB_P, profile=profile) as rig:
        await rig.put(foreign)
        await rig.patch(service, {"spec": {"ports": [{"port": 80}]}})
        assert rig.attempts("p") == 1
        await rig.patch(service, {"spec": {"selector": DB}})
        assert rig.node_of("p") == "a"
