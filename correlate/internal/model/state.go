package model

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

const maxHosts = 50

// changed signals the states that follow from a record's new object: its own, and those that are joined from it.
func (m *Model) changed(r *Record, old *observation.Object, at time.Time) {
	if r.Ref.Group != "" {
		m.signalState(r, at)
		return
	}
	switch r.Ref.Kind {
	case EndpointSlice:
		if name := r.Labels()[serviceNameLabel]; name != "" {
			m.endpointsChanged(Ref{Kind: Service, Namespace: r.Ref.Namespace, Name: name}, at)
		}
		return
	case Pod:
		m.signalExits(r, old, at)
	case Node:
		m.nodeChanged(r, old, at)
	case Namespace:
		m.signalWebhooks(r.Ref.Name, at)
	case Service:
		m.signalWebhooks(r.Ref.Namespace, at)
	case Budget:
		m.signalServices(shelf{kind: Service, within: "LoadBalancer"}, r.Ref.Namespace, at)
	case Deployment, StatefulSet:
		if old == nil || (replicasOf(old) == 0) != (replicasOf(r.Object) == 0) || old.Deleted != r.Object.Deleted {
			m.signalServices(shelf{kind: Service, namespace: r.Ref.Namespace}, r.Ref.Namespace, at)
		}
	case RoleBinding, ClusterRoleBinding:
		for _, target := range r.Spec().Targets {
			if target.Kind == ServiceAccount && old == nil && !m.system(target.Namespace) {
				m.rederiveWorkloads(target.Namespace)
			}
		}
	}
	m.signalState(r, at)
}

func replicasOf(object *observation.Object) int {
	if object.Spec.Replicas == nil {
		return -1
	}
	return *object.Spec.Replicas
}

func (m *Model) nodeChanged(r *Record, old *observation.Object, at time.Time) {
	if old != nil && old.Status.KubeletVersion != "" && old.Status.KubeletVersion != r.Object.Status.KubeletVersion {
		r.Upgraded = at
	}
	if dropped(old) != dropped(r.Object) {
		m.signalServices(shelf{kind: Service, within: "LoadBalancer"}, "", at)
	}
}

// SignalStates says afresh how everything stands, for rules that have just been loaded.
func (m *Model) SignalStates(at time.Time) {
	for _, ref := range slices.SortedFunc(maps.Keys(m.records), CompareRefs) {
		if r := m.records[ref]; r.Object != nil || r.Serving != nil {
			r.StateHash = 0
			m.signalState(r, at)
		}
	}
}

// signalState says how an object stands, if that has changed. The states of one object never go back in time.
func (m *Model) signalState(r *Record, at time.Time) {
	state, ok := m.stateOf(r)
	if !ok {
		return
	}
	if state.Ready && r.Ready.IsZero() {
		r.Ready = at
	}
	state.Served = !r.Ready.IsZero()
	sum := hashState(&state, r.Node())
	if sum == r.StateHash {
		return
	}
	m.touch(r)
	r.StateHash = sum
	s := m.stateSignal(r, at, &state)
	if IsWorkload(r.Ref) && r.Live() {
		if failure := r.condition("ReplicaFailure"); failure.Status == "True" && failure.Reason == "FailedCreate" {
			m.admission(s, failure.Message, true)
		}
	}
	if state.Deadlock {
		s.Admission.By = state.Reason
		m.locateWebhook(s)
	}
	m.listener.Signal(s)
}

func (m *Model) stateSignal(r *Record, at time.Time, state *rules.State) *rules.Signal {
	if !at.After(r.StateAt) {
		at = r.StateAt.Add(time.Nanosecond)
	}
	r.StateAt = at
	var digits [20]byte
	name := r.Ref.String()
	s := m.signal(name+"@"+string(strconv.AppendInt(digits[:0], at.UnixNano(), 10)), rules.TypeState, at, r.Ref, r.Ref)
	s.State, s.Text = *state, name+" "+describeState(r.Ref, state)
	return s
}

