"""What stands between new pods and a real cluster's nodes, and was not simulated."""

from collections.abc import Sequence

from kubesched.config._errors import some
from kubesched.decision.gangs._markings import unread_markings
from kubesched.decision.gangs._unit import group_of
from kubesched.objects import Namespace, Pod
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.admission._quota import plural_of
from kubesched.simulation.admission._webhooks import AdmissionRequest, interceptors
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import by_workload

_DEFAULT_SCHEDULER = "default-scheduler"


async def name_unsimulated(
    box: Sandbox, controllers: Controllers, new: Sequence[Pod], schedulers: set[str]
) -> None:
    """`new` are the pods that the run created, and `schedulers` those that have bound the cluster's pods."""
    groups = by_workload(new)
    known = {_DEFAULT_SCHEDULER, *schedulers, *box.engine.profiles}
    for name, pods in groups.items():
        for scheduler in sorted({pod.spec.scheduler_name for pod in pods} - known):
            text = (
                f"{name} has the schedulerName {scheduler}, which nothing in the cluster uses. "
                "Unless that scheduler runs, its pods stay pending."
            )
            box.problems.add("unknown-scheduler", name, text)
        await _name_markings(box, name, pods[0])
    if new:
        _name_interceptors(box, controllers, groups)
    for plugin, text in controllers.pods.admitter.policies.optional.doubts(new, box.nodes):
        box.problems.add("admission-plugin", f"AdmissionPlugin {plugin}", text)


async def _name_markings(box: Sandbox, name: str, pod: Pod) -> None:
    profile = box.engine.decider.router.profile_of(pod)
    if (
        profile
        and (markings := unread_markings(profile, pod))
        and not await group_of(box.engine.decider, profile, pod)
    ):
        for each in markings:
            box.problems.add("gang-marking", name, f"{name}: {each.warning(pod)}.")


def _name_interceptors(box: Sandbox, controllers: Controllers, groups: dict[str, list[Pod]]) -> None:
    if not (found := [*interceptors(box.read)]):
        return
    namespaces = {
        each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in box.cluster.all(Namespace)
    }
    requests = [
        (name, AdmissionRequest("", Pod.plural, "CREATE", pod.labels, namespaces.get(pod.namespace, {})))
        for name, pods in groups.items()
        for pod in {tuple(pod.labels.items()): pod for pod in pods}.values()
    ]
    for source in (each.source for each in controllers.workloads.values() if not each.source.dumped):
        # A webhook that changes a workload's template, or refuses the workload, acts on its pods too.
        manifest, operation = source.manifest, "UPDATE" if source.key in box.applier.overlaid else "CREATE"
        group, labels = manifest["apiVersion"].rpartition("/")[0], manifest["metadata"].get("labels", {})
        request = AdmissionRequest(
            group, plural_of(source.kind), operation, labels, namespaces.get(source.namespace, {})
        )
        requests.append((source.label, request))
    for each in found:
        if seen := [*dict.fromkeys(name for name, request in requests if each.sees(request))]:
            box.problems.add(
                each.code, each.label, f"The {each.label} is not run, and may {each.power} {some(seen)}."
            )
