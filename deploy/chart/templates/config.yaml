{{- include "aftershock.validate" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "aftershock.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "aftershock.config" . | nindent 4 }}
