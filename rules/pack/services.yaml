apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata:
  name: service-without-endpoints
spec:
  description: A Service that had ready endpoints has none, and was not scaled to zero on purpose.
  severity: warning
  criticalWhen: clusterDNS || state.serviceType == "LoadBalancer"
  title: Service {{ .Signal.Namespace }}/{{ .Signal.Name }} has no ready endpoints
  advice: Every connection to it is refused. Either its selector matches no pod, or none of its pods is ready.
  confirm: kubectl -n {{ .Signal.Namespace }} describe service/{{ .Signal.Name }}
  follows: [dns-failing, rollout-then-dns-timeouts]
  sequence:
    - when: >-
        type == "state" && kind == "Service" && state.served && !state.terminating && state.endpoints == 0 &&
        (!state.idle || clusterDNS || state.serviceType == "LoadBalancer")
      by: [namespace, name]
      for: 45s
---
apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata:
  name: load-balancer-endpoints-dropped
spec:
  description: Every endpoint of a load balancer with externalTrafficPolicy Local is on a node that is being taken out.
  severity: critical
  title: Service {{ .Signal.Namespace }}/{{ .Signal.Name }} may be cut off from its load balancer
  advice: >-
    Put a node back, or add replicas on other nodes. Its pods are healthy, but with externalTrafficPolicy: Local only
    {{ list .Signal.State.Nodes }} can take its traffic, and the load balancer may have dropped every one.
    {{ with or .Signal.State.Budget .Latest.State.Budget }}The disruption budget {{ . }} refuses their eviction, so a drain will not move them.{{ end }}
    The exclude-from-external-load-balancers label and the autoscaler's deletion taint always take a node out of a load
    balancer. A cordon does so up to Kubernetes 1.18 and with some controllers since, so check the traffic.
  confirm: kubectl -n {{ .Signal.Namespace }} get endpointslices -l kubernetes.io/service-name={{ .Signal.Name }} -o yaml
  sequence:
    - when: >-
        type == "state" && kind == "Service" && state.serviceType == "LoadBalancer" && state.trafficPolicy == "Local" &&
        state.endpoints > 0 && state.dropped == state.endpoints
      by: [namespace, name]
      for: 30s
