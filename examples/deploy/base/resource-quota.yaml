# Some clusters, such as GKE's, admit system-cluster-critical pods only where a quota covers that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: kubesched
spec:
  hard:
    pods: "10" # The replicas, a rollout's surge, and pods that are still terminating.
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
