"""Old files decide where pods go, and so do their migrations."""

import json

import pytest
import yaml

from tests.support.builders import ZONE, manifest, node, pod
from tests.support.configs import custom, kubesched, policy, profiles, saved, shown, versioned

WEB = {"app": "web"}
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": True}
AVOID = json.dumps({"preferAvoidPods": [{"podSignature": {"podController": OWNER}}]})


def cluster():
    """By default the pod goes to `empty`: its node is the largest, and has none of its peers."""
    empty = node("empty", "16", "64Gi", zone="a")
    empty["metadata"]["annotations"] = {"scheduler.alpha.kubernetes.io/preferAvoidPods": AVOID}
    probe = pod("probe", labels=WEB, requests={"memory": "4Gi"})
    probe["metadata"]["ownerReferences"] = [OWNER]
    probe["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "12"}
    return [
        empty,
        node("busy", "4", "16Gi", zone="b"),
        node("ssd", "8", "32Gi", zone="a", labels={"ssd": ""}),
        pod("peer", "2", on="busy", labels=WEB, requests={"memory": "8Gi"}),
        pod("other", "2", on="ssd", requests={"memory": "8Gi"}),
        manifest("v1", "Service", "web", "default", spec={"selector": WEB}),
        probe,
    ]


def only_score(name, **args):
    score = {"disabled": [{"name": "*"}], "enabled": [{"name": name}]}
    return versioned(
        "v1beta1", profiles({"plugins": {"score": score}, "pluginConfig": [{"name": name, "args": args}]})
    )


RISING = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
LEAST = ("LeastRequestedPriority", 1)
FILES = [
    (versioned("v1"), {"empty"}),
    (versioned("v1beta3"), {"empty"}),
    (versioned("v1beta2"), {"empty"}),
    (versioned("v1beta1"), {"ssd"}),  # Its defaults heed the annotation.
    (versioned("v1alpha1"), {"ssd"}),
    (only_score("NodeResourcesMostAllocated"), {"busy"}),
    (only_score("RequestedToCapacityRatio", shape=RISING), {"busy"}),
    (
        only_score("RequestedToCapacityRatio", shape=RISING, resources=[{"name": "cpu", "weight": 500}]),
        {"busy"},
    ),
    (only_score("SelectorSpread"), {"empty", "ssd"}),
    (policy([], [LEAST]), {"empty"}),
    (policy([], [LEAST, ("MostRequestedPriority", 2)]), {"busy"}),
    (policy([], [("ResourceLimitsPriority", 1)]), {"empty"}),
    (policy([], [LEAST, custom("labelPreference", 1, label="ssd", presence=True)]), {"ssd"}),
    (policy([], [custom("serviceAntiAffinity", 1, label=ZONE)]), {"empty", "ssd"}),
    (policy([custom("labelsPresence", labels=["ssd"], presence=True)], [LEAST]), {"ssd"}),
    (policy([custom("serviceAffinity", labels=[ZONE])], [LEAST]), {"busy"}),
]


def verdicts(tmp_path, text):
    manifests = saved(tmp_path, yaml.safe_dump_all(cluster()), "cluster.yaml")
    status, out, err = kubesched("explain", "-f", manifests, "--config", saved(tmp_path, text), "-o", "json")
    assert status == 0, err
    return json.loads(out)["pods"][0]["nodes"]


@pytest.mark.parametrize(("text", "best"), FILES, ids=range(len(FILES)))
def test_where_the_pod_goes(tmp_path, text, best):
    nodes = verdicts(tmp_path, text)
    scores = {name: each.get("score") or 0 for name, each in nodes.items() if each["feasible"]}
    assert {name for name, score in scores.items() if score == max(scores.values())} == best

    before = shown(saved(tmp_path, text))
    _, migrated, _ = kubesched("config", "migrate", saved(tmp_path, text))
    assert migrated.startswith("apiVersion: kubescheduler.config.k8s.io/v1\n")
    assert shown(saved(tmp_path, migrated)) == before


def test_a_limit_that_a_node_covers_is_worth_one_point(tmp_path):
    nodes = verdicts(tmp_path, policy([], [("ResourceLimitsPriority", 3)]))
    assert {name: each["score"] for name, each in nodes.items()} == {"empty": 3, "busy": 0, "ssd": 0}


def test_migrate_lists_what_it_could_not_carry_over(tmp_path):
    text = "healthzBindAddress: 127.0.0.1\nleaderElection: {resourceLock: endpoints}\nparallelism: 4"
    path = saved(tmp_path, versioned("v1beta1", text))
    status, out, err = kubesched("config", "migrate", path)
    written = yaml.safe_load(out)
    assert (status, written["parallelism"], written["leaderElection"]) == (0, 4, {"resourceLock": "leases"})
    assert "--address=127.0.0.1 --port=10251" in err
    assert "resourceLock endpoints is not carried over" in err
    assert "lacks AzureDiskLimits, EBSLimits, GCEPDLimits, NodePreferAvoidPods: kept" in err
    assert "EBSLimits" in out
    _, out, err = kubesched("config", "migrate", "--portable", path)
    assert "EBSLimits" not in out
    assert "NodePreferAvoidPods: left out" in err
