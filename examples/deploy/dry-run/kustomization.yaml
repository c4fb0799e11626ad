# One replica of `run --dry-run`, with read access alone. It can run beside the base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubesched-dry-run
nameSuffix: -dry-run
resources:
  - ../base
patches:
  - path: role.yaml
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: remove, path: /spec/template/spec/priorityClassName}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --dry-run}
  - target: {kind: Role|RoleBinding|PodDisruptionBudget|ResourceQuota|FlowSchema}
    patch: |
      {apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}
