"""A Policy's translation as `config show` prints it."""

import pytest

from tests.support.configs import policy, saved, shown
from tests.support.policies import FROM_1_13, ROWS

BASELINE = {
    "preEnqueue": ["SchedulingGates", "DynamicResources", "DefaultPreemption"],
    "queueSort": ["PrioritySort"],
    "preFilter": ["DynamicResources"],
    "filter": ["DynamicResources", "NodeUnschedulable", "TaintToleration"],
    "postFilter": ["DynamicResources", "DefaultPreemption"],
    "reserve": ["DynamicResources"],
    "preBind": ["DynamicResources"],
    "bind": ["DefaultBinder"],
}


def added(points):
    """What there is besides the baseline, all of which must be there."""
    assert all(set(names) <= set(points[point]) for point, names in BASELINE.items())
    extra = {
        point: [name for name in names if name not in BASELINE.get(point, ())]
        for point, names in points.items()
    }
    return {
        point: " ".join(name.replace(" ", "") for name in names) for point, names in extra.items() if names
    }


def test_empty_lists_leave_the_baseline(tmp_path):
    assert shown(saved(tmp_path, policy()))[0] == BASELINE


@pytest.mark.parametrize(("text", "plugins", "expected"), ROWS + FROM_1_13, ids=range(len(ROWS + FROM_1_13)))
def test_translation(tmp_path, text, plugins, expected):
    points, arguments = shown(saved(tmp_path, text))
    assert added(points) == plugins
    for name, args in expected.items():
        assert {key: arguments[name][key] for key in args} == args


def test_omitted_lists_mean_the_defaults(tmp_path):
    points, arguments = shown(saved(tmp_path, policy(None, None)))
    assert " ".join(points["filter"][1:]) == (
        "NodeUnschedulable NodeResourcesFit NodeName NodePorts NodeAffinity VolumeRestrictions "
        "TaintToleration EBSLimits GCEPDLimits NodeVolumeLimits AzureDiskLimits VolumeBinding VolumeZone "
        "PodTopologySpread InterPodAffinity"
    )
    assert added(points)["score"] == (
        "NodeResourcesBalancedAllocationx1 PodTopologySpreadx2 ImageLocalityx1 InterPodAffinityx1 "
        "NodeResourcesFitx1 NodeAffinityx1 NodePreferAvoidPodsx10000 TaintTolerationx1"
    )
    assert arguments["PodTopologySpread"]["defaultingType"] == "System"


def test_predicates_run_in_their_fixed_order(tmp_path):
    names = ["MatchInterPodAffinity", "NoVolumeZoneConflict", "CheckVolumeBinding", "MaxCinderVolumeCount"]
    names += ["MaxAzureDiskVolumeCount", "MaxEBSVolumeCount", "CheckNodeLabelPresence", "HostName"]
    assert " ".join(shown(saved(tmp_path, policy(names)))[0]["filter"][1:]) == (
        "NodeUnschedulable NodeName TaintToleration NodeLabel EBSLimits AzureDiskLimits CinderLimits "
        "VolumeBinding VolumeZone InterPodAffinity"
    )


def test_selector_spread_returns_without_the_default_constraints(tmp_path):
    text = policy([], [("ServiceSpreadingPriority", 3), ("EvenPodsSpreadPriority", 4)])
    points, arguments = shown(saved(tmp_path, text), "--feature-gates=DefaultPodTopologySpread=false")
    assert points["score"] == ["PodTopologySpread x4", "SelectorSpread x3"]
    assert arguments["PodTopologySpread"]["defaultingType"] == "List"
