// Package model is the correlator's picture of one cluster: its objects, their links and their changes. It turns
// observations into signals, doing the joins that rules must not.
package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

// Ref names an object.
type Ref = observation.Ref

const (
	maxRecords = 500_000
	maxCallers = 50_000
)

// Options are a model's settings. All must be given.
type Options struct {
	Cluster            string
	Lateness, Lookback time.Duration
	ClusterDNS         Ref
	SystemNamespaces   []string
	Durable            bool
}

// Listener takes what a model finds.
type Listener interface {
	Readers
	// Signal must copy the signal to keep it.
	Signal(signal *rules.Signal)
	// Retract takes back a change that late data has revised or undone.
	Retract(signal *rules.Signal)
}

// Model is not safe for concurrent use.
type Model struct {
	Options
	listener Listener
	head     head
	// draft is the signal being built. Signals are large, and nearly all are dropped at once.
	draft rules.Signal
	// amended and writes are the object and the timeline being built.
	amended observation.Object
	writes  []write
	// lastPod is what the next pod may share its parts with.
	lastPod *observation.Object
	// spare is the object that was last replaced, whose memory the next one takes.
	spare *observation.Object

	records map[Ref]*Record
	// shelves groups records by kind and namespace, and for a pod's node or a slice's Service by that too.
	shelves map[shelf]map[*Record]struct{}
	// active holds the records that have anything to expire.
	active map[*Record]struct{}
	events map[string]eventCount
	// callers holds the service accounts that were seen calling the API, and when.
	callers map[Ref]time.Time

	dirtyRecords map[Ref]struct{}
	dirtyEvents  map[string]struct{}
	dirtyCallers map[Ref]struct{}
}

// head is the part of the state that is small, and stored whole.
type head struct {
	Kinds map[string]kindState `cbor:"1,keyasint"`
	// ClusterUpstreams are the addresses that were asked for cluster names.
	ClusterUpstreams []string          `cbor:"2,keyasint,omitempty"`
	Evictions        map[string]uint64 `cbor:"3,keyasint"`
	Tidied           time.Time         `cbor:"4,keyasint,omitzero"`
	// Bodies and Bodiless say which sorts of audit record were seen for writes to workloads.
	Bodies   bool `cbor:"5,keyasint,omitempty"`
	Bodiless bool `cbor:"6,keyasint,omitempty"`
}

// kindState says how an informer has covered a kind.
type kindState struct {
	// Epoch counts its listings.
	Epoch int `cbor:"1,keyasint"`
	// Known says that a listing was completed, so that what the next one adds or lacks is a change.
	Known bool `cbor:"2,keyasint,omitempty"`
}

type shelf struct{ kind, namespace, within string }

// New makes an empty model.
func New(options Options, listener Listener) *Model {
	m := &Model{
		Options: options, listener: listener,
		head:    head{Kinds: map[string]kindState{}, Evictions: map[string]uint64{}},
		records: map[Ref]*Record{}, shelves: map[shelf]map[*Record]struct{}{}, active: map[*Record]struct{}{},
		events: map[string]eventCount{}, callers: map[Ref]time.Time{},
	}
	if options.Durable {
		m.dirtyRecords, m.dirtyEvents, m.dirtyCallers = map[Ref]struct{}{}, map[string]struct{}{}, map[Ref]struct{}{}
	}
	return m
}

// Size is the number of objects.
func (m *Model) Size() int { return len(m.records) }

// Evictions counts what the model's bounds pushed out.
func (m *Model) Evictions() map[string]uint64 { return maps.Clone(m.head.Evictions) }

// Bodiless reports whether the audit log has shown writes to workloads, but never what they wrote.
func (m *Model) Bodiless() bool { return m.head.Bodiless && !m.head.Bodies }

// Watched reports whether an informer covers a kind, so that the model has all of it.
func (m *Model) Watched(group, kind string) bool { return m.head.Kinds[kindKey(group, kind)].Epoch > 0 }

func kindKey(group, kind string) string {
	if group == "" {
		return kind
	}
	return kind + "." + group
}

// Get finds a record, or nil. Deleted objects stay for a while.
func (m *Model) Get(ref Ref) *Record { return m.records[ref] }

