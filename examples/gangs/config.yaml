apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: kubesched
    plugins:
      multiPoint:
        enabled: [{name: Coscheduling}]
        disabled: [{name: PrioritySort}]
    pluginConfig:
      - name: Coscheduling
        args: {permitWaitingTimeSeconds: 60, podGroupBackoffSeconds: 5}
