# kubectl apply -k examples/deploy              the scheduler
# kubectl apply -k examples/deploy/monitoring   the same, with scraping and alerts for the Prometheus Operator
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
