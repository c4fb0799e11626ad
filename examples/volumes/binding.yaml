# VolumeBinding: three replicas, and local disks on two of the three nodes.
#   kubesched simulate -f examples/volumes/binding.yaml
# db-0 needs the large disk, db-1 gets the small one, and none is left for db-2.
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
  metadata:
    name: local
    annotations: {storageclass.kubernetes.io/is-default-class: "true"}
  provisioner: kubernetes.io/no-provisioner
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: small}
  spec:
    storageClassName: local
    capacity: {storage: 100Gi}
    accessModes: [ReadWriteOnce]
    local: {path: /mnt/disk}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: large}
  spec:
    storageClassName: local
    capacity: {storage: 1Ti}
    accessModes: [ReadWriteOnce]
    local: {path: /mnt/disk}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]

- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0}
  spec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 500Gi}}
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
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 50Gi}}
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
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 50Gi}}
- apiVersion: v1
  kind: Pod
  metadata: {name: db-2}
  spec:
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-2}}]
