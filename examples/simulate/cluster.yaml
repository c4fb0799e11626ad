# A small cluster: two nodes in each of two zones, and a default class of zonal disks.
apiVersion: v1
kind: Node
metadata:
  name: east-1
  labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: east-2
  labels: {kubernetes.io/hostname: east-2, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: west-1
  labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: west-2
  labels: {kubernetes.io/hostname: west-2, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
