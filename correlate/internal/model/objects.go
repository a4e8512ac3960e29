package model

import (
	"cmp"
	"slices"
	"time"

	"aftershock.dev/aftershock/ingest/observation"
)

// Object takes a version from an informer or a dump.
func (m *Model) Object(at time.Time, object *observation.Object) {
	kind := m.head.Kinds[kindKey(object.Ref.Group, object.Ref.Kind)]
	if old := m.records[object.Ref]; old != nil && rewound(old, at, object) {
		old.History, old.Gone, old.Ready = nil, time.Time{}, time.Time{}
		m.setObject(old, nil)
		kind.Known = false
	}
	r := m.ensure(object.Ref, at)
	if r == nil {
		return
	}
	r.Epoch = kind.Epoch
	if hasIntent(object) {
		w := versionOf(at, object)
		w.Informed = true
		if w.Baseline = object.Baseline && !kind.Known; object.Baseline && kind.Known {
			w.Time = madeWhileAway(r, object, at)
		}
		w.Manager = newestManager(r.Object, object)
		// An informer that has listed the kind shows every object from its start.
		w.Creates = !w.Baseline && r.Object == nil && (kind.Known || at.Sub(object.Created) < time.Minute)
		m.addVersion(r, w)
	}
	m.update(r, at, object)
}

// rewound reports that an informer shows a lower version than it did before, as after etcd was restored or the
// cluster made anew. What was known of the object is then void.
func rewound(r *Record, at time.Time, object *observation.Object) bool {
	return r.Epoch > 0 && r.Object != nil && at.After(r.Seen) && object.Version != 0 && object.Version < r.Object.Version &&
		(object.Baseline || object.UID != r.Object.UID)
}

// Listing takes the start or the end of an informer's first list. What the list lacks was deleted unobserved.
func (m *Model) Listing(at time.Time, listing *observation.Listing) {
	key := kindKey(listing.Group, listing.Kind)
	kind := m.head.Kinds[key]
	if !listing.Complete {
		kind.Epoch++
		m.head.Kinds[key] = kind
		return
	}
	missing := map[*Record]struct{}{}
	for ref, r := range m.records {
		if ref.Kind == listing.Kind && ref.Group == listing.Group && r.Epoch != 0 && r.Epoch < kind.Epoch && r.Object != nil && !r.Object.Deleted {
			missing[r] = struct{}{}
		}
	}
	for _, r := range sorted(missing) {
		last := *r.Object
		last.Version, last.Deleted, last.Baseline, last.Intent = last.Version+1, true, !kind.Known, r.Intent()
		m.Object(at, &last)
	}
	kind.Known = true
	m.head.Kinds[key] = kind
}

// Gap takes the news that observations were lost, so that the next listing of each kind is a baseline.
func (m *Model) Gap() {
	for key, kind := range m.head.Kinds {
		kind.Known = false
		m.head.Kinds[key] = kind
	}
}

func hasIntent(object *observation.Object) bool {
	return !object.StatusOnly && (!stamped(object.Ref) || len(object.Intent) > 0)
}

// madeWhileAway dates a version that a later listing shows, by its managed fields where they tell.
func madeWhileAway(r *Record, object *observation.Object, listed time.Time) time.Time {
	var known, newest time.Time
	if r.Object != nil && r.Object.UID == object.UID {
		known = newestWrite(r.Object)
	}
	if newest = cmp.Or(newestWrite(object), object.Created); newest.After(known) && newest.Before(listed) && !object.Deleted {
		return newest
	}
	return listed
}

func newestWrite(object *observation.Object) (newest time.Time) {
	for _, manager := range object.Managers {
		if manager.Time.After(newest) {
			newest = manager.Time
		}
	}
	return newest
}

// newestManager guesses who wrote a version: the latest manager whose entry is new. Without a new entry the write
// only removed fields, or came within the same second, and there is no hint.
func newestManager(before, after *observation.Object) string {
	var best observation.Manager
	for _, manager := range after.Managers {
		same := func(old observation.Manager) bool { return old.Name == manager.Name && old.Time.Equal(manager.Time) }
		if (before == nil || !slices.ContainsFunc(before.Managers, same)) && !manager.Time.Before(best.Time) {
			best = manager
		}
	}
	return best.Name
}

