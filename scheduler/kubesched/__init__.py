"""The Kubernetes scheduler as an asyncio service and library.

This module, `kubesched.objects` and `kubesched.testing` are the public API. The rest is underscored.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubesched.config._errors import InputError
    from kubesched.config._model import Duration, Settings
    from kubesched.config.v1._schema import Configuration
    from kubesched.embedding._scheduler import Scheduler, SchedulerError
    from kubesched.engine.failure._outcome import Outcome
    from kubesched.explanation._explanation import Cause, Explanation, NodeVerdict
    from kubesched.explanation._fixes import Fix
    from kubesched.framework._cycle_state import CycleState
    from kubesched.framework._demand import Demand
    from kubesched.framework._devices import DevicePreference, DeviceRequest, Devices, DeviceState
    from kubesched.framework._events import Change, Topics, WakeOn
    from kubesched.framework._gang import Gang, Topology
    from kubesched.framework._handle import Api, ApiError, Handle, QueuedPod, Store, WaitingPod
    from kubesched.framework._nodes import BoolArray, IntArray, NodeInfo, Nodes, Residents
    from kubesched.framework._objection import Objection, Remedy
    from kubesched.framework._plan import Plan, Victims
    from kubesched.framework._plugin import MAX_SCORE, Plugin
    from kubesched.framework._queue_info import QueueInfo
    from kubesched.framework._status import Code, Status
    from kubesched.framework._transaction import Transaction, Unit
    from kubesched.framework._verdicts import Rejection, Rejections, Verdicts
    from kubesched.objects import Node, Pod
    from kubesched.planning._results import GrowPlan, OutagePlan, RoomPlan, ShrinkPlan
    from kubesched.simulation._problems import Problem
    from kubesched.simulation.scenarios._report import PodResult, Report
    from kubesched.snapshot._explain import Diagnosis
    from kubesched.snapshot._shortfalls import Shortfall
    from kubesched.snapshot._snapshot import Snapshot

__all__ = [
    "MAX_SCORE",
    "Api",
    "ApiError",
    "BoolArray",
    "Cause",
    "Change",
    "Code",
    "Configuration",
    "CycleState",
    "Demand",
    "DevicePreference",
    "DeviceRequest",
    "DeviceState",
    "Devices",
    "Diagnosis",
    "Duration",
    "Explanation",
    "Fix",
    "Gang",
    "GrowPlan",
    "Handle",
    "InputError",
    "IntArray",
    "Node",
    "NodeInfo",
    "NodeVerdict",
    "Nodes",
    "Objection",
    "OutagePlan",
    "Outcome",
    "Plan",
    "Plugin",
    "Pod",
    "PodResult",
    "Problem",
    "QueueInfo",
    "QueuedPod",
    "Rejection",
    "Rejections",
    "Remedy",
    "Report",
    "Residents",
    "RoomPlan",
    "Scheduler",
    "SchedulerError",
    "Settings",
    "Shortfall",
    "ShrinkPlan",
    "Snapshot",
    "Status",
    "Store",
    "Topics",
    "Topology",
    "Transaction",
    "Unit",
    "Verdicts",
    "Victims",
    "WaitingPod",
    "WakeOn",
]

# Each name is imported when it is first used, so that a program pays only for what it needs.
_MODULES = {
    "config._errors": ("InputError",),
    "config._model": ("Duration", "Settings"),
    "config.v1._schema": ("Configuration",),
    "embedding._scheduler": ("Scheduler", "SchedulerError"),
    "engine.failure._outcome": ("Outcome",),
    "explanation._explanation": ("Cause", "Explanation", "NodeVerdict"),
    "explanation._fixes": ("Fix",),
    "framework._cycle_state": ("CycleState",),
    "framework._demand": ("Demand",),
    "framework._devices": ("DevicePreference", "DeviceRequest", "Devices", "DeviceState"),
    "framework._events": ("Change", "Topics", "WakeOn"),
    "framework._gang": ("Gang", "Topology"),
    "framework._handle": ("Api", "ApiError", "Handle", "QueuedPod", "Store", "WaitingPod"),
    "framework._nodes": ("BoolArray", "IntArray", "NodeInfo", "Nodes", "Residents"),
    "framework._objection": ("Objection", "Remedy"),
    "framework._plan": ("Plan", "Victims"),
    "framework._plugin": ("MAX_SCORE", "Plugin"),
    "framework._queue_info": ("QueueInfo",),
    "framework._status": ("Code", "Status"),
    "framework._transaction": ("Transaction", "Unit"),
    "framework._verdicts": ("Rejection", "Rejections", "Verdicts"),
    "objects": ("Node", "Pod"),
    "planning._results": ("GrowPlan", "OutagePlan", "RoomPlan", "ShrinkPlan"),
    "simulation._problems": ("Problem",),
    "simulation.scenarios._report": ("PodResult", "Report"),
    "snapshot._explain": ("Diagnosis",),
    "snapshot._shortfalls": ("Shortfall",),
    "snapshot._snapshot": ("Snapshot",),
}

if not TYPE_CHECKING:  # A type checker that saw these would accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
