"""The Kubernetes scheduler as an asyncio service and library.

This module, `kubesched.objects` and `kubesched.testing` are the public API. The rest is underscored.
"""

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
    "Duration",
    "Explanation",
    "Fix",
    "Gang",
    "Handle",
    "InputError",
    "IntArray",
    "Node",
    "NodeInfo",
    "NodeVerdict",
    "Nodes",
    "Objection",
    "Outcome",
    "Plan",
    "Plugin",
    "Pod",
    "QueueInfo",
    "QueuedPod",
    "Rejection",
    "Rejections",
    "Remedy",
    "Residents",
    "Scheduler",
    "SchedulerError",
    "Settings",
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