// update makes a version the record's newest, unless it has a newer one, and signals the states that follow.
func (m *Model) update(r *Record, at time.Time, object *observation.Object) {
	old := r.Object
	next := *object
	next.Intent = nil
	sameObject := old != nil && (old.UID == next.UID || old.UID == "" || next.UID == "")
	if old != nil && next.Version != 0 && (next.Version < old.Version || next.Version == old.Version && !next.Deleted && !old.StatusOnly) {
		if !sameObject || next.StatusOnly || !old.StatusOnly && next.Version <= r.specVersion() {
			return
		}
		// A late write of intent lies under the status writes that overtook it.
		next.Version, next.Status, next.Terminating, next.Deleted = old.Version, old.Status, old.Terminating, old.Deleted
	}
	switch {
	case old != nil && !sameObject:
		r.Gone, r.Ready, r.Upgraded, old = time.Time{}, time.Time{}, time.Time{}, nil
	case old != nil && next.Deleted && next.Created.IsZero():
		// Only the deletion is known. What the object was may yet explain an incident.
		next = *old
		next.Version, next.Deleted = max(old.Version, object.Version), true
	case old != nil && next.StatusOnly:
		replicas := cmp.Or(next.Spec.Replicas, old.Spec.Replicas)
		next.StatusOnly, next.Labels, next.Managers, next.Spec = old.StatusOnly, old.Labels, old.Managers, old.Spec
		next.Spec.Replicas, next.Owner = replicas, cmp.Or(next.Owner, old.Owner)
	}
	if !object.StatusOnly && r.History != nil {
		r.History.SpecVersion = object.Version
	}
	switch gone := next.Terminating || next.Deleted; {
	case gone && r.Gone.IsZero():
		r.Gone = at
	case !gone && at.After(r.Gone.Add(m.Lateness)), !gone && old == nil && at.After(r.Gone):
		r.Gone = time.Time{}
	}
	m.setObject(r, &next)
	m.changed(r, old, at)
}

// specVersion is the resource version that the record's spec dates from.
func (r *Record) specVersion() uint64 {
	if r.History == nil {
		return r.Object.Version
	}
	return r.History.SpecVersion
}

// amend changes a copy of a record's object, for an audit record that shows only a part of it.
func (m *Model) amend(r *Record, at time.Time, change func(object *observation.Object)) {
	old, next := r.Object, &m.amended
	if *next = (observation.Object{Ref: r.Ref, StatusOnly: true}); old != nil {
		*next = *old
	}
	change(next)
	if (next.Deleted || next.Terminating) && r.Gone.IsZero() {
		r.Gone = at
	}
	m.setObject(r, next)
	m.changed(r, old, at)
}

// overlay applies a status patch.
func overlay(status observation.Status, patch *observation.Status) observation.Status {
	status.Phase, status.Reason = cmp.Or(patch.Phase, status.Phase), cmp.Or(patch.Reason, status.Reason)
	status.KubeletVersion, status.OSImage = cmp.Or(patch.KubeletVersion, status.KubeletVersion), cmp.Or(patch.OSImage, status.OSImage)
	containers := slices.Clone(patch.Containers)
	for _, old := range status.Containers {
		// A patch replaces the init containers and the others apart.
		if !slices.ContainsFunc(containers, func(c observation.Container) bool { return c.Name == old.Name }) {
			containers = append(containers, old)
		}
	}
	status.Containers, status.Conditions = containers, slices.Clone(status.Conditions)
	for _, c := range patch.Conditions {
		i := slices.IndexFunc(status.Conditions, func(old observation.Condition) bool { return old.Type == c.Type })
		if i < 0 {
			status.Conditions = append(status.Conditions, c)
			continue
		}
		if old := status.Conditions[i]; c.Status == "" {
			c.Status, c.Since, c.Reason, c.Message = old.Status, old.Since, cmp.Or(c.Reason, old.Reason), cmp.Or(c.Message, old.Message)
		}
		status.Conditions[i] = c
	}
	return status
}
