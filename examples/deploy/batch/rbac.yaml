# What the preset needs besides the base's role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubesched-batch
rules:
  # This PodGroup has no status subresource, so its status is patched on the object itself.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubesched-batch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubesched-batch}
subjects:
  - {kind: ServiceAccount, name: kubesched, namespace: kubesched}
