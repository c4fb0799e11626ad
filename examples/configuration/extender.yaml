# A sidecar decides where pods that ask for example.com/gpu-memory fit, and binds them.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
extenders:
  - urlPrefix: http://127.0.0.1:8888/gpu
    filterVerb: filter
    bindVerb: bind
    httpTimeout: 2s
    nodeCacheCapable: true
    managedResources:
      - {name: example.com/gpu-memory, ignoredByScheduler: true}
