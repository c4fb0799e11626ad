"""Gangs, on several APIs. The plugins say who belongs together; the scheduler decides them as one."""

from kubesched_plugins._gangs.job_sort import JobKey, JobOrder, JobSort
from kubesched_plugins._gangs.readers.coscheduling import Coscheduling
from kubesched_plugins._gangs.readers.gang_scheduling import GangScheduling
from kubesched_plugins._gangs.readers.volcano import VolcanoGangs

__all__ = ["Coscheduling", "GangScheduling", "JobKey", "JobOrder", "JobSort", "VolcanoGangs"]
