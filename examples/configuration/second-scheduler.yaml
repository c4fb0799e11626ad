# Runs beside kube-scheduler, for pods with `schedulerName: kubesched`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  qps: 200
  burst: 400
leaderElection:
  resourceName: kubesched
  leaseDuration: 30s
profiles:
  - schedulerName: kubesched
