apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubesched
labels:
  - pairs: # Add those by which your Prometheus selects ServiceMonitors and rules.
      app.kubernetes.io/name: kubesched
resources:
  - ../base
  - reader.yaml
  - service-monitor.yaml
  - alerts.yaml
