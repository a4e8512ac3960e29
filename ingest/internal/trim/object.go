package trim

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
	"aftershock.dev/aftershock/ingest/observation"
)

// Why an object gives no observation.
var (
	ErrSecret    = errors.New("a Secret is never read")
	ErrNotObject = errors.New("not a Kubernetes object: it has no kind or no name")
)

// maxList bounds each list and map of an object other than its intent and its endpoints.
const maxList = 128

// Document is an object that is cut into its parts and no further.
type Document struct {
	// Ref lacks what the JSON lacks, and may be completed before the document is trimmed.
	Ref observation.Ref

	top, meta jsonx.Object
}

// Open finds the parts of an object.
func Open(top jsonx.Object) Document {
	d := Document{top: top, meta: jsonx.Split(top.Get("metadata"))}
	d.Ref = observation.Ref{
		Group:     groupOf(top.Get("apiVersion").Str),
		Kind:      jsonx.Text(top.Get("kind")),
		Namespace: jsonx.Text(d.meta.Get("namespace")),
		Name:      jsonx.Text(d.meta.Get("name")),
	}
	return d
}

// Get returns a top-level member.
func (d *Document) Get(name string) gjson.Result { return d.top.Get(name) }

// Prefix is what a generated name will start with.
func (d *Document) Prefix() string { return jsonx.Text(d.meta.Get("generateName")) }

// Version is the resource version, or zero.
func (d *Document) Version() uint64 {
	version, err := strconv.ParseUint(d.meta.Get("resourceVersion").String(), 10, 64)
	if err != nil {
		return 0
	}
	return version
}

// Held reports whether a grace period or a finalizer keeps the object after a delete.
func (d *Document) Held() bool {
	return d.meta.Get("deletionGracePeriodSeconds").Int() > 0 || d.meta.Get("finalizers").Get("0").Exists() ||
		(d.Ref.Kind == "Namespace" && d.top.Get("spec").Get("finalizers.0").Exists())
}

// Owner is the controlling owner, or zero.
func (d *Document) Owner() observation.Ref {
	for owner := range jsonx.Items(d.meta.Get("ownerReferences")) {
		if owner.Get("controller").Type == gjson.True {
			return reference(owner, d.Ref.Namespace)
		}
	}
	return observation.Ref{}
}

// reference reads an object reference. One that names no namespace is in the given one.
func reference(v gjson.Result, namespace string) observation.Ref {
	ref := observation.Ref{Namespace: namespace}
	for key, member := range jsonx.Members(v) {
		switch key {
		case "apiVersion":
			ref.Group = groupOf(member.Str)
		case "kind":
			ref.Kind = jsonx.Text(member)
		case "name":
			ref.Name = jsonx.Text(member)
		case "namespace":
			ref.Namespace = cmp.Or(jsonx.Text(member), namespace)
		}
	}
	if ClusterScoped(ref.Group, ref.Kind) {
		ref.Namespace = ""
	}
	return ref
}

// identify trims what every form of an object has.
func (d *Document) identify() (*observation.Object, error) {
	if IsSecret(d.Ref) {
		return nil, ErrSecret
	}
	if d.Ref.Kind == "" || d.Ref.Name == "" {
		return nil, ErrNotObject
	}
	o := &observation.Object{
		Ref:         d.Ref,
		UID:         jsonx.Text(d.meta.Get("uid")),
		Version:     d.Version(),
		Created:     jsonx.Time(d.meta.Get("creationTimestamp")),
		Terminating: d.meta.Get("deletionTimestamp").Exists(),
		Owner:       d.Owner(),
	}
	status := d.top.Get("status")
	o.Status = Status(d.Ref, status)
	if d.Ref.Group == "" {
		o.Spec.Replicas = replicas(d.Ref.Kind, d.top.Get("spec"), status)
	}
	return o, nil
}

// StatusOnly trims the result of a status write.
func (d *Document) StatusOnly() (*observation.Object, error) {
	o, err := d.identify()
	if err == nil {
		o.StatusOnly = true
	}
	return o, err
}

// Object trims a whole object.
func (t *Trimmer) Object(d *Document) (*observation.Object, error) {
	o, err := d.identify()
	if err != nil {
		return nil, err
	}
	o.Labels = labels(d.meta.Get("labels"))
	o.Managers = managers(d.meta.Get("managedFields"))
	if hasIntent(o) {
		o.Intent = t.flatten(flattener{plain: t.keepsText(d.Ref)}, d.intent)
	}
	if d.Ref.Group == "" {
		t.spec(d, &o.Spec)
	}
	return o, nil
}

func (d *Document) intent(f *flattener) {
	for _, m := range d.meta {
		f.metadata(m.Name, gjson.Parse(m.Raw))
	}
	for _, m := range d.top {
		if m.Name != "metadata" {
			f.root(m.Name, gjson.Parse(m.Raw))
		}
	}
}

func hasIntent(o *observation.Object) bool {
	if o.Ref.Group != "" {
		return true
	}
	switch o.Ref.Kind {
	case "EndpointSlice":
		return false
	case "Pod", "ReplicaSet", "Job":
		return o.Owner == observation.Ref{}
	}
	return true
}

func labels(v gjson.Result) map[string]string {
	members := jsonx.Split(v)
	if len(members) == 0 {
		return nil
	}
	if len(members) > 2*maxList {
		slices.SortFunc(members, func(a, b jsonx.Member) int { return cmp.Compare(a.Name, b.Name) })
		members = members[:2*maxList]
	}
	all := make(map[string]string, len(members))
	for _, m := range members {
		all[jsonx.Clip(m.Name, jsonx.MaxName)] = jsonx.Text(gjson.Parse(m.Raw))
	}
	return all
}

func managers(v gjson.Result) []observation.Manager {
	var all []observation.Manager
	for entry := range jsonx.Items(v) {
		var manager observation.Manager
		status := false
		for key, member := range jsonx.Members(entry) {
			switch key {
			case "manager":
				manager.Name = jsonx.Text(member)
			case "time":
				manager.Time = jsonx.Time(member)
			case "subresource":
				status = member.Str == "status"
			}
		}
		if !status && manager.Name != "" {
			all = bounded(all, manager)
		}
	}
	return all
}

// bounded appends to a list that is not yet full.
func bounded[T any](list []T, item T) []T {
	if len(list) < maxList {
		return append(list, item)
	}
	return list
}

// distinct appends what is set and new to a list that is not yet full.
func distinct[T comparable](list []T, item T) []T {
	var zero T
	if item == zero || slices.Contains(list, item) {
		return list
	}
	return bounded(list, item)
}
