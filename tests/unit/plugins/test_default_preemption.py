"""Whom DefaultPreemption chooses."""

import pytest

from kubesched import Plugin, Rejection, Status
from kubesched.config._errors import InputError
from kubesched.objects import PodSelector, Selector
from tests.support.builders import HOST, REQUIRED, ZONE, enabling, manifest, node, pod, term
from tests.support.judging import configure
from tests.support.rig import explained

A, B = node("a", zone="1"), node("b", zone="2")
DB = {"app": "db"}


def on(node_name, name, cpu, priority=0, *, day=1, **fields):
    status = {"startTime": f"2025-01-{day:02}T00:00:00Z"} if day else None
    return pod(name, cpu, on=node_name, priority=priority, status=status, **fields)


def urgent(cpu="4", **fields):
    return pod("urgent", cpu, priority=100, **fields)


def budget(allowed=0, selector={"matchLabels": DB}, namespace="default", **status):  # noqa: B006
    fields = {"spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed, **status}}
    return manifest("policy/v1", "PodDisruptionBudget", "budget", namespace, **fields)


async def plan(*manifests, **options):
    answer = await explained(*manifests, **options)
    assert answer.node is None
    return " ".join(
        [answer.nominated_node or "nowhere", *sorted(v.partition("/")[2] for v in answer.victims)]
    )


@pytest.mark.parametrize(
    ("pods", "cpu", "expected"),
    [
        ([on("a", "x", "2", 1), on("a", "y", "2", 2)], "2", "a x"),
        ([on("a", "x", "2", day=1), on("a", "y", "2", day=2)], "2", "a y"),
        ([on("a", "x", "2", day=None), on("a", "y", "2", day=2)], "2", "a x"),
        ([on("a", "x", "1", 1), on("a", "y", "3", 2)], "2", "a y"),
        ([on("a", "x", "1", 1), on("a", "y", "1", 2), on("a", "z", "2", 3)], "2", "a x y"),
        ([on("a", "x", "4", 99)], "1", "a x"),
        ([on("a", "x", "4", 100)], "1", "nowhere"),
        ([on("a", "x", "1", 1), on("a", "y", "3", 200)], "2", "nowhere"),
        ([on("a", "x", "2", 1, labels=DB), on("a", "y", "2", 2), budget()], "2", "a y"),
        ([on("a", "x", "4", labels=DB), budget()], "2", "a x"),
    ],
)
async def test_the_most_important_pods_are_reprieved_first(pods, cpu, expected):
    assert await plan(A, *pods, urgent(cpu)) == expected


LOWEST = -(1 << 31)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "pods",
    [
        pytest.param([on("a", "x", "4", 1, labels=DB), budget(), on("b", "y", "4", 9)], id="broken budgets"),
        pytest.param(
            [on("a", "x", "4", 5), on("b", "y", "2", 4), on("b", "z", "2", 4)], id="highest priority"
        ),
        pytest.param(
            [on("a", "w", "2", 5, day=9), on("a", "x", "2", 2), on("b", "y", "2", 5), on("b", "z", "2", 1)],
            id="sum",
        ),
        pytest.param(
            [on("a", "w", "2", -5), on("a", "x", "2", -5), on("b", "y", "4", -5)], id="negative sum"
        ),
        pytest.param([on("a", "w", "2", day=9), on("a", "x", "2", LOWEST), on("b", "y", "4")], id="number"),
        pytest.param([on("a", "x", "4", day=1), on("b", "y", "4", day=2)], id="latest start"),
    ],
)
async def test_tie_breaks_among_nodes(pods, seed):
    assert (await plan(A, B, *pods, urgent(), seed=seed)).startswith("b ")


