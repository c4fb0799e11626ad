apiVersion: v1
kind: Service
metadata:
  name: kubesched # This becomes the `job` label that the alerts ask for.
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: kubesched
  ports:
    - {name: https, port: 10259, targetPort: https}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kubesched
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kubesched
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: 30s
      authorization:
        credentials: {name: kubesched-metrics-reader, key: token}
      tlsConfig:
        insecureSkipVerify: true # With --tls-cert-file, give `ca` and `serverName` instead.
