package model

import (
	"slices"
	"time"

	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

// maxBackends is enough to find the workloads behind a Service, and its last pods to leave.
const maxBackends = 16

// These take a node out of every cloud load balancer. Whether a cordon does depends on the version and the controller.
const (
	ExclusionLabel  = "node.kubernetes.io/exclude-from-external-load-balancers"
	AutoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// dropped reports whether a load balancer may have stopped sending traffic to a node.
func dropped(node *observation.Object) bool {
	if node == nil {
		return false
	}
	_, excluded := node.Labels[ExclusionLabel]
	return excluded || node.Spec.Unschedulable || slices.Contains(node.Spec.Taints, AutoscalerTaint)
}

// endpoints merges a Service's slices into its ready endpoints.
func (m *Model) endpoints(service Ref) (ready []observation.Endpoint, sliced bool) {
	seen := map[string]bool{} // A dual-stack Service lists each pod twice.
	for _, slice := range m.shelved(shelf{kind: EndpointSlice, namespace: service.Namespace, within: "/" + service.Name}) {
		if !slice.Live() {
			continue
		}
		sliced = true
		for _, endpoint := range slice.Spec().Endpoints {
			if endpoint.Ready && (endpoint.Pod == "" || !seen[endpoint.Pod]) {
				ready, seen[endpoint.Pod] = append(ready, endpoint), true
			}
		}
	}
	return ready, sliced
}

func (m *Model) endpointsChanged(service Ref, at time.Time) {
	r := m.ensure(service, at)
	if r == nil {
		return
	}
	first := r.Serving == nil || len(r.Serving.Backends) == 0
	if r.Serving == nil {
		r.Serving = &Serving{Backends: m.listedPods(service)}
	}
	ready, _ := m.endpoints(service)
	serving := r.Serving
	for i := range serving.Backends {
		backend := &serving.Backends[i]
		if slices.ContainsFunc(ready, func(e observation.Endpoint) bool { return e.Pod == backend.Pod }) {
			backend.Left = time.Time{}
		} else if backend.Left.IsZero() {
			backend.Left = at
		}
	}
	for _, endpoint := range ready {
		if endpoint.Pod == "" || slices.ContainsFunc(serving.Backends, func(b Backend) bool { return b.Pod == endpoint.Pod }) {
			continue
		}
		if len(serving.Backends) == maxBackends {
			left := slices.IndexFunc(serving.Backends, func(b Backend) bool { return !b.Left.IsZero() })
			if left < 0 {
				break
			}
			serving.Backends = slices.Delete(serving.Backends, left, left+1)
		}
		serving.Backends = append(serving.Backends, Backend{Pod: endpoint.Pod, Node: endpoint.Node})
	}
	m.nameBackends(r)
	switch empty := !serving.EmptyFrom.IsZero() && serving.EmptyTo.IsZero(); {
	case len(ready) == 0 && !empty:
		serving.EmptyFrom, serving.EmptyTo = at, time.Time{}
	case len(ready) > 0 && empty:
		serving.EmptyTo = at
	}
	m.signalState(r, at)
	if first {
		m.signalWebhooks(service.Namespace, at)
	}
}

// listedPods gives a Service's pods, ready or not. An audit log may first show a Service as its last pod leaves.
func (m *Model) listedPods(service Ref) (pods []Backend) {
	for _, slice := range m.shelved(shelf{kind: EndpointSlice, namespace: service.Namespace, within: "/" + service.Name}) {
		for _, endpoint := range slice.Spec().Endpoints {
			if endpoint.Pod != "" && len(pods) < maxBackends {
				pods = appendNew(pods, Backend{Pod: endpoint.Pod, Node: endpoint.Node})
			}
		}
	}
	return pods
}

// nameBackends notes each backend's workload while its pod is still known.
func (m *Model) nameBackends(r *Record) {
	for i := range r.Serving.Backends {
		backend := &r.Serving.Backends[i]
		if backend.Workload == (Ref{}) || backend.Workload.Kind == Pod {
			backend.Workload = m.WorkloadOf(Ref{Kind: Pod, Namespace: r.Ref.Namespace, Name: backend.Pod})
		}
	}
}

func (m *Model) signalServices(from shelf, namespace string, at time.Time) {
	for _, r := range m.shelved(from) {
		if r.Serving != nil && (namespace == "" || r.Ref.Namespace == namespace) {
			m.signalState(r, at)
		}
	}
}

func (m *Model) serviceState(r *Record) rules.State {
	ready, sliced := m.endpoints(r.Ref)
	if !r.Live() || !sliced {
		return rules.State{Terminating: true, Deleted: !r.Live()}
	}
	state := rules.State{Endpoints: len(ready), Ready: len(ready) > 0}
	if service := r.Spec().Service; service != nil {
		state.ServiceType, state.TrafficPolicy = service.Type, service.ExternalTrafficPolicy
	}
	if len(ready) == 0 {
		state.Idle = m.idle(r.Ref)
	}
	if state.ServiceType != "LoadBalancer" {
		return state
	}
	for _, endpoint := range ready {
		state.Nodes = appendNew(state.Nodes, endpoint.Node)
		if node := m.records[Ref{Kind: Node, Name: endpoint.Node}]; node != nil && dropped(node.Object) {
			state.Dropped++
			if state.Budget == "" {
				state.Budget = m.exhaustedBudget(Ref{Kind: Pod, Namespace: r.Ref.Namespace, Name: endpoint.Pod})
			}
		}
	}
	slices.Sort(state.Nodes)
	return state
}

// idle reports whether everything behind a Service is meant to have no pods.
func (m *Model) idle(service Ref) bool {
	behind := m.Behind(service)
	return len(behind) > 0 && !slices.ContainsFunc(behind, func(ref Ref) bool {
		r := m.records[ref]
		batch, stopped := ref.Kind == Job || ref.Kind == CronJob, r.Live() && r.Object != nil && replicasOf(r.Object) == 0
		return !batch && !stopped
	})
}

// exhaustedBudget names the disruption budget that forbids evicting a pod.
func (m *Model) exhaustedBudget(pod Ref) string {
	for _, budget := range m.List(Budget, pod.Namespace) {
		selector := budget.Spec().Selector
		if budget.Live() && selector != nil && budget.Object.Status.DisruptionsAllowed == 0 && Selects(*selector, m.records[pod].Labels()) {
			return budget.Ref.Name
		}
	}
	return ""
}
