"""Stand-ins for the workload controllers. A pod counts as ready once it is bound."""

from kubesched.simulation.controllers._workloads.base import PodMaker, Workload
from kubesched.simulation.controllers._workloads.cron_job import CronJob
from kubesched.simulation.controllers._workloads.daemon_set import DaemonSet
from kubesched.simulation.controllers._workloads.job import Job
from kubesched.simulation.controllers._workloads.replicas import Deployment, ReplicaSet, ReplicationController
from kubesched.simulation.controllers._workloads.stateful_set import StatefulSet

CONTROLLERS: dict[tuple[str, str], type[Workload]] = {
    (each.kind.api_version, each.kind.kind): each
    for each in (CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet)
}

__all__ = ["CONTROLLERS", "DaemonSet", "PodMaker", "Workload"]
