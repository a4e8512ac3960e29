{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "aftershock.globalName" . }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
value: 1000000000
description: Keeps Aftershock running when the cluster is short of room.
{{- end }}
