"""How many more copies of a pod fit."""

from kubesched.config._errors import InputError
from kubesched.objects import Manifest, Pod
from kubesched.simulation._kinds import PersistentVolumeClaim, copied
from kubesched.simulation._lookup import find_pods
from kubesched.simulation._problems import RefusedError
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Pods
from kubesched.simulation.controllers._successors import copy_of, is_daemon
from kubesched.simulation.scenarios._driver import Driver
from kubesched.simulation.scenarios._report import Copies

_MAX_BATCH = 256


def find_original(box: Sandbox, wanted: str) -> tuple[str, Pod]:
    """The pod to copy. For a workload it is the last pod, which has the new template after a rollout."""
    key, (*_, original) = find_pods(box, wanted, box.applier.namespace)
    if is_daemon(original):
        raise InputError(f"{key} belongs to a DaemonSet, which has one pod for each node")
    return key, original


async def count_copies(wanted: str, limit: int, pods: Pods, driver: Driver) -> Copies:
    """Add copies until one stays pending. They preempt nothing."""
    box = pods.box
    key, original = find_original(box, wanted)
    template, devices = _template(original, box), pods.claims.device_templates(original)
    fitted, batch = 0, 1
    while fitted < limit:
        names, refusal = [], ""
        for _ in range(min(batch, limit - fitted)):
            copy = copied(template)
            copy["metadata"]["name"] = pods.names.generate(Pod, f"{original.name}-copy-", original.namespace)
            try:
                pods.create(copy, like=original, devices=devices)
            except RefusedError as error:
                refusal = str(error)
                break
            names.append(copy["metadata"]["name"])
        driver.forget_failures()
        await driver.run()
        made = [pod for name in names if (pod := box.pod(name, original.namespace))]
        pending = [pod for pod in made if not pod.node_name]
        fitted += len(made) - len(pending)
        if pending or len(made) < len(names):
            why = box.why_pending(pending[0]) if pending else "a copy was preempted"
            return Copies(key, fitted, why.partition(" preemption: ")[0])
        if refusal:
            return Copies(key, fitted, refusal)
        batch = min(2 * batch, _MAX_BATCH)
    return Copies(key, fitted, None)


def _template(original: Pod, box: Sandbox) -> Manifest:
    template = copy_of(original, "")
    template["spec"]["preemptionPolicy"] = "Never"
    # Each copy of a StatefulSet's pod needs its own claims. Ephemeral volumes give it those.
    for volume in template["spec"].get("volumes", ()):
        name = volume.get("persistentVolumeClaim", {}).get("claimName", "")
        claim = box.cluster.get(PersistentVolumeClaim, name, original.namespace)
        if claim and name == f"{volume['name']}-{original.name}":
            del volume["persistentVolumeClaim"]
            claim["spec"].pop("volumeName", None)
            volume["ephemeral"] = {"volumeClaimTemplate": {"spec": claim["spec"]}}
    return template