func (m *Model) stateOf(r *Record) (state rules.State, ok bool) {
	if r.Ref.Kind == Service && r.Ref.Group == "" {
		return m.serviceState(r), r.Serving != nil
	}
	object := r.Object
	if object == nil || r.Ref.Kind == ReplicaSet && object.Owner != (Ref{}) {
		return state, false
	}
	if state.Terminating, state.Deleted = !r.Live(), object.Deleted; state.Terminating {
		return state, true
	}
	if r.Ref.Kind != Pod && len(object.Status.Conditions) > 0 {
		state.Conditions = make(map[string]string, len(object.Status.Conditions))
		for _, c := range object.Status.Conditions {
			state.Conditions[c.Type] = c.Status
		}
	}
	ready := r.condition("Ready")
	state.Ready, state.Reason, state.Message = ready.Status == "True", ready.Reason, ready.Message
	switch kind := r.Ref.Kind; {
	case r.Ref.Group != "":
	case kind == Pod:
		podState(r, &state)
	case IsWorkload(r.Ref):
		workloadState(r, &state)
	case kind == Node:
		m.nodeState(r, &state)
	case kind == MutatingWebhooks || kind == ValidatingWebhooks:
		if i := slices.IndexFunc(object.Spec.Webhooks, m.deadlocks); i >= 0 {
			state.Deadlock, state.Reason = true, object.Spec.Webhooks[i].Name
		}
	default:
		state.Phase = object.Status.Phase
		return state, state.Phase != "" || state.Conditions != nil
	}
	return state, true
}

func podState(r *Record, state *rules.State) {
	status := &r.Object.Status
	state.Phase, state.Reason, state.Message = status.Phase, status.Reason, ""
	if scheduled := r.condition("PodScheduled"); scheduled.Status == "False" && scheduled.Reason == "Unschedulable" && r.Node() == "" {
		state.Unschedulable, state.Reason, state.Message = true, scheduled.Reason, scheduled.Message
	}
	for _, c := range status.Containers {
		state.Restarts += c.Restarts
		if starting := c.Waiting == "ContainerCreating" || c.Waiting == "PodInitializing"; c.Waiting != "" && (state.Waiting == "" || !starting) {
			state.Container, state.Image, state.Waiting, state.Message = c.Name, c.Image, c.Waiting, c.Message
			state.Exit, state.ExitCode = c.Exit, c.ExitCode
		}
	}
}

// signalExits reports each end of a container that its pod did not ask for.
func (m *Model) signalExits(r *Record, old *observation.Object, at time.Time) {
	if !r.Live() || r.Object.Baseline {
		return
	}
	for _, c := range r.Object.Status.Containers {
		known := func(before observation.Container) bool {
			return before.Name == c.Name && !c.ExitedAt.After(before.ExitedAt)
		}
		if c.ExitedAt.IsZero() || at.Sub(c.ExitedAt) > m.Lateness || old != nil && slices.ContainsFunc(old.Status.Containers, known) {
			continue
		}
		m.listener.Signal(m.stateSignal(r, at, &rules.State{
			Exited: true, Exit: c.Exit, ExitCode: c.ExitCode, Container: c.Name, Image: c.Image, Restarts: c.Restarts,
			Phase: r.Object.Status.Phase, Served: !r.Ready.IsZero(),
		}))
	}
}

func workloadState(r *Record, state *rules.State) {
	status := &r.Object.Status
	state.Desired, state.Available, state.Updated = max(replicasOf(r.Object), 0), status.Available, status.Updated
	state.Ready = status.Available > 0
	for _, c := range status.Conditions {
		// Later conditions win: a refusal says more than the stall that it causes.
		if c.Type == "Progressing" && c.Status == "False" || c.Type == "Failed" && c.Status == "True" {
			state.Reason, state.Message = c.Reason, c.Message
		}
	}
	if failure := r.condition("ReplicaFailure"); failure.Status == "True" {
		state.Reason, state.Message = cmp.Or(state.Reason, failure.Reason), failure.Message
	}
}

