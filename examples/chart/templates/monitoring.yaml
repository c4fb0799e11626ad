{{- if .Values.monitoring.enabled }}
{{- $name := include "kubesched.name" . }}
{{- $reader := print $name "-metrics-reader" }}
{{- $selected := merge (include "kubesched.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
# A self-signed certificate cannot be verified, so the token that scrapes is one that can do nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $reader }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $reader }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $reader }}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $reader }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics, /metrics/slis], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $reader }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $reader }}}
subjects:
  - {kind: ServiceAccount, name: {{ $reader }}, namespace: {{ .Release.Namespace | quote }}}
---
# Its name becomes the `job` label that the alerts ask for.
apiVersion: v1
kind: Service
metadata: {{- include "kubesched.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "kubesched.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 10259, targetPort: https}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $selected | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "kubesched.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .Values.monitoring.interval }}
      authorization:
        credentials: {name: {{ $reader }}, key: token}
      tlsConfig:
        insecureSkipVerify: true
{{- /* A dry run schedules nothing, so nobody should be woken for it. */}}
{{- if not .Values.dryRun }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $selected | nindent 4 }}
spec:
  groups:
    - name: kubesched
      rules:
        {{- range (.Files.Get "files/alerts.yaml" | replace `job="kubesched"` (printf `job="%s"` $name) | fromYaml).rules }}
        {{- if or (ne .alert "KubeschedNoStandby") (gt (int $.Values.replicas) 1) }}
        - {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
