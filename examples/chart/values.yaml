image:
  repository: kubesched # Where you pushed the image that the Dockerfile builds.
  tag: "" # The chart's appVersion, unless set.
  digest: "" # sha256:..., which wins over the tag.
imagePullSecrets: []

# The `schedulerName` of the pods to schedule. It also names a profile in `config` that has no name.
schedulerName: kubesched
# `batch` adds gangs, queues and GPU packing. A preset is a whole configuration, so it excludes `config`.
preset: ""
# The fields of a KubeSchedulerConfiguration. `apiVersion` and `kind` may be left out.
config: {}
# Python source by module name, as from `--set-file plugins.rules=rules.py`. Without `config` its plugins are
# enabled at every point. A name that starts with an underscore is only there for the others to import.
plugins: {}
# One replica that judges the bindings of another scheduler, with a role that only reads.
dryRun: false
featureGates: {}
# More flags of `kubesched run`, such as --kube-api-qps=200 or -v=2.
extraArgs: []
# More rules for the ClusterRole, for the kinds that your plugins use. A dry run keeps only the verbs that read.
extraRules: []

# A ServiceMonitor and alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  labels: {} # Those by which your Prometheus selects ServiceMonitors and rules.
  interval: 30s
# A ConfigMap with the Grafana dashboard.
dashboard:
  enabled: false
  labels: # Those by which Grafana's sidecar selects dashboards.
    grafana_dashboard: "1"

replicas: 2 # A leader and a standby.
priorityClassName: system-cluster-critical
resources: # Memory grows with the cluster. A CPU limit would throttle Lease renewals too.
  requests:
    cpu: 250m
    memory: 256Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
# For what plugins and extenders need, such as a token or a certificate.
env: []
extraVolumes: []
extraVolumeMounts: []