func (m *Model) nodeState(r *Record, state *rules.State) {
	state.Cordoned, state.Kubelet, state.OSImage = leaving(r.Object), r.Object.Status.KubeletVersion, r.Object.Status.OSImage
	state.Upgraded = !r.Upgraded.IsZero() && r.Upgraded.Equal(r.Seen)
	if state.Ready {
		return
	}
	for _, pod := range m.shelved(shelf{kind: Pod, within: r.Ref.Name}) {
		if workload := m.WorkloadOf(pod.Ref); pod.Live() && workload.Kind != DaemonSet && workload.Kind != Pod && len(state.Hosts) < maxHosts {
			state.Hosts = appendNew(state.Hosts, workload.String())
		}
	}
}

// leaving reports whether a person or an autoscaler is taking a node out of use.
func leaving(node *observation.Object) bool {
	return node.Spec.Unschedulable || slices.Contains(node.Spec.Taints, AutoscalerTaint) || slices.Contains(node.Spec.Taints, "karpenter.sh/disrupted")
}

// describeState gives the predicate of a sentence about the object.
func describeState(ref Ref, s *rules.State) string {
	var text string
	switch {
	case s.Terminating:
		text = "is being deleted"
	case s.Exited:
		text = fmt.Sprintf("had its container %s exit with code %d (%s)", s.Container, s.ExitCode, cmp.Or(s.Exit, "no reason given"))
	case s.Waiting != "":
		text = "has its container " + s.Container + " waiting in " + s.Waiting
	case s.Unschedulable:
		text = "cannot be scheduled"
	case s.Deadlock:
		return "fails closed, and is called for the pods of its own server"
	case ref.Kind == Service && s.Dropped > 0:
		text = fmt.Sprintf("has %d of its %d ready endpoints on nodes that are being taken out of service", s.Dropped, s.Endpoints)
	case ref.Kind == Service:
		text = "has " + strconv.Itoa(s.Endpoints) + " ready endpoints"
	case IsWorkload(ref) && ref.Kind != Job:
		text = "has " + strconv.Itoa(s.Available) + " of " + strconv.Itoa(s.Desired) + " pods available"
	case s.Ready:
		text = "is ready"
	case s.Conditions["Failed"] == "True":
		text = "has failed"
	default:
		text = "is not ready"
	}
	if detail := cmp.Or(s.Message, s.Reason); detail != "" && !s.Ready || s.Message != "" && IsWorkload(ref) {
		text += ": " + detail
	}
	return text
}

// hashState tells one state from another. It is never zero.
func hashState(s *rules.State, node string) uint64 {
	var room [512]byte
	b := room[:0]
	var flags uint64
	for i, flag := range [...]bool{s.Ready, s.Terminating, s.Deleted, s.Unschedulable, s.Exited, s.Served, s.Idle, s.Cordoned, s.Upgraded, s.Deadlock} {
		if flag {
			flags |= 1 << i
		}
	}
	b = binary.AppendUvarint(b, flags)
	for _, number := range [...]int{s.Restarts, s.ExitCode, s.Desired, s.Available, s.Updated, s.Endpoints, s.Dropped} {
		b = binary.AppendVarint(b, int64(number))
	}
	texts := []string{node, s.Reason, s.Message, s.Phase, s.Container, s.Image, s.Waiting, s.Exit, s.ServiceType, s.TrafficPolicy, s.Budget, s.Kubelet, s.OSImage}
	for _, list := range [][]string{texts, s.Nodes, s.Hosts} {
		for _, text := range list {
			b = append(append(b, text...), 0)
		}
		b = append(b, 1)
	}
	sum := xxhash.Sum64(b)
	for name, status := range s.Conditions {
		sum += xxhash.Sum64(append(append(b[:0], name...), status...))
	}
	return sum | 1
}
