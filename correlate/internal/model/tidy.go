package model

import (
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
)

const (
	tidyEvery = time.Minute
	// Deleted pods are many, so they are kept for less than the lookback.
	podMemory    = 10 * time.Minute
	callerMemory = 24 * time.Hour
	// unwatchedMemory is how long an object that only an audit log has shown outlives its last mention, if a
	// controller stamped it out or nothing but its name is known. Its deletion may never be logged.
	unwatchedMemory = 6 * time.Hour
	// unwatchedLimit is the same for any other such object in a namespace.
	unwatchedLimit = 30 * 24 * time.Hour
	maxStanding    = 8
)

// Tidy settles what late data can no longer revise, and forgets what no explanation can need.
func (m *Model) Tidy(now time.Time) {
	if now.Sub(m.head.Tidied) < tidyEvery {
		return
	}
	hourly, sweep := now.Truncate(time.Hour).After(m.head.Tidied), now.Truncate(eventMemory/4).After(m.head.Tidied)
	m.head.Tidied = now
	for r := range m.active {
		if !m.tidyRecord(r, now) {
			delete(m.active, r)
		}
	}
	if sweep {
		m.forgetEvents(now.Add(-eventMemory))
	}
	if hourly || m.crowded() {
		m.forgetUnmentioned(now)
	}
}

// tidyRecord reports whether the record has more to expire later.
func (m *Model) tidyRecord(r *Record, now time.Time) (pending bool) {
	// A symptom may go on for a while before its rule fires, so changes are kept for twice the lookback.
	horizon, memory := now.Add(-m.Lateness), now.Add(-2*m.Lookback)
	if r.Object != nil && r.Object.Deleted || r.Object == nil && !r.Live() {
		if r.Seen.Before(memory) || stamped(r.Ref) && now.Sub(r.Seen) > podMemory {
			m.forget(r)
			return false
		}
		pending = true
	}
	if h := r.History; h != nil {
		old := func(w write) bool { return !w.Time.After(horizon) }
		if slices.ContainsFunc(h.Versions, old) || slices.ContainsFunc(h.Requests, old) {
			m.touch(r)
			m.settle(r, horizon)
		}
		if kept := standingChanges(h.Settled, memory); len(kept) < len(h.Settled) {
			m.touch(r)
			h.Settled = kept
		}
		pending = pending || len(h.Versions)+len(h.Requests) > 0 || len(h.Settled) > 0 && !h.Settled[len(h.Settled)-1].Time.Before(memory)
	}
	if s := r.Serving; s != nil {
		// A Service without endpoints keeps its last ones: nothing else may say what was behind it.
		expired := func(b Backend) bool { return !b.Left.IsZero() && now.Sub(b.Left) > podMemory }
		if serves := slices.ContainsFunc(s.Backends, func(b Backend) bool { return b.Left.IsZero() }); serves {
			if slices.ContainsFunc(s.Backends, expired) {
				m.touch(r)
				s.Backends = slices.DeleteFunc(s.Backends, expired)
			}
			pending = pending || slices.ContainsFunc(s.Backends, func(b Backend) bool { return !b.Left.IsZero() })
		}
	}
	return pending
}

// standingChanges keeps the recent changes and, however old, the last few that some field still owes its value to.
func standingChanges(changes []*Change, memory time.Time) []*Change {
	kept, standing := changes, 0
	for i, c := range slices.Backward(changes) {
		if !c.Time.Before(memory) {
			continue
		}
		unwritten := func(d incident.Diff) bool {
			return !slices.ContainsFunc(changes[i+1:], func(later *Change) bool { _, wrote := later.Find(d.Path); return wrote })
		}
		if standing < maxStanding && (i == len(changes)-1 || slices.ContainsFunc(c.Diff, unwritten)) {
			standing++
		} else {
			kept = slices.Concat(kept[:i], kept[i+1:])
		}
	}
	return kept
}

func (m *Model) crowded() bool { return len(m.records) > maxRecords*9/10 }

// stale reports whether an object that no informer covers should be taken to be gone.
func (m *Model) stale(r *Record, now time.Time) bool {
	unseen := now.Sub(r.Seen)
	switch namespace := m.records[Ref{Kind: Namespace, Name: r.Ref.Namespace}]; {
	case r.Epoch != 0:
		return false
	case r.Ref.Namespace != "" && unseen > unwatchedLimit, namespace != nil && !namespace.Live() && unseen > m.Lookback:
		return true
	}
	return unseen > unwatchedMemory && (r.Object == nil || stamped(r.Ref) && r.Ref.Kind != EndpointSlice) && r.Serving == nil
}

func (m *Model) forgetUnmentioned(now time.Time) {
	stale := map[*Record]struct{}{}
	for _, r := range m.records {
		if m.stale(r, now) {
			stale[r] = struct{}{}
		} else if m.crowded() && r.Epoch == 0 && now.Sub(r.Seen) > m.Lookback {
			stale[r] = struct{}{}
			m.head.Evictions["objects"]++
		}
	}
	for _, r := range sorted(stale) {
		if r.StateHash != 0 { // Whatever state it was in has ended.
			m.amend(r, now, func(object *observation.Object) { object.Deleted = true })
		}
		m.forget(r)
	}
	for account, at := range m.callers {
		if now.Sub(at) > callerMemory {
			if delete(m.callers, account); m.Durable {
				m.dirtyCallers[account] = struct{}{}
			}
		}
	}
}
