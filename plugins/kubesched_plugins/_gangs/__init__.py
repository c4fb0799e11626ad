"""Gangs, on two PodGroup APIs. The plugins say who belongs together; the scheduler decides them as one."""

from kubesched_plugins._gangs.coscheduling import Coscheduling
from kubesched_plugins._gangs.gang_scheduling import GangScheduling

__all__ = ["Coscheduling", "GangScheduling"]
