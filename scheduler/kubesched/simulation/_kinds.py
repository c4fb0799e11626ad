"""The kinds that the stand-ins for Kubernetes' controllers read and write."""

from kubesched.objects import Object


class StorageClass(Object, frozen=True):
    api_version, kind, plural, namespaced = "storage.k8s.io/v1", "StorageClass", "storageclasses", False
