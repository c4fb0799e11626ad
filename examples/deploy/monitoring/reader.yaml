# A self-signed certificate cannot be verified, so the token that scrapes is one that can do nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubesched-metrics-reader
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: kubesched-metrics-reader
  annotations:
    kubernetes.io/service-account.name: kubesched-metrics-reader
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubesched-metrics-reader
rules:
  - {nonResourceURLs: [/metrics, /metrics/slis], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubesched-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubesched-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: kubesched-metrics-reader}
