"""What is public stays. A name may be added here, and never taken away."""

import pkgutil

import kubesched
import kubesched.objects
import kubesched.testing
import kubesched_plugins

PUBLIC = {
    kubesched: """
        MAX_SCORE Api ApiError BoolArray Change Code Configuration CycleState Duration Explanation Gang Handle
        InputError IntArray Node NodeInfo NodeVerdict Nodes Outcome Plan Plugin Pod QueuedPod Rejection
        Rejections Residents Scheduler SchedulerError Settings Status Store Verdicts Victims WaitingPod WakeOn
    """,
    kubesched.testing: "Harness explain node pod schedule",
    kubesched.objects: """
        AffinityTerm Container LabelSelector Manifest Metadata Namespace Node NodeAffinity NodeSelector
        NodeSelectorTerm Object Pod PodSelector Requirement Resources Selector Struct Taint Toleration
        TopologySpreadConstraint Volume parse_quantity
    """,
}


def test_public_names():
    for module, names in PUBLIC.items():
        assert sorted(module.__all__) == sorted(names.split())
        assert all(hasattr(module, name) for name in module.__all__)


def test_every_other_module_is_underscored_or_empty():
    for root in (kubesched, kubesched_plugins):
        for found in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            if "._" not in found.name and found.name not in {module.__name__ for module in PUBLIC}:
                package = pkgutil.resolve_name(found.name)
                assert found.ispkg, found.name
                assert [name for name in vars(package) if not name.startswith("_")] == [], found.name
