{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "aftershock.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml (merge (include "aftershock.labels" . | fromYaml) .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "aftershock.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      authorization:
        credentials: {name: {{ include "aftershock.secretName" . }}, key: AFTERSHOCK_TOKEN}
{{- end }}
