# For a cluster without Volcano. These have the names of Volcano's own definitions, and would overwrite them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pod-group.yaml
  - queue.yaml
