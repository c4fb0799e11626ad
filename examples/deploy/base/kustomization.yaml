apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubesched
labels:
  - pairs:
      app.kubernetes.io/name: kubesched
resources:
  - namespace.yaml
  - rbac.yaml
  - resource-quota.yaml
  - flow-schemas.yaml
  - deployment.yaml
  - disruption-budget.yaml
configMapGenerator: # The name gets a hash of the content, so a change rolls the Deployment.
  - name: kubesched-config # Not the Lease's name, or kustomize would add the hash to that in the Role too.
    files:
      - config.yaml
images:
  - name: kubesched
    newName: kubesched # Where you pushed the image that the Dockerfile builds.
    newTag: 0.1.0
