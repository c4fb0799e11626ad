# The base, with `--preset batch` in place of its config.yaml. On a cluster without Volcano's CRDs, apply crds/ too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubesched
resources:
  - ../base
  - rbac.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [run, --preset=batch, --leader-elect-resource-namespace=kubesched, --leader-elect-resource-name=kubesched]
