apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata:
  name: pods-unschedulable
spec:
  description: A workload's pods fit on no node, and no autoscaler is adding one.
  severity: warning
  title: Pods of {{ .Signal.Workload }} cannot be scheduled
  advice: 'The scheduler says: {{ .Latest.State.Message }}'
  confirm: kubectl -n {{ .Signal.Namespace }} describe pod/{{ .Signal.Name }}
  by: [workload]
  sequence:
    - when: type == "state" && kind == "Pod" && state.unschedulable && workloadKind not in ["DaemonSet", "Job", "CronJob"]
      for: 1m
  until:
    when: type == "event" && event.reason in ["TriggeredScaleUp", "Nominated"]
---
apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata:
  name: pods-waiting-for-nodes
spec:
  description: A pod has fitted on no node for fifteen minutes, whatever an autoscaler has promised.
  severity: warning
  title: Pods of {{ .Signal.Workload }} have waited fifteen minutes for a node
  advice: >-
    If an autoscaler was adding nodes, they have not come or do not fit: check its log and the cloud's quotas.
    The scheduler says: {{ .Latest.State.Message }}
  confirm: kubectl -n {{ .Signal.Namespace }} describe pod/{{ .Signal.Name }}
  sequence:
    - when: type == "state" && kind == "Pod" && state.unschedulable && workloadKind not in ["Job", "CronJob"]
      by: [workload, name]
      for: 15m
---
apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata:
  name: scheduling-failures
spec:
  description: Any failure to schedule, as part of an incident that explains it.
  severity: info
  supporting: true
  title: Pods of {{ .Signal.Workload }} have failed to schedule
  advice: See the incident's cause.
  sequence:
    - when: >-
        kind == "Pod" && workloadKind != "DaemonSet" &&
        (type == "state" && state.unschedulable || type == "event" && event.reason == "FailedScheduling" && event.message contains "nodes")
      by: [workload]
---
apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata:
  name: preemption-cascade
spec:
  description: Three pods of one workload are preempted within five minutes.
  severity: warning
  title: Pods of {{ .Signal.Workload }} are being preempted{{ with .Signal.Event.Related }} by {{ . }}{{ end }}
  advice: >-
    Pods with a higher priority are taking their place; a pod without a priority class has priority 0. Scale the
    newcomer down, or give this workload a class at least as high. If it is a placeholder that is meant to yield, have
    this rule ignore it.
  confirm: kubectl get events -A --field-selector reason=Preempted
  pause: 5m
  sequence:
    - when: type == "event" && kind == "Pod" && event.reason == "Preempted" && workloadKind not in ["Job", "CronJob"]
      by: [workload]
      distinct: name
      atLeast: 3
      per: 5m
  resolve: {below: 1}
