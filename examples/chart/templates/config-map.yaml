apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kubesched.configMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
data: {{- include "kubesched.files" . | nindent 2 }}
