{{- range .Values.probe.namespaces }}
---
# An ordinary pod of its namespace: it meets the same DNS and the same policies as the tenant's own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "aftershock.globalName" $ }}-dns-probe
  namespace: {{ . }}
  labels:
    {{- include "aftershock.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels:
      aftershock.dev/probe: dns
      app.kubernetes.io/instance: {{ $.Release.Name }}
  template:
    metadata:
      labels:
        aftershock.dev/probe: dns
        app.kubernetes.io/name: aftershock-dns-probe
        app.kubernetes.io/instance: {{ $.Release.Name }}
    spec:
      {{- include "aftershock.pod" $ | nindent 6 }}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          {{- include "aftershock.container" $ | nindent 10 }}
          args: [probe, --idle]
          readinessProbe:
            exec:
              command: {{ concat (list "/usr/bin/aftershock" "probe") $.Values.probe.names | toJson }}
            periodSeconds: 10
            timeoutSeconds: 9
            failureThreshold: 2
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
{{- end }}
