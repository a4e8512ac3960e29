package model

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"aftershock.dev/aftershock/rules"
)

// Kubernetes draws generated suffixes from an alphabet without vowels.
var (
	deploymentPod = regexp.MustCompile(`^(.+)-[bcdfghjklmnpqrstvwxz2456789]{6,10}-([bcdfghjklmnpqrstvwxz2456789]{5})?$`)
	scheduledJob  = regexp.MustCompile(`^(.+)-\d{8,}$`)
)

// guessOwner reads the owner out of a generated name. Where it cannot, it gives the object itself.
func guessOwner(ref Ref) Ref {
	owner := Ref{Namespace: ref.Namespace}
	switch ref.Kind {
	case ReplicaSet:
		if cut := strings.LastIndexByte(ref.Name, '-'); cut > 0 {
			owner.Kind, owner.Name = Deployment, ref.Name[:cut]
		}
	case Pod:
		if found := deploymentPod.FindStringSubmatch(ref.Name); found != nil {
			owner.Kind, owner.Name = Deployment, found[1]
		}
	case Job:
		if found := scheduledJob.FindStringSubmatch(ref.Name); found != nil {
			owner.Kind, owner.Name = CronJob, found[1]
		}
	}
	if owner.Name == "" {
		return ref
	}
	return owner
}

// WorkloadOf follows owners from a pod, ReplicaSet or Job to the workload that people manage. A pod without an
// owner is its own workload, and anything else has none.
func (m *Model) WorkloadOf(ref Ref) Ref {
	if ref.Group != "" || ref.Kind != Pod && !IsWorkload(ref) {
		return Ref{}
	}
	for range 3 {
		if !stamped(ref) {
			break
		}
		switch r := m.records[ref]; {
		case r != nil && r.Object != nil && r.Object.Owner != Ref{} && r.Object.Owner.Kind != Node:
			ref = r.Object.Owner
		case r.Known():
			return ref
		default:
			return guessOwner(ref)
		}
	}
	return ref
}

// WorkloadRef is the workload that a signal names.
func (m *Model) WorkloadRef(s *rules.Signal) Ref {
	if own := m.WorkloadOf(RefOf(s)); own.String() == s.Workload {
		return own
	}
	return ParseRef(s.Workload)
}

// ParseRef is the inverse of Ref.String for built-in kinds.
func ParseRef(text string) Ref {
	kind, name, _ := strings.Cut(text, " ")
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return Ref{Kind: kind, Namespace: namespace, Name: name}
	}
	return Ref{Kind: kind, Name: name}
}

// Workloads lists the workloads of a namespace that people manage.
func (m *Model) Workloads(namespace string) []*Record {
	return slices.Concat(m.List(Deployment, namespace), m.List(StatefulSet, namespace), m.List(DaemonSet, namespace), m.List(CronJob, namespace))
}

// PodsOf lists a workload's pods, lately deleted ones included.
func (m *Model) PodsOf(workload Ref) []*Record {
	pods := map[*Record]struct{}{}
	for pod := range m.shelves[shelf{kind: Pod, namespace: workload.Namespace}] {
		if strings.HasPrefix(pod.Ref.Name, workload.Name[:min(len(workload.Name), 40)]) && m.WorkloadOf(pod.Ref) == workload {
			pods[pod] = struct{}{}
		}
	}
	return sorted(pods)
}

// Selects reports whether a selector in kubectl's syntax matches labels. One that does not parse matches nothing.
func Selects(selector string, set map[string]string) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// Behind lists the workloads behind a Service: those that it selects, and those that lately served it.
func (m *Model) Behind(service Ref) []Ref {
	var found []Ref
	r := m.records[service]
	if selector := r.Spec().Selector; selector != nil && *selector != "" {
		for _, workload := range m.Workloads(service.Namespace) {
			if workload.Known() && Selects(*selector, workload.PodLabels()) {
				found = append(found, workload.Ref)
			}
		}
	}
	if r != nil && r.Serving != nil {
		for _, backend := range r.Serving.Backends {
			if backend.Workload != (Ref{}) {
				found = appendNew(found, backend.Workload)
			}
		}
	}
	return found
}

// RecentChanges lists every change in a period, in order of time.
func (m *Model) RecentChanges(from, to time.Time) []*Change {
	var found []*Change
	for r := range m.active {
		if r.History == nil {
			continue
		}
		for _, list := range [][]*Change{r.History.Settled, r.History.Open} {
			for _, c := range list {
				if !c.Time.Before(from) && !c.Time.After(to) {
					found = append(found, c)
				}
			}
		}
	}
	slices.SortFunc(found, CompareChanges)
	return found
}

// CompareChanges orders changes by time, and then by ID.
func CompareChanges(a, b *Change) int {
	if order := a.Time.Compare(b.Time); order != 0 {
		return order
	}
	return strings.Compare(a.ID, b.ID)
}

// ChangeOf finds the change behind a signal, or nil.
func (m *Model) ChangeOf(s *rules.Signal) *Change {
	var room [maxChanges + maxOpenWrites]*Change
	for _, c := range slices.Backward(m.records[RefOf(s)].AppendChanges(room[:0])) {
		if c.ID == s.ID {
			return c
		}
	}
	return nil
}

// signal starts a signal about an object, with what the model knows of it and of the workload that another belongs to.
func (m *Model) signal(id, signalType string, at time.Time, ref, member Ref) *rules.Signal {
	var r *Record
	if ref.Name != "" {
		r = m.records[ref]
	}
	// A literal would be built aside and then copied.
	m.draft = rules.Signal{}
	s := &m.draft
	s.ID, s.Type, s.Time, s.Cluster = id, signalType, at, m.Cluster
	s.Group, s.Kind, s.Namespace, s.Name = ref.Group, ref.Kind, ref.Namespace, ref.Name
	s.Labels, s.System, s.Node = r.Labels(), m.system(ref.Namespace), r.Node()
	if ref.Kind == Node {
		s.Node = ref.Name
	}
	if workload := m.WorkloadOf(member); workload.Name != "" {
		s.Workload, s.WorkloadKind, s.Controller = workload.String(), workload.Kind, s.System
		if pod := r.Spec().Pod; pod != nil && !s.Controller {
			s.Controller = m.controls(Ref{Kind: ServiceAccount, Namespace: ref.Namespace, Name: pod.ServiceAccount})
		}
	}
	s.ClusterDNS = m.servesDNS(ref, s.Labels)
	return s
}
