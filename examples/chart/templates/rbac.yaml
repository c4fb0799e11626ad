{{- $name := include "kubesched.name" . }}
{{- $known := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $rules := concat $known.scheduler (get $known (.Values.preset | default "") | default list) (.Values.extraRules | default list) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kubesched.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
rules:
  {{- range $rule := $rules }}
  {{- $verbs := $rule.verbs }}
  {{- if $.Values.dryRun }}
  {{- /* The scheduler itself gets an object only after a write to it, but a plugin may at any time. */}}
  {{- $verbs = list }}
  {{- range has $rule ($.Values.extraRules | default list) | ternary (list "get" "list" "watch") (list "list" "watch") }}
  {{- if or (has . $rule.verbs) (has "*" $rule.verbs) }}
  {{- $verbs = append $verbs . }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- if $verbs }}
  - {{ set (deepCopy $rule) "verbs" $verbs | toJson }}
  {{- end }}
  {{- end }}
  {{- toYaml $known.reviews | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- with $lease := include "kubesched.lease" . | fromYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $lease.namespace | quote }}
  labels: {{- include "kubesched.labels" $ | nindent 4 }}
rules:
  # RBAC cannot limit `create` to one name, which is why the Lease is not in kube-system by default.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $lease.name | quote }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $lease.namespace | quote }}
  labels: {{- include "kubesched.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
