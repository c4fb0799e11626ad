apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubesched
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubesched
rules:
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
  # Checking who calls /metrics and /debug
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubesched
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubesched}
subjects:
  - {kind: ServiceAccount, name: kubesched}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubesched
rules:
  # RBAC cannot limit `create` to one name, which is why the Lease is not in kube-system.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kubesched], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubesched
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubesched}
subjects:
  - {kind: ServiceAccount, name: kubesched}
