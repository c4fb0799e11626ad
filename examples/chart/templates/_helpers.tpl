{{/* Short enough for a Service, and for a label's value. */}}
{{- define "kubesched.name" -}}
{{- $name := contains "kubesched" .Release.Name | ternary .Release.Name (print .Release.Name "-kubesched") -}}
{{- $name | replace "." "-" | trunc 63 -}}
{{- end }}

{{- define "kubesched.selector" -}}
app.kubernetes.io/name: kubesched
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kubesched.labels" -}}
{{ include "kubesched.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name, namespace and labels of most objects. */}}
{{- define "kubesched.metadata" -}}
name: {{ include "kubesched.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "kubesched.labels" . | nindent 2 }}
{{- end }}

{{- define "kubesched.replicas" -}}
{{ .Values.dryRun | ternary (min 1 .Values.replicas) .Values.replicas }}
{{- end }}

{{/* The Lease, which the flags, the Role and the FlowSchema must agree on. Empty if there is no election. */}}
{{- define "kubesched.lease" -}}
{{- $election := (.Values.config).leaderElection | default dict -}}
{{- if and (not .Values.dryRun) (dig "leaderElect" true $election) -}}
name: {{ $election.resourceName | default (include "kubesched.name" .) | quote }}
namespace: {{ $election.resourceNamespace | default .Release.Namespace | quote }}
{{- else if gt (include "kubesched.replicas" . | int) 1 -}}
{{- fail "without leader election all replicas would schedule at once: set replicas to 1" -}}
{{- end -}}
{{- end }}

{{/* A profile without a name would be `default-scheduler`, and compete with kube-scheduler for its pods. */}}
{{- define "kubesched.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if .Values.preset -}}
{{- fail "preset is a whole configuration, so it does not go with config; `kubesched config migrate --preset batch` prints it as a file to edit" -}}
{{- end -}}
{{- if and .Values.plugins (not $config.profiles) -}}
{{- fail "with config, plugins run only where config.profiles enables them" -}}
{{- end -}}
{{- $_ := set $config "profiles" ($config.profiles | default (list dict)) -}}
{{- range $config.profiles -}}
{{- $_ := set . "schedulerName" (.schedulerName | default $.Values.schedulerName) -}}
{{- end -}}
{{- $_ := set $config "apiVersion" "kubescheduler.config.k8s.io/v1" -}}
{{- set $config "kind" "KubeSchedulerConfiguration" | toYaml -}}
{{- end }}

{{/* What is mounted at /etc/kubesched. */}}
{{- define "kubesched.files" -}}
{{- $files := dict -}}
{{- if .Values.config -}}
{{- $_ := set $files "config.yaml" (include "kubesched.config" .) -}}
{{- end -}}
{{- range $module, $source := .Values.plugins -}}
{{- $_ := set $files (print $module ".py") $source -}}
{{- end -}}
{{- toYaml $files -}}
{{- end }}

{{/* The name has a hash of the content, so a change rolls the Deployment and never reaches an old replica. */}}
{{- define "kubesched.configMap" -}}
{{ include "kubesched.name" . }}-config-{{ include "kubesched.files" . | sha256sum | trunc 10 }}
{{- end }}
