{{- if .Values.audit.file.enabled }}
{{- $name := printf "%s-audit-file" (include "aftershock.globalName" .) }}
{{- $file := .Values.audit.file }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $file.namespace }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: aftershock-audit-file
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        {{- toYaml (merge (dict "app.kubernetes.io/name" "aftershock-audit-file" "app.kubernetes.io/instance" .Release.Name) .Values.podLabels) | nindent 8 }}
      annotations:
        aftershock.dev/settings: {{ sha256sum .Values.token | trunc 16 | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "aftershock.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      priorityClassName: {{ .Values.priorityClassName | default (include "aftershock.globalName" .) }}
      nodeSelector:
        {{- toYaml ($file.nodeSelector | default (dict "node-role.kubernetes.io/control-plane" "")) | nindent 8 }}
      tolerations: [{operator: Exists}]
      {{- with .Values.service.clusterIP }}
      hostAliases:
        - {ip: {{ quote . }}, hostnames: [{{ include "aftershock.host" $ }}]}
      {{- end }}
      # The API server writes its log for root alone. No capability is needed to read it.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: forward
          {{- include "aftershock.container" . | nindent 10 }}
          args:
            - forward
            - /var/log/audit/{{ base $file.path }}
            - --to=https://{{ include "aftershock.host" . }}:9743/audit
            - --ca-file=/etc/aftershock/ca.crt
            - --data-dir=/var/lib/forward
          env:
            - name: AFTERSHOCK_TOKEN
              valueFrom: {secretKeyRef: {name: {{ $name }}, key: AFTERSHOCK_TOKEN}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
          volumeMounts:
            - {name: log, mountPath: /var/log/audit, readOnly: true}
            - {name: position, mountPath: /var/lib/forward}
            - {name: ca, mountPath: /etc/aftershock, readOnly: true}
      volumes:
        - {name: log, hostPath: {path: {{ dir $file.path | quote }}, type: Directory}}
        - {name: position, hostPath: {path: /var/lib/{{ $name }}, type: DirectoryOrCreate}}
        - {name: ca, secret: {secretName: {{ $name }}, items: [{key: ca.crt, path: ca.crt}]}}
{{- end }}
