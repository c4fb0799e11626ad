"""Policies, what kube-scheduler 1.21.2 adds for each to an empty one, and the arguments it gives.

Plugins have their present names, and the extension points that they have gained since.
"""

from tests.support.configs import custom, policy

CPU_AND_MEMORY = [{"name": "cpu", "weight": 1}, {"name": "memory", "weight": 1}]
SHAPE = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
FPGA = [{"name": "example.com/fpga", "weight": 5}]
GENERAL = {
    "preFilter": "NodeResourcesFit NodePorts NodeAffinity",
    "filter": "NodeResourcesFit NodeName NodePorts NodeAffinity",
}


def filtering(name):
    return {"preFilter": name, "filter": name}


def scoring(name, weight=7, prepared=True):
    return {"score": f"{name}x{weight}", **({"preScore": name} if prepared else {})}


def strategy(kind, resources=CPU_AND_MEMORY, **more):
    return {"NodeResourcesFit": {"scoringStrategy": {"type": kind, "resources": resources, **more}}}


def spreading(kind):
    return {"PodTopologySpread": {"defaultingType": kind}}


def symmetric(weight):
    return {"InterPodAffinity": {"hardPodAffinityWeight": weight}}


def weighted(name):
    return policy([], [(name, 7)])


RATIO = {"requestedToCapacityRatio": {"shape": SHAPE}}
ROWS = [
    (policy(["GeneralPredicates"]), GENERAL, {}),
    (policy(["GeneralPredicates", "PodFitsResources"]), GENERAL, {}),
    (policy(["HostName"]), {"filter": "NodeName"}, {}),
    (policy(["PodFitsHostPorts"]), filtering("NodePorts"), {}),
    (policy(["PodFitsPorts"]), filtering("NodePorts"), {}),
    (policy(["MatchNodeSelector"]), filtering("NodeAffinity"), {}),
    (policy(["PodFitsResources"]), filtering("NodeResourcesFit"), {}),
    (policy(["NoDiskConflict"]), filtering("VolumeRestrictions"), {}),
    (policy(["PodToleratesNodeTaints"]), {}, {}),
    (policy(["CheckNodeUnschedulable"]), {}, {}),
    (policy(["MatchInterPodAffinity"]), filtering("InterPodAffinity"), symmetric(1)),
    (policy(["EvenPodsSpread"]), filtering("PodTopologySpread"), spreading("System")),
    (
        policy(["CheckVolumeBinding"]),
        dict.fromkeys(("preFilter", "filter", "reserve", "preBind"), "VolumeBinding"),
        {"VolumeBinding": {"bindTimeoutSeconds": 600}},
    ),
    (policy(["NoVolumeZoneConflict"]), filtering("VolumeZone"), {}),
    (policy(["MaxCSIVolumeCountPred"]), filtering("NodeVolumeLimits"), {}),
    (policy(["MaxEBSVolumeCount"]), filtering("EBSLimits"), {}),
    (policy(["MaxGCEPDVolumeCount"]), filtering("GCEPDLimits"), {}),
    (policy(["MaxAzureDiskVolumeCount"]), filtering("AzureDiskLimits"), {}),
    (policy(["MaxCinderVolumeCount"]), filtering("CinderLimits"), {}),
    (policy(["CheckNodeLabelPresence"]), {"filter": "NodeLabel"}, {}),
    (policy(["CheckServiceAffinity"]), filtering("ServiceAffinity"), {}),
    (weighted("LeastRequestedPriority"), scoring("NodeResourcesFit"), strategy("LeastAllocated")),
    (weighted("MostRequestedPriority"), scoring("NodeResourcesFit"), strategy("MostAllocated")),
    (weighted("BalancedResourceAllocation"), scoring("NodeResourcesBalancedAllocation"), {}),
    (weighted("SelectorSpreadPriority"), scoring("PodTopologySpread"), spreading("System")),
    (weighted("ServiceSpreadingPriority"), scoring("PodTopologySpread"), spreading("System")),
    (weighted("EvenPodsSpreadPriority"), scoring("PodTopologySpread"), spreading("List")),
    (weighted("InterPodAffinityPriority"), scoring("InterPodAffinity"), symmetric(1)),
    (weighted("NodeAffinityPriority"), scoring("NodeAffinity"), {}),
    (weighted("TaintTolerationPriority"), scoring("TaintToleration"), {}),
    (weighted("ImageLocalityPriority"), scoring("ImageLocality", prepared=False), {}),
    (weighted("NodePreferAvoidPodsPriority"), scoring("NodePreferAvoidPods", prepared=False), {}),
    (weighted("EqualPriority"), {}, {}),
    (
        policy(
            [custom("labelsPresence", labels=["a"], presence=True), custom("labelsPresence", labels=["b"])]
        ),
        {"filter": "NodeLabel"},
        {"NodeLabel": {"presentLabels": ["a"], "absentLabels": ["b"]}},
    ),
    (
        policy([custom("serviceAffinity", labels=["a"])]),
        filtering("ServiceAffinity"),
        {"ServiceAffinity": {"affinityLabels": ["a"]}},
    ),
    (
        policy(
            [],
            [custom("labelPreference", 3, label="a", presence=True), custom("labelPreference", 3, label="b")],
        ),
        scoring("NodeLabel", 6, prepared=False),
        {"NodeLabel": {"presentLabelsPreference": ["a"], "absentLabelsPreference": ["b"]}},
    ),
    (
        policy([], [custom("serviceAntiAffinity", 3, label=label) for label in "ab"]),
        scoring("ServiceAffinity", 6, prepared=False),
        {"ServiceAffinity": {"antiAffinityLabelsPreference": ["a", "b"]}},
    ),
    (
        policy([], [custom("requestedToCapacityRatioArguments", 7, shape=SHAPE)]),
        scoring("NodeResourcesFit"),
        strategy("RequestedToCapacityRatio", **RATIO),
    ),
    (
        policy([], [custom("requestedToCapacityRatioArguments", 7, shape=SHAPE, resources=FPGA)]),
        scoring("NodeResourcesFit"),
        strategy("RequestedToCapacityRatio", FPGA, **RATIO),
    ),
    (
        policy([], [("SelectorSpreadPriority", 2), ("EvenPodsSpreadPriority", 5)]),
        scoring("PodTopologySpread", 5),
        spreading("System"),
    ),
    (
        policy([], [("SelectorSpreadPriority", 5), ("EvenPodsSpreadPriority", 2)]),
        scoring("PodTopologySpread", 2),
        spreading("System"),
    ),
    (
        policy([], [("SelectorSpreadPriority", 2), ("ServiceSpreadingPriority", 5)]),
        scoring("PodTopologySpread", 5),
        spreading("System"),
    ),
    (
        policy([], [("LeastRequestedPriority", 2), ("LeastRequestedPriority", 5)]),
        scoring("NodeResourcesFit", 5),
        strategy("LeastAllocated"),
    ),
    (
        policy([], [("LeastRequestedPriority", 2), ("MostRequestedPriority", 5)]),
        {"preScore": "NodeResourcesFit", "score": "NodeResourcesFitx2 NodeResourcesMostAllocatedx5"},
        strategy("LeastAllocated"),
    ),
    (
        policy(["MatchInterPodAffinity", "NoDiskConflict", "HostName"]),
        {
            "preFilter": "InterPodAffinity VolumeRestrictions",
            "filter": "NodeName VolumeRestrictions InterPodAffinity",
        },
        {},
    ),
    (
        policy([], [("InterPodAffinityPriority", 7)], hardPodAffinitySymmetricWeight=10),
        scoring("InterPodAffinity"),
        symmetric(10),
    ),
    (
        policy([], [("InterPodAffinityPriority", 7)], hardPodAffinitySymmetricWeight=0),
        scoring("InterPodAffinity"),
        symmetric(1),
    ),
    (policy(alwaysCheckAllPredicates=True), {}, {}),
    (
        policy(
            ["PodFitsResources"],
            extenders=[
                {
                    "urlPrefix": "http://a",
                    "managedResources": [{"name": "example.com/gpu", "ignoredByScheduler": True}],
                }
            ],
        ),
        filtering("NodeResourcesFit"),
        {"NodeResourcesFit": {"ignoredResources": ["example.com/gpu"]}},
    ),
]
FROM_1_13 = [
    (weighted("ResourceLimitsPriority"), scoring("ResourceLimits", prepared=False), {}),
    (
        policy(
            ["CheckNodeCondition", "CheckNodeMemoryPressure", "CheckNodeDiskPressure", "CheckNodePIDPressure"]
        ),
        {},
        {},
    ),
]
"""1.21.2 refuses these."""
