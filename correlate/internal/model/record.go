package model

import (
	"slices"
	"strings"
	"time"

	"aftershock.dev/aftershock/ingest/observation"
)

// The kinds that the model links.
const (
	Pod                = "Pod"
	Node               = "Node"
	Namespace          = "Namespace"
	Service            = "Service"
	EndpointSlice      = "EndpointSlice"
	Deployment         = "Deployment"
	ReplicaSet         = "ReplicaSet"
	StatefulSet        = "StatefulSet"
	DaemonSet          = "DaemonSet"
	Job                = "Job"
	CronJob            = "CronJob"
	ConfigMap          = "ConfigMap"
	ServiceAccount     = "ServiceAccount"
	NetworkPolicy      = "NetworkPolicy"
	Budget             = "PodDisruptionBudget"
	Autoscaler         = "HorizontalPodAutoscaler"
	RoleBinding        = "RoleBinding"
	ClusterRoleBinding = "ClusterRoleBinding"
	MutatingWebhooks   = "MutatingWebhookConfiguration"
	ValidatingWebhooks = "ValidatingWebhookConfiguration"
)

const serviceNameLabel = "kubernetes.io/service-name"

// Record is all that is known of one name. Its accessors take a nil record, and one whose object was never seen.
type Record struct {
	Ref Ref `cbor:"1,keyasint"`
	// Object is the newest version, without its Intent.
	Object *observation.Object `cbor:"2,keyasint,omitempty"`
	Seen   time.Time           `cbor:"3,keyasint,omitzero"`
	// Epoch is the listing of its kind since which an informer has seen it.
	Epoch int `cbor:"4,keyasint,omitempty"`
	// Gone is when it began to terminate or was deleted.
	Gone time.Time `cbor:"5,keyasint,omitzero"`
	// Ready is when it was first seen ready or, for a Service or workload, serving.
	Ready   time.Time `cbor:"6,keyasint,omitzero"`
	History *History  `cbor:"7,keyasint,omitempty"`
	Serving *Serving  `cbor:"8,keyasint,omitempty"`
	// StateHash and StateAt describe the last state signal.
	StateHash uint64    `cbor:"9,keyasint,omitempty"`
	StateAt   time.Time `cbor:"10,keyasint,omitzero"`
	// Upgraded is when a node's kubelet version last changed.
	Upgraded time.Time `cbor:"11,keyasint,omitzero"`
}

// Serving is what a Service remembers of its endpoints, which are gone by the time they matter.
type Serving struct {
	Backends []Backend `cbor:"1,keyasint,omitempty"`
	// EmptyFrom and EmptyTo are the last period without a ready endpoint. EmptyTo is zero while it lasts.
	EmptyFrom time.Time `cbor:"2,keyasint,omitzero"`
	EmptyTo   time.Time `cbor:"3,keyasint,omitzero"`
}

// Backend is a pod that is, or lately was, a ready endpoint.
type Backend struct {
	Pod      string    `cbor:"1,keyasint"`
	Node     string    `cbor:"2,keyasint,omitempty"`
	Workload Ref       `cbor:"3,keyasint,omitzero"`
	Left     time.Time `cbor:"4,keyasint,omitzero"`
}

// Known reports whether the object's spec was ever seen.
func (r *Record) Known() bool { return r != nil && r.Object != nil && !r.Object.StatusOnly }

// Live reports whether the object is not known to be terminating or deleted.
func (r *Record) Live() bool { return r != nil && r.Gone.IsZero() }

// Spec gives the newest spec.
func (r *Record) Spec() observation.Spec {
	if r == nil || r.Object == nil {
		return observation.Spec{}
	}
	return r.Object.Spec
}

// Labels gives the object's own labels.
func (r *Record) Labels() map[string]string {
	if r == nil || r.Object == nil {
		return nil
	}
	return r.Object.Labels
}

// PodLabels gives the labels of a pod, or those that a workload's pods get.
func (r *Record) PodLabels() map[string]string {
	if pod := r.Spec().Pod; pod != nil && r.Ref.Kind != Pod {
		return pod.Labels
	}
	return r.Labels()
}

// Node is where a pod runs.
func (r *Record) Node() string {
	if r == nil || r.Object == nil || r.Object.Spec.Pod == nil {
		return ""
	}
	return r.Object.Spec.Pod.Node
}

// Created is when the object was made, or zero.
func (r *Record) Created() time.Time {
	if r == nil || r.Object == nil {
		return time.Time{}
	}
	return r.Object.Created
}

// Changes lists the changes that are remembered, oldest first.
func (r *Record) Changes() []*Change { return r.AppendChanges(nil) }

// AppendChanges is Changes at the end of a list.
func (r *Record) AppendChanges(list []*Change) []*Change {
	if r == nil || r.History == nil {
		return list
	}
	h := r.History
	return append(append(slices.Grow(list, len(h.Settled)+len(h.Open)), h.Settled...), h.Open...)
}

// Field gives the newest value at a path of the object's intent.
func (r *Record) Field(path string) string { return lookup(r.Intent(), path) }

// Intent gives the newest intent.
func (r *Record) Intent() []observation.Field {
	if r == nil || r.History == nil {
		return nil
	}
	for _, w := range slices.Backward(r.History.Versions) {
		if w.Whole {
			return w.Intent
		}
	}
	return r.History.Base.Intent
}

func (r *Record) condition(name string) observation.Condition {
	if r.Object != nil {
		for _, c := range r.Object.Status.Conditions {
			if c.Type == name {
				return c
			}
		}
	}
	return observation.Condition{}
}

func lookup(fields []observation.Field, path string) string {
	if i, ok := slices.BinarySearchFunc(fields, path, comparePath); ok {
		return fields[i].Value
	}
	return ""
}

func comparePath(f observation.Field, path string) int { return strings.Compare(f.Path, path) }

// IsWorkload reports whether a reference is to something that runs pods from a template.
func IsWorkload(ref Ref) bool {
	switch ref.Kind {
	case Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob:
		return ref.Group == ""
	}
	return false
}

// stamped reports whether objects of a kind are normally made by a controller, and so carry no intent of their own.
func stamped(ref Ref) bool {
	switch ref.Kind {
	case Pod, ReplicaSet, Job, EndpointSlice, "Endpoints", "ControllerRevision":
		return ref.Group == ""
	}
	return false
}
