# VolumeZone: a volume that is labelled with its zone keeps its pod there.
#   kubesched explain -f examples/volumes/zone.yaml
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a, labels: {topology.kubernetes.io/zone: east}}
  status: &size {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: b, labels: {topology.kubernetes.io/zone: west}}
  status: *size

- apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: disk
    labels: {topology.kubernetes.io/zone: west}
  spec:
    capacity: {storage: 10Gi}
    accessModes: [ReadWriteOnce]
    csi: {driver: disk.example.com, volumeHandle: disk}
    claimRef: {namespace: default, name: data}
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: data
    annotations: {pv.kubernetes.io/bind-completed: "yes"}
  spec:
    volumeName: disk
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 10Gi}}

- apiVersion: v1
  kind: Pod
  metadata: {name: db}
  spec:
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
