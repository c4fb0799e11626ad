# The default: emptier nodes score higher.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
