# VolumeRestrictions: only one pod may use a ReadWriteOncePod claim, so an urgent pod preempts its user.
#   kubesched explain -f examples/volumes/restrictions.yaml
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a}
  status: &size {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: b}
  status: *size

- apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: disk
  spec:
    capacity: {storage: 10Gi}
    accessModes: [ReadWriteOncePod]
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
    accessModes: [ReadWriteOncePod]
    resources: {requests: {storage: 10Gi}}

- apiVersion: v1
  kind: Pod
  metadata: {name: report}
  spec:
    nodeName: a
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: urgent}
  value: 1000
- apiVersion: v1
  kind: Pod
  metadata: {name: restore}
  spec:
    priorityClassName: urgent
    containers: [{name: main, image: postgres}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
