# A release for ../simulate/cluster.yaml that does not fit, and has a kind that is not simulated.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - {name: api, image: example.com/api, resources: {requests: {cpu: "3"}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: api}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  minReplicas: 6
  maxReplicas: 20
---
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: metrics}
spec: {replicas: 2}
