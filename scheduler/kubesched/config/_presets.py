"""Presets: configurations that have a name, and need no file."""

import copy
from typing import Any

from kubesched.config._errors import InputError

OWN_SCHEDULER_NAME = "kubesched"

# Each changes the default profile of the version in force, as a profile in a file does.
PRESETS: dict[str, dict[str, Any]] = {
    "batch": {
        "percentageOfNodesToScore": 100,
        "plugins": {
            "multiPoint": {
                "enabled": [
                    {"name": "JobSort"},
                    {"name": "Coscheduling"},
                    {"name": "VolcanoGangs"},
                    {"name": "GangScheduling"},
                    {"name": "JobPreemption"},
                    {"name": "NodeHolds"},
                    {"name": "FairQueues"},
                    {"name": "GpuPacking", "weight": 20},
                    # Ten times their default weights, so that what a pod asks for keeps up with packing.
                    # The scores that spread pods of their own accord are left to break ties.
                    {"name": "TaintToleration", "weight": 30},
                    {"name": "NodeAffinity", "weight": 20},
                    {"name": "PodTopologySpread", "weight": 20},
                    {"name": "InterPodAffinity", "weight": 20},
                    {"name": "DynamicResources", "weight": 20},
                ],
                "disabled": [{"name": "PrioritySort"}, {"name": "DefaultPreemption"}],
            },
            "queueSort": {"disabled": [{"name": "Coscheduling"}]},  # JobSort sorts instead.
        },
        "pluginConfig": [
            {"name": "VolcanoGangs", "args": {"replacesVolcano": True}},
            {"name": "PodTopologySpread", "args": {"defaultingType": "List"}},  # Spread only on request.
        ],
    }
}


def preset_profile(preset: str | None, scheduler_name: str) -> dict[str, Any]:
    """A profile, spelt as in a file. Without a preset it is the default profile."""
    if not scheduler_name:
        raise InputError("the scheduler's name cannot be empty")
    if preset is not None and preset not in [*PRESETS]:
        raise InputError(f"unknown preset {preset!r:.60}; the presets are: {', '.join(PRESETS)}")
    return {"schedulerName": scheduler_name, **(copy.deepcopy(PRESETS[preset]) if preset else {})}
