# kubesched simulate --config config.yaml -f coscheduling.yaml
# One pod of `large` would fit, but not both, so it takes nothing and `small` runs.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110", example.com/gpu: "4"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: large}
spec: {minMember: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-0
  labels: {scheduling.x-k8s.io/pod-group: large}
spec:
  schedulerName: kubesched
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "3"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: large-1
  labels: {scheduling.x-k8s.io/pod-group: large}
spec:
  schedulerName: kubesched
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "3"}}}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: small}
spec: {minMember: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: small-0
  labels: {scheduling.x-k8s.io/pod-group: small}
spec:
  schedulerName: kubesched
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: small-1
  labels: {scheduling.x-k8s.io/pod-group: small}
spec:
  schedulerName: kubesched
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "2"}}}]
