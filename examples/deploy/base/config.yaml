apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: # rbac.yaml allows this Lease alone.
  resourceNamespace: kubesched
  resourceName: kubesched
profiles:
  - schedulerName: kubesched
