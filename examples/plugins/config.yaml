# kubesched run --config config.yaml --plugin rules.py --plugin real_load.py \
#   --plugin max_per_node.py --plugin gpu_packing.py --plugin approval.py --plugin teams.py
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: kubesched
    plugins:
      multiPoint:
        enabled:
          - {name: NoSpot}
          - {name: RealLoad, weight: 2}
          - {name: MaxPerNode}
          - {name: GpuPacking, weight: 5}
          - {name: Approval}
          - {name: Teams}
    pluginConfig:
      - name: RealLoad
        args: {url: "http://prometheus.monitoring.svc:9090", interval: 30s}
      - name: MaxPerNode
        args: {label: app, limit: 3}
