# The rules of examples/deploy, which a test keeps equal to these.
scheduler:
  # Scheduling. A pod is read back when its binding got no clear answer.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # DefaultPreemption
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # InterPodAffinity
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # PodTopologySpread's default constraints
  - {apiGroups: [""], resources: [replicationcontrollers, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  # The volume plugins
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # DynamicResources. It creates and deletes only the claims for pods' extended resources.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch, update, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
  # From 1.36 on, also needed to write a claim's allocation and reservations.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [patch, update]}
  # Coscheduling and GangScheduling
  - {apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, workloads], verbs: [list, watch]}
reviews: # Checking who calls /metrics and /debug. The API server answers these and stores nothing.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
batch:
  # This PodGroup has no status subresource, so its status is patched on the object itself.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
