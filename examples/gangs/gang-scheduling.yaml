# kubesched simulate --feature-gates=GenericWorkload=true,GangScheduling=true -f gang-scheduling.yaml
# One pod of `large` would fit, but not both, so it takes nothing and `small` runs.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110", example.com/gpu: "4"}
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: large}
spec: {schedulingPolicy: {gang: {minCount: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-0
spec:
  schedulerName: kubesched
  schedulingGroup: {podGroupName: large}
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "3"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: large-1
spec:
  schedulerName: kubesched
  schedulingGroup: {podGroupName: large}
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "3"}}}]
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: small}
spec: {schedulingPolicy: {gang: {minCount: 2}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: small-0
spec:
  schedulerName: kubesched
  schedulingGroup: {podGroupName: small}
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: small-1
spec:
  schedulerName: kubesched
  schedulingGroup: {podGroupName: small}
  containers: [{name: main, image: trainer, resources: {limits: {example.com/gpu: "2"}}}]
