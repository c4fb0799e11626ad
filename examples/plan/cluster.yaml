# Five nodes in two zones. The pods are placed as a dump of a cluster would show them.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: east-1
      labels: {topology.kubernetes.io/zone: east, node.kubernetes.io/instance-type: large}
    status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: east-2
      labels: {topology.kubernetes.io/zone: east, node.kubernetes.io/instance-type: small}
    status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: east-3
      labels: {topology.kubernetes.io/zone: east, node.kubernetes.io/instance-type: small}
    status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: west-1
      labels: {topology.kubernetes.io/zone: west, node.kubernetes.io/instance-type: large}
    status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
  - apiVersion: v1
    kind: Node
    metadata:
      name: west-2
      labels: {topology.kubernetes.io/zone: west, node.kubernetes.io/instance-type: small}
    status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: api-1
      labels: {app: api}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
    spec: {nodeName: east-1, containers: [{name: main, image: pause, resources: {requests: {cpu: 3}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: api-2
      labels: {app: api}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
    spec: {nodeName: west-1, containers: [{name: main, image: pause, resources: {requests: {cpu: 3}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: {nodeName: east-1, containers: [{name: main, image: pause, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-2
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: {nodeName: east-2, containers: [{name: main, image: pause, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-3
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: {nodeName: east-3, containers: [{name: main, image: pause, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-4
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: {nodeName: west-1, containers: [{name: main, image: pause, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-5
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: {nodeName: west-2, containers: [{name: main, image: pause, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: debug}
    spec: {nodeName: east-3, containers: [{name: main, image: pause, resources: {requests: {cpu: 1}}}]}
