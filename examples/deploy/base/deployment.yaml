apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubesched
spec:
  replicas: 2 # A leader and a standby.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kubesched
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubesched
    spec:
      serviceAccountName: kubesched
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kubesched
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kubesched
          image: kubesched
          args: [run, --config=/etc/kubesched/config.yaml]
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
          resources: # Memory grows with the cluster. A CPU limit would throttle Lease renewals too.
            requests:
              cpu: 250m
              memory: 256Mi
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
      volumes:
        - name: config
          configMap:
            name: kubesched-config
        - name: tmp # Only for keys that an extender's tlsConfig or a kubeconfig holds inline.
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
