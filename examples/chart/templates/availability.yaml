{{- if not .Values.dryRun }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kubesched.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kubesched.selector" . | nindent 6 }}
{{- /* In kube-system no quota is needed, and this one would limit the cluster's own pods. */}}
{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") }}
---
# Some clusters, such as GKE's, admit system-cluster-critical pods only where a quota covers that class.
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "kubesched.metadata" . | nindent 2 }}
spec:
  hard:
    pods: {{ mul 5 .Values.replicas | max 10 | quote }} # The replicas, a rollout's surge, and pods that are still terminating.
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
{{- end }}
