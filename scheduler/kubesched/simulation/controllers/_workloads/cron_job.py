"""CronJobs."""

from kubesched.objects import Manifest
from kubesched.simulation import _kinds
from kubesched.simulation.controllers._workloads.job import Job


class CronJob(Job):
    """One run. Its pods belong to the CronJob itself, so that the report names that."""

    kind = _kinds.CronJob
    waits_for_its_time = True
    template_path = "spec.jobTemplate.spec.template."

    def _stored(self) -> Manifest:
        stored = super()._stored()
        spec = stored["spec"]
        running = self.source.dumped and stored.get("status", {}).get("active")
        idle = {"suspend": True} if spec.get("suspend") or running else {}
        return {**stored, "spec": {**spec["jobTemplate"]["spec"], **idle}, "status": {}}

    def _claim_pods(self) -> list[tuple[str, str, str]]:
        return [self.key]
