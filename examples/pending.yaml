# A pod that fits nowhere, for a different reason on each node.
#   kubesched explain web-4 -f examples/pending.yaml
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: east-1, labels: {topology.kubernetes.io/zone: east}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - metadata: {name: east-2, labels: {topology.kubernetes.io/zone: east}}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - metadata: {name: west-1, labels: {topology.kubernetes.io/zone: west}}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - metadata: {name: west-2, labels: {topology.kubernetes.io/zone: west}}
    spec: {unschedulable: true}
    status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
  - metadata: {name: west-gpu, labels: {topology.kubernetes.io/zone: west}}
    spec: {taints: [{key: gpu, effect: NoSchedule}]}
    status: {allocatable: {cpu: "32", memory: 128Gi, pods: "110"}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: web-1, labels: {app: web}}
    spec:
      nodeName: east-1
      containers: &web [{name: main, image: web, resources: {requests: {cpu: "3", memory: 2Gi}}}]
  - metadata: {name: web-2, labels: {app: web}}
    spec: {nodeName: east-2, containers: *web}
  - metadata: {name: web-3, labels: {app: web}}
    spec: {nodeName: west-1, containers: *web}
  - metadata: {name: report}
    spec:
      nodeName: west-1
      containers: [{name: main, image: report, resources: {requests: {cpu: 2500m}}}]
  - metadata: {name: web-4, labels: {app: web}}
    spec:
      containers: *web
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
