# NodeVolumeLimits: the only node can attach two of the driver's volumes, so the third pod waits.
#   kubesched simulate -f examples/volumes/limits.yaml
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a}
  status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}

- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: a}
  spec:
    drivers: [{name: disk.example.com, nodeID: a, allocatable: {count: 2}}]
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: ssd}
  provisioner: disk.example.com
  volumeBindingMode: WaitForFirstConsumer

- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0}
  spec:
    storageClassName: ssd
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 10Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: db-0}
  spec:
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]

- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-1}
  spec:
    storageClassName: ssd
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 10Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: db-1}
  spec:
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-1}}]

- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-2}
  spec:
    storageClassName: ssd
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 10Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: db-2}
  spec:
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-2}}]
