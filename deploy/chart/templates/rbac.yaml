{{- $name := include "aftershock.name" . }}
{{- $global := include "aftershock.globalName" . }}
{{- $kinds := dict
  "" (dict "ConfigMap" "configmaps" "Event" "events" "LimitRange" "limitranges" "Namespace" "namespaces" "Node" "nodes"
    "PersistentVolumeClaim" "persistentvolumeclaims" "Pod" "pods" "ResourceQuota" "resourcequotas" "Service" "services"
    "ServiceAccount" "serviceaccounts")
  "admissionregistration.k8s.io" (dict "MutatingWebhookConfiguration" "mutatingwebhookconfigurations"
    "ValidatingAdmissionPolicy" "validatingadmissionpolicies" "ValidatingAdmissionPolicyBinding" "validatingadmissionpolicybindings"
    "ValidatingWebhookConfiguration" "validatingwebhookconfigurations")
  "apps" (dict "DaemonSet" "daemonsets" "Deployment" "deployments" "ReplicaSet" "replicasets" "StatefulSet" "statefulsets")
  "autoscaling" (dict "HorizontalPodAutoscaler" "horizontalpodautoscalers")
  "batch" (dict "CronJob" "cronjobs" "Job" "jobs")
  "discovery.k8s.io" (dict "EndpointSlice" "endpointslices")
  "networking.k8s.io" (dict "NetworkPolicy" "networkpolicies")
  "policy" (dict "PodDisruptionBudget" "poddisruptionbudgets")
  "rbac.authorization.k8s.io" (dict "ClusterRole" "clusterroles" "ClusterRoleBinding" "clusterrolebindings" "Role" "roles"
    "RoleBinding" "rolebindings")
  "scheduling.k8s.io" (dict "PriorityClass" "priorityclasses")
}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
rules:
  {{- if ne .Values.role "correlate" }}
  {{- range $group, $resources := $kinds }}
  {{- range $.Values.skipKinds }}{{ $_ := unset $resources . }}{{ end }}
  {{- if $resources }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ values $resources | sortAlpha | join ", " }}]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- range .Values.extraKinds }}
  - apiGroups: [{{ regexReplaceAll "/?[^/]*$" .apiVersion "" | quote }}]
    resources: [{{ .resource }}]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- if ne .Values.role "ingest" }}
  - apiGroups: [aftershock.dev]
    resources: [rules]
    verbs: [list, watch]
  - apiGroups: [aftershock.dev]
    resources: [rules/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global }}
  labels:
    {{- include "aftershock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
{{- if ne .Values.role "correlate" }}
{{- $namespaces := list }}
{{- range .Values.dnsLogs }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
{{- range uniq $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $global }}-dns-logs
  namespace: {{ . }}
  labels:
    {{- include "aftershock.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $global }}-dns-logs
  namespace: {{ . }}
  labels:
    {{- include "aftershock.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $global }}-dns-logs}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
