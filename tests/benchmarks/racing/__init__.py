"""The modes that race kube-scheduler on a real API server."""