// List gives the records of a built-in kind in a namespace, by name.
func (m *Model) List(kind, namespace string) []*Record {
	return m.shelved(shelf{kind: kind, namespace: namespace})
}

func (m *Model) shelved(at shelf) []*Record { return sorted(m.shelves[at]) }

func sorted(records map[*Record]struct{}) []*Record {
	if len(records) == 0 {
		return nil
	}
	list := slices.AppendSeq(make([]*Record, 0, len(records)), maps.Keys(records))
	slices.SortFunc(list, func(a, b *Record) int { return CompareRefs(a.Ref, b.Ref) })
	return list
}

// CompareRefs orders references.
func CompareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
}

// ensure finds or makes a record that is about to change. It gives nil at the bound.
func (m *Model) ensure(ref Ref, at time.Time) *Record {
	r := m.records[ref]
	if r == nil {
		if len(m.records) >= maxRecords {
			m.head.Evictions["objects"]++
			return nil
		}
		r = &Record{Ref: ref}
		m.records[ref] = r
		m.shelve(r)
	}
	if at.After(r.Seen) {
		r.Seen = at
	}
	m.touch(r)
	return r
}

// touch marks a record as changed.
func (m *Model) touch(r *Record) {
	m.active[r] = struct{}{}
	if m.Durable {
		m.dirtyRecords[r.Ref] = struct{}{}
	}
}

func (m *Model) forget(r *Record) {
	m.touch(r)
	m.unshelve(r)
	delete(m.records, r.Ref)
	delete(m.active, r)
}

// shelvesOf appends the shelves that a record belongs on.
func shelvesOf(r *Record, on []shelf) []shelf {
	if r.Ref.Group != "" {
		return on
	}
	on = append(on, shelf{kind: r.Ref.Kind, namespace: r.Ref.Namespace})
	switch r.Ref.Kind {
	case Pod:
		if node := r.Node(); node != "" {
			on = append(on, shelf{kind: Pod, within: node})
		}
	case EndpointSlice:
		on = append(on, shelf{kind: EndpointSlice, namespace: r.Ref.Namespace, within: "/" + r.Labels()[serviceNameLabel]})
	case Service:
		if service := r.Spec().Service; service != nil {
			for _, ip := range service.ClusterIPs {
				on = append(on, shelf{kind: Service, within: ip})
			}
			if service.Type == "LoadBalancer" {
				on = append(on, shelf{kind: Service, within: service.Type})
			}
		}
	case RoleBinding, ClusterRoleBinding:
		for _, target := range r.Spec().Targets {
			if target.Kind == ServiceAccount {
				on = append(on, shelf{kind: RoleBinding, namespace: target.Namespace, within: target.Name})
			}
		}
	}
	return on
}

func (m *Model) shelve(r *Record) {
	var buffer [4]shelf
	for _, at := range shelvesOf(r, buffer[:0]) {
		if m.shelves[at] == nil {
			m.shelves[at] = map[*Record]struct{}{}
		}
		m.shelves[at][r] = struct{}{}
	}
}

func (m *Model) unshelve(r *Record) {
	var buffer [4]shelf
	for _, at := range shelvesOf(r, buffer[:0]) {
		if delete(m.shelves[at], r); len(m.shelves[at]) == 0 {
			delete(m.shelves, at)
		}
	}
}

// setObject gives a record a copy of an object, or none, and moves it between shelves where that is needed. The
// object that it had is good until the next call.
func (m *Model) setObject(r *Record, next *observation.Object) {
	var object *observation.Object
	if next != nil {
		if object = m.spare; object == nil {
			object = new(observation.Object)
		}
		*object = *next
		m.compact(r, object)
	}
	if m.spare = r.Object; m.spare == m.lastPod {
		m.spare = nil // The next pod has yet to share its parts.
	}
	var beforeBuffer, afterBuffer [4]shelf
	before, old := shelvesOf(r, beforeBuffer[:0]), r.Object
	if r.Object = object; slices.Equal(before, shelvesOf(r, afterBuffer[:0])) {
		return
	}
	r.Object = old
	m.unshelve(r)
	r.Object = object
	m.shelve(r)
}
