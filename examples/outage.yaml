# Several workloads that are pending at once, each for a reason of its own.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: worker-1, labels: {disk: hdd}}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: worker-2, labels: {disk: ssd}}
    spec: {unschedulable: true}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: backup, namespace: shop}
    spec:
      schedulingGates: [{name: approval}]
      containers: [{name: main, image: backup}]
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: train, namespace: research}
    spec:
      parallelism: 8
      template:
        metadata: {labels: {app: train}}
        spec:
          restartPolicy: Never
          containers: [{name: main, image: train, resources: {requests: {cpu: "6"}}}]
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      replicas: 60
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          nodeSelector: {disk: ssd}
          containers: [{name: main, image: web}]
