apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: service-without-endpoints
spec:
  cases:
    - name: it loses them all
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {served: true}}
        - {at: 5m, type: state, kind: Service, namespace: app, name: api, state: {served: true, endpoints: 1}}
      expect:
        - {at: 45s, resolved: 7m, severity: warning}
    - name: a load balancer is scaled to zero
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {served: true, idle: true, serviceType: LoadBalancer}}
      expect:
        - {severity: critical}
    - name: its only pod is moved
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {served: true}}
        - {at: 30s, type: state, kind: Service, namespace: app, name: api, state: {served: true, endpoints: 1}}
    - name: it is scaled to zero
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {served: true, idle: true}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: load-balancer-endpoints-dropped
spec:
  cases:
    - name: every endpoint stays on a cordoned node
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {serviceType: LoadBalancer, trafficPolicy: Local, endpoints: 2, dropped: 2}}
      expect:
        - {at: 30s, severity: critical}
    - name: one node is drained
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {serviceType: LoadBalancer, trafficPolicy: Local, endpoints: 2, dropped: 1}}
    - name: any node forwards the traffic
      signals:
        - {type: state, kind: Service, namespace: app, name: api, state: {serviceType: LoadBalancer, trafficPolicy: Cluster, endpoints: 2, dropped: 2}}
