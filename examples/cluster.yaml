# kubesched explain -f cluster.yaml
# kubesched simulate -f cluster.yaml
apiVersion: v1
kind: Node
metadata:
  name: east-1
  labels: {topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: west-1
  labels: {topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: "2", memory: 8Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: west-gpu
  labels: {topology.kubernetes.io/zone: west}
spec:
  taints: [{key: gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels: {app: web}
spec:
  schedulerName: kubesched
  containers:
    - {name: main, image: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  labels: {app: web}
spec:
  schedulerName: kubesched
  containers:
    - {name: main, image: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
---
apiVersion: v1
kind: Pod
metadata:
  name: analytics
spec:
  schedulerName: kubesched
  containers:
    - {name: main, image: analytics, resources: {requests: {cpu: "8", memory: 4Gi}}}
