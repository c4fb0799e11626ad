"""Stand-ins for the controllers that create a pod's claims, and delete them with the pod."""

from collections.abc import Mapping

from kubesched.cluster.memory._cluster import merge
from kubesched.objects import Manifest, Pod
from kubesched.simulation._device_drivers import results_of
from kubesched.simulation._kinds import (
    ClaimTemplate,
    PersistentVolume,
    PersistentVolumeClaim,
    ResourceClaim,
    ResourceClaimTemplate,
    from_template,
    reference_to,
)
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._admitter import Admitter
from kubesched.simulation.controllers._names import Names


class Claims:
    def __init__(self, box: Sandbox, names: Names, admitter: Admitter) -> None:
        self._box, self._cluster, self._names, self._admitter = box, box.cluster, names, admitter

    def provide(self, pod: Manifest, device_templates: Mapping[str, Manifest] | None = None) -> None:
        """Create claims for ephemeral volumes and ResourceClaimTemplates, and update the pod's status."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        for index, volume in enumerate(pod["spec"].get("volumes", ())):
            if "ephemeral" in volume:
                template = volume["ephemeral"].get("volumeClaimTemplate")
                try:
                    ClaimTemplate.from_manifest(template)
                except ValueError as error:
                    problem = str(error).replace("`$.", "`")
                    raise ValueError(
                        f"spec.volumes[{index}].ephemeral.volumeClaimTemplate: {problem}"
                    ) from None
                claim = from_template(PersistentVolumeClaim, f"{name}-{volume['name']}", namespace, template)
                claim["metadata"]["ownerReferences"] = [reference_to(pod)]
                self.ensure(claim)
        made = {each["name"] for each in pod.get("status", {}).get("resourceClaimStatuses", ())}
        for entry in pod["spec"].get("resourceClaims", ()):
            if entry["name"] in made or not (template_name := entry.get("resourceClaimTemplateName")):
                continue
            stored = self._cluster.get(ResourceClaimTemplate, template_name, namespace) or {}
            if not (template := stored.get("spec") or (device_templates or {}).get(entry["name"])):
                self._box.note(f"The ResourceClaimTemplate {namespace}/{template_name} is not in the input.")
                continue
            claim_name = self._names.generate(ResourceClaim, f"{name}-{entry['name']}-", namespace)
            claim = from_template(ResourceClaim, claim_name, namespace, template)
            claim["metadata"]["ownerReferences"] = [reference_to(pod)]
            self._admitter.create(claim)
            statuses = pod.setdefault("status", {}).setdefault("resourceClaimStatuses", [])
            statuses.append({"name": entry["name"], "resourceClaimName": claim_name})

    def ensure(self, claim: Manifest) -> None:
        """Create a PersistentVolumeClaim, unless there is one of its name."""
        name, namespace = claim["metadata"]["name"], claim["metadata"]["namespace"]
        if not self._cluster.get(PersistentVolumeClaim, name, namespace):
            self._admitter.create(claim)
            self.bind(name, namespace)

    def bind(self, name: str, namespace: str) -> None:
        claim = self._cluster.get(PersistentVolumeClaim, name, namespace)
        if claim and (missing := self._box.volumes.offer(claim)):
            self._box.note(f"A claim cannot be bound: {missing}.")

    def device_templates(self, pod: Pod) -> dict[str, Manifest]:
        """Templates rebuilt from the pod's generated ResourceClaims, for when the input lacks them."""
        claims = {
            each.name: self._cluster.get(ResourceClaim, each.resource_claim_name or "", pod.namespace)
            for each in pod.status.resource_claim_statuses
        }
        return {name: {"spec": claim["spec"]} for name, claim in claims.items() if claim}

    def release(self, pod: Pod) -> None:
        """Delete the claims that were made for the pod, and free the devices that only it was using."""
        for volume in pod.spec.volumes:
            name = f"{pod.name}-{volume.name}"
            claim = volume.ephemeral is not None and self._cluster.get(
                PersistentVolumeClaim, name, pod.namespace
            )
            if claim and _owns(pod, claim):
                self._admitter.remove(claim)
                if bound := self._cluster.get(PersistentVolume, claim["spec"].get("volumeName", "")):
                    self._cluster.remove(bound)
        for claim in self._device_claims(pod):
            users = claim.get("status", {}).get("reservedFor", ())
            others = [user for user in users if user.get("uid") != pod.uid]
            if _owns(pod, claim):
                self._admitter.remove(claim)
            elif len(others) < len(users):
                self._cluster.put(merge(claim, {"status": {"reservedFor": others} if others else None}))

    def devices(self, pod: Pod) -> list[str]:
        """The devices of the pod's claims, each as `DRIVER/POOL/DEVICE`."""
        results = (each for claim in self._device_claims(pod) for each in results_of(claim))
        return ["{driver}/{pool}/{device}".format_map(each) for each in results]

    def _device_claims(self, pod: Pod) -> list[Manifest]:
        names = [
            each.resource_claim_name
            for each in (*pod.spec.resource_claims, *pod.status.resource_claim_statuses)
        ]
        if b'"extendedResourceClaimStatus"' in pod._json:
            status = pod.manifest().get("status", {}).get("extendedResourceClaimStatus") or {}
            names.append(status.get("resourceClaimName"))
        claims = (
            self._cluster.get(ResourceClaim, name, pod.namespace) for name in dict.fromkeys(names) if name
        )
        return list(filter(None, claims))


def _owns(pod: Pod, claim: Manifest) -> bool:
    return any(owner.get("uid") == pod.uid for owner in claim["metadata"].get("ownerReferences", ()))
