# From Kubernetes 1.21. `kubesched config migrate` prints it as v1.
apiVersion: kubescheduler.config.k8s.io/v1beta1
kind: KubeSchedulerConfiguration
healthzBindAddress: 127.0.0.1:10251
profiles:
  - schedulerName: packer
    plugins:
      score:
        disabled:
          - name: NodeResourcesLeastAllocated
        enabled:
          - {name: NodeResourcesMostAllocated, weight: 5}
    pluginConfig:
      - name: NodeResourcesMostAllocated
        args:
          resources:
            - {name: cpu, weight: 3}
            - {name: memory, weight: 1}
