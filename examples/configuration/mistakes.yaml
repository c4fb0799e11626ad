# Wrong on purpose: try `kubesched config check` on it.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
percentageOfNodesToScore: 150
profiles:
  - schedulerName: packer
    plugins:
      score:
        enabled:
          - name: ImageLocalty
    pluginConfigs: []
