# From Kubernetes 1.13. The Policy's path is relative to the working directory.
apiVersion: kubescheduler.config.k8s.io/v1alpha1
kind: KubeSchedulerConfiguration
schedulerName: regional
algorithmSource:
  policy:
    file:
      path: policy.json
disablePreemption: true
bindTimeoutSeconds: 120
leaderElection:
  leaderElect: true
  lockObjectName: regional
