apiVersion: v1
kind: Service
metadata:
  name: {{ include "aftershock.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "aftershock.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9740, targetPort: http}
    {{- if include "aftershock.tls" . }}
    - {name: https, port: 9743, targetPort: https}
    {{- end }}
