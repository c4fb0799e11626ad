{{- if and (not .Values.dryRun) (.Capabilities.APIVersions.Has "flowcontrol.apiserver.k8s.io/v1") }}
{{- $name := include "kubesched.name" . }}
# The priority levels that kube-scheduler has. Without these, all of kubesched's requests are one flow at
# workload-low, where a Lease renewal queues behind its own lists and bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels: {{- include "kubesched.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- with $lease := include "kubesched.lease" . | fromYaml }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-leader-election
  labels: {{- include "kubesched.labels" $ | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ $lease.namespace | quote }}]
{{- end }}
{{- end }}
