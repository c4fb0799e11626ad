"""The Prometheus instruments, under kube-scheduler's names, labels and buckets."""
