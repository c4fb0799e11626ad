{{- $image := .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kubesched.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "kubesched.replicas" . }}
  strategy:
    {{- if or .Values.dryRun (include "kubesched.lease" .) }}
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
    {{- else }}
    type: Recreate # Without a Lease, an old and a new replica would both schedule.
    {{- end }}
  selector:
    matchLabels: {{- include "kubesched.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kubesched.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "kubesched.name" . }}
      {{- if and .Values.priorityClassName (not .Values.dryRun) }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kubesched.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kubesched
          {{- if $image.digest }}
          image: {{ print $image.repository "@" $image.digest | quote }}
          {{- else }}
          image: {{ print $image.repository ":" ($image.tag | default .Chart.AppVersion) | quote }}
          {{- end }}
          args:
            - run
            {{- if .Values.config }}
            - --config=/etc/kubesched/config.yaml
            {{- else }}
            - --scheduler-name={{ .Values.schedulerName }}
            {{- end }}
            {{- with .Values.preset }}
            - --preset={{ . }}
            {{- end }}
            {{- range $module, $_ := .Values.plugins }}
            {{- if not (hasPrefix "_" $module) }}
            - --plugin=/etc/kubesched/{{ $module }}.py
            {{- end }}
            {{- end }}
            {{- range $field, $value := include "kubesched.lease" . | fromYaml }}
            - {{ printf "--leader-elect-resource-%s=%s" $field $value | quote }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range $gate, $on := .Values.featureGates }}
            - {{ printf "--feature-gates=%s=%t" $gate $on | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: https
              containerPort: 10259
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/kubesched
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "kubesched.configMap" . }}
        - name: tmp # Only for keys that an extender's tlsConfig or a kubeconfig holds inline.
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