@pytest.mark.parametrize(
    ("guard", "protects"),
    [
        (budget(0), True),
        (budget(1), True),
        (budget(2), False),
        (budget(1, disruptedPods={"x": "2025-01-01T00:00:00Z"}), False),
        (budget(namespace="other"), False),
        (budget(selector={}), False),
        (budget(selector=None), False),
        (budget(selector={"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}), True),
    ],
)
async def test_what_a_budget_protects(guard, protects):
    pods = on("a", "x", "2", labels=DB), on("a", "y", "2", labels=DB), on("b", "z", "4", 9)
    assert await plan(A, B, *pods, guard, urgent()) == ("b z" if protects else "a x y")


def rules(kind, key):
    return {kind: {REQUIRED: [term(key, **DB)]}}


SPREAD = term(ZONE, **DB) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
PORT = {"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]}


@pytest.mark.parametrize(
    ("cluster", "fields", "expected"),
    [
        ([on("a", "x", "1", **PORT)], PORT, "a x"),
        ([on("a", "x", "1", labels=DB)], {"affinity": rules("podAntiAffinity", HOST)}, "a x"),
        ([on("a", "x", "1", affinity=rules("podAntiAffinity", HOST))], {"labels": DB}, "a x"),
        # Victims come from one node alone, and a pod that is needed is no victim.
        (
            [node("c", zone="1", unschedulable=True), on("c", "x", "1", labels=DB)],
            {"affinity": rules("podAntiAffinity", ZONE)},
            "nowhere",
        ),
        ([on("a", "x", "3", labels=DB)], {"affinity": rules("podAffinity", HOST)}, "nowhere"),
        (
            [B, on("b", "full", "4", 200), on("a", "x", "1", labels=DB)],
            {"labels": DB, "topologySpreadConstraints": [SPREAD]},
            "a x",
        ),
        ([on("a", "x", "3")], {"nodeSelector": {ZONE: "2"}}, "nowhere"),
    ],
)
async def test_every_filter_has_a_say(cluster, fields, expected):
    assert await plan(A, on("a", "bystander", "1", -1), *cluster, urgent("1", **fields)) == expected


async def test_a_pod_may_forgo_preemption():
    answer = await explained(A, on("a", "x", "4"), urgent(preemptionPolicy="Never"))
    assert answer.message.endswith("preemption: not eligible due to preemptionPolicy=Never.")
    assert answer.victims == []


CROWDED = Status.unschedulable("too many databases")


class PerNode(Plugin):
    def filter(self, state, pod, node):
        return CROWDED if sum(each.labels == DB for each in node.pods) >= 2 else None


class PerNodeAsync(Plugin):
    async def filter(self, state, pod, node):
        return PerNode.filter(self, state, pod, node)


class Columns(Plugin):
    def filter_nodes(self, state, pod, nodes):
        yield Rejection(nodes.count(PodSelector(Selector.of(DB))) >= 2, CROWDED)


@pytest.mark.parametrize("plugin", [PerNode, PerNodeAsync, Columns])
async def test_third_party_filters_in_either_form(plugin):
    ranks = {"a": (1, 2, 9), "b": (3, 4)}
    pods = [on(name, f"db{rank}", "1", rank, labels=DB) for name in ranks for rank in ranks[name]]
    assert await plan(A, B, *pods, on("a", "bystander", "0"), urgent("1"), plugins=[plugin]) == "a db1 db2"


async def chosen(arguments, *others, guarded=()):
    """The nodes chosen under several seeds, where a node with a lower number has a cheaper victim."""
    nodes = [node(f"{rank}") for rank in range(10)]
    pods = [on(f"{rank}", f"p{rank}", "4", rank, labels=DB if rank in guarded else {}) for rank in range(10)]
    cluster, profile = [*nodes, *pods, *others, urgent()], enabling(DefaultPreemption=arguments)
    return {int((await explained(*cluster, profile=profile, seed=seed)).nominated_node) for seed in range(25)}


def sampling(percentage, absolute):
    return {"minCandidateNodesPercentage": percentage, "minCandidateNodesAbsolute": absolute}


@pytest.mark.parametrize(("arguments", "size"), [({}, 10), (sampling(80, 1), 8), (sampling(10, 7), 7)])
async def test_the_best_of_a_sample_is_chosen(arguments, size):
    """A sample is consecutive nodes from a random start, so it misses at most the 10 - size cheapest."""
    assert max(await chosen(arguments)) == 10 - size


async def test_the_sample_grows_until_a_candidate_breaks_no_budget():
    assert await chosen(sampling(0, 1), budget(), guarded=set(range(10)) - {6}) == {6}


@pytest.mark.parametrize("arguments", [sampling(0, 0), sampling(101, 1), sampling(10, -1)])
async def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError, match="minCandidateNodes"):
        await configure("DefaultPreemption", arguments)
