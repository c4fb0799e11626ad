"""The Kubernetes scheduler as an asyncio service and library.

This module and `kubesched.objects` are the public API. Every other module's name begins with an underscore.
"""

from kubesched.config._model import Duration, Settings
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._events import Change, WakeOn
from kubesched.framework._gang import Gang
from kubesched.framework._handle import ApiError, Handle, QueuedPod, Store, WaitingPod
from kubesched.framework._nodes import BoolArray, IntArray, NodeInfo, Nodes, Residents
from kubesched.framework._plan import Plan, Victims
from kubesched.framework._plugin import MAX_SCORE, Plugin
from kubesched.framework._status import Code, Status
from kubesched.framework._verdicts import Rejection, Rejections, Verdicts
from kubesched.objects import Node, Pod

__all__ = [
    "MAX_SCORE",
    "ApiError",
    "BoolArray",
    "Change",
    "Code",
    "CycleState",
    "Duration",
    "Gang",
    "Handle",
    "IntArray",
    "Node",
    "NodeInfo",
    "Nodes",
    "Plan",
    "Plugin",
    "Pod",
    "QueuedPod",
    "Rejection",
    "Rejections",
    "Residents",
    "Settings",
    "Status",
    "Store",
    "Verdicts",
    "Victims",
    "WaitingPod",
    "WakeOn",
]
