# VolumeBinding with CSIStorageCapacity: node a lacks the space, and c has the most of it to spare.
#   kubesched explain -f examples/volumes/capacity.yaml --feature-gates StorageCapacityScoring=true
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a, labels: {kubernetes.io/hostname: a}}
  status: &size {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: b, labels: {kubernetes.io/hostname: b}}
  status: *size
- apiVersion: v1
  kind: Node
  metadata: {name: c, labels: {kubernetes.io/hostname: c}}
  status: *size

- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: ssd}
  provisioner: disk.example.com
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: storage.k8s.io/v1
  kind: CSIDriver
  metadata: {name: disk.example.com}
  spec: {storageCapacity: true}
- apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: {name: ssd-a}
  storageClassName: ssd
  nodeTopology: {matchLabels: {kubernetes.io/hostname: a}}
  capacity: 50Gi
- apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: {name: ssd-b}
  storageClassName: ssd
  nodeTopology: {matchLabels: {kubernetes.io/hostname: b}}
  capacity: 125Gi
- apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  metadata: {name: ssd-c}
  storageClassName: ssd
  nodeTopology: {matchLabels: {kubernetes.io/hostname: c}}
  capacity: 500Gi

- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec:
    storageClassName: ssd
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 100Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: db}
  spec:
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
