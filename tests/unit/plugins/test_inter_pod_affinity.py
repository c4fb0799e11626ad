import pytest

from kubesched.config._errors import InputError
from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, manifest, node, pod, term
from tests.support.judging import configure, fitting, reasons, scores
from tests.support.rig import explained

AFFINITY = "InterPodAffinity"
NODES = node("a", zone="1"), node("b", zone="1"), node("c", zone="2"), node("d")
NAMESPACES = [manifest("v1", "Namespace", name, metadata={"labels": {"team": name}}) for name in ("x", "y")]
DB, WEB = {"app": "db"}, {"app": "web"}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def liking(weight, term):
    kind = "podAffinity" if weight > 0 else "podAntiAffinity"
    return {kind: {PREFERRED: [{"weight": abs(weight), "podAffinityTerm": term}]}}


def on(name, labels=DB, **fields):
    return pod(f"{'-'.join(labels.values())}-{name}", on=name, labels=labels, **fields)


@pytest.mark.parametrize(
    ("pods", "affinity", "expected"),
    [
        ([on("a")], near(term(ZONE, **DB)), "ab"),
        ([on("a")], near(term(HOST, **DB)), "a"),
        ([on("d")], near(term(ZONE, **DB)), ""),
        ([on("a")], near({"topologyKey": ZONE}), ""),
        ([on("a")], near(term(ZONE)), "ab"),
        # One pod has to match every term.
        ([on("a"), on("a", {"tier": "back"})], near(term(ZONE, **DB), term(ZONE, tier="back")), ""),
        ([on("a", DB | {"tier": "back"})], near(term(ZONE, **DB), term(HOST, tier="back")), "a"),
        # The first pod of a group may go to any node with the key, and the next must join it.
        ([], near(term(ZONE, **WEB)), "abc"),
        ([on("d", WEB)], near(term(ZONE, **WEB)), "abc"),
        ([on("c", WEB)], near(term(ZONE, **WEB)), "c"),
        ([], near(term(ZONE, **DB)), ""),
        ([on("a")], away(term(ZONE, **DB)), "cd"),
        ([on("d")], away(term(ZONE, **DB)), "abcd"),
        ([on("a")], away({"topologyKey": ZONE}), "abcd"),
        ([on("a"), on("c", WEB)], away(term(HOST, **DB), term(ZONE, **WEB)), "bd"),
        ([on("a", affinity=away(term(ZONE, **WEB)))], {}, "cd"),
        ([on("a", affinity=away(term(ZONE, **DB)))], {}, "abcd"),
        ([on("a", affinity=near(term(ZONE, **WEB)))], {}, "abcd"),
        ([on("gone", affinity=away(term(ZONE, **WEB)))], away(term(HOST, **DB)), "abcd"),
        ([on("a", WEB), on("c")], away(term(ZONE) | {"matchLabelKeys": ["app"]}), "cd"),
        ([on("a", WEB), on("c")], away(term(ZONE) | {"mismatchLabelKeys": ["app"]}), "abd"),
    ],
)
async def test_required_terms(pods, affinity, expected):
    assert await fitting(*NODES, *pods, pod("p", labels=WEB, affinity=affinity)) == expected


def team(operator, *values):
    return {
        "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": operator, "values": values}]}
    }


SCOPES = [
    ({}, {"default"}),
    ({"namespaces": ["x"]}, {"x"}),
    ({"namespaceSelector": {}}, {"default", "x", "y"}),
    (team("In", "y"), {"y"}),
    (team("In", "y") | {"namespaces": ["x"]}, {"x", "y"}),
    (team("In", "z"), set()),
    (team("NotIn", "x"), {"default", "y"}),
    (team("DoesNotExist"), {"default"}),
]


@pytest.mark.parametrize("namespace", ["default", "x", "y"])
@pytest.mark.parametrize(("scope", "covered"), SCOPES)
async def test_the_namespaces_that_a_term_covers(scope, covered, namespace):
    affinity, expected = away(term(ZONE, **DB) | scope), "cd" if namespace in covered else "abcd"
    assert (
        await fitting(*NODES, *NAMESPACES, on("a", namespace=namespace), pod("p", affinity=affinity))
        == expected
    )
    pending = pod("p", labels=DB, namespace=namespace)
    assert await fitting(*NODES, *NAMESPACES, on("a", WEB, affinity=affinity), pending) == expected


async def test_each_rule_has_its_reason():
    pods = on("a"), on("b", {"app": "shy"}, affinity=away(term(HOST, **WEB)))
    pending = pod("p", labels=WEB, affinity=near(term(ZONE, **DB)) | away(term(HOST, **DB)))
    assert await reasons(*NODES[:3], *pods, pending) == {
        "a": "node(s) didn't match pod anti-affinity rules",
        "b": "node(s) didn't satisfy existing pods anti-affinity rules",
        "c": "node(s) didn't match pod affinity rules",
    }


FOND = on("a", affinity=liking(4, term(ZONE, **WEB)))
NEEDY = on("c", affinity=near(term(ZONE, **WEB)))
IGNORING = {"ignorePreferredTermsOfExistingPods": True}


@pytest.mark.parametrize(
    ("pods", "affinity", "arguments", "expected"),
    [
        ([on("a"), on("b"), on("c")], liking(5, term(ZONE, **DB)), {}, [100, 100, 50, 0]),
        ([on("a"), on("b"), on("c")], liking(-5, term(ZONE, **DB)), {}, [0, 0, 50, 100]),
        ([on("a")], liking(1, term(ZONE, **DB)) | liking(-3, term(HOST, **DB)), {}, [0, 100, 66, 66]),
        ([on("a", affinity=liking(-4, term(HOST, **WEB)))], {}, {}, [0, 100, 100, 100]),
        ([FOND, NEEDY], {}, {}, [100, 100, 25, 0]),
        ([FOND, NEEDY], {}, {"hardPodAffinityWeight": 8}, [50, 50, 100, 0]),
        ([FOND, NEEDY], {}, {"hardPodAffinityWeight": 0}, [100, 100, 0, 0]),
        ([FOND, NEEDY], {}, IGNORING, [0, 0, 0, 0]),
        # They are ignored only for a pod that has no preferences itself.
        ([FOND, NEEDY], liking(1, term(ZONE, app="other")), IGNORING, [100, 100, 25, 0]),
    ],
)
async def test_preferences(pods, affinity, arguments, expected):
    assert (
        await scores(AFFINITY, *NODES, *pods, pod("p", labels=WEB, affinity=affinity), **arguments)
        == expected
    )


@pytest.mark.parametrize("weight", [-1, 101, "1"])
async def test_a_bad_weight_is_refused(weight):
    with pytest.raises(InputError, match="hardPodAffinityWeight"):
        await configure(AFFINITY, {"hardPodAffinityWeight": weight})


async def test_a_victims_objection_does_not_cancel_a_nominated_pods():
    def shuns(key):
        return {"podAntiAffinity": {REQUIRED: [term(key, app="db")]}}

    victim = pod("victim", on="n", affinity=shuns(HOST))
    nominee = pod("nominee", priority=9, affinity=shuns(ZONE), status={"nominatedNodeName": "n"})
    answer = await explained(
        node("n", zone="a"), victim, nominee, pod("db", labels={"app": "db"}, priority=9)
    )
    assert (answer.nominated_node, answer.victims) == (None, [])
