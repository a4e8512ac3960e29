// Package sources keeps the correlator's time. It reads no clock: it knows from heartbeats how far each input is
// complete, and which inputs have gone silent.
package sources

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

const (
	// silentAfter is how long a source may go without a promise, by the clock of any other.
	silentAfter = time.Minute
	// retiredAfter is how long a silent source may send no heartbeat at all before it is taken to be turned off.
	retiredAfter = time.Hour
	// longestTick keeps a jump, such as the end of an outage of all sources, from passing for silence.
	longestTick = 15 * time.Second
)

// Sources is the state of all inputs. Its zero value has heard of none.
type Sources struct {
	ByName map[observation.Source]*Source `cbor:"1,keyasint,omitempty"`
}

// Source is the state of one input.
type Source struct {
	Through time.Time `cbor:"1,keyasint,omitzero"`
	// Beat is when its last heartbeat was sent, by its own clock.
	Beat    time.Time `cbor:"2,keyasint,omitzero"`
	Problem string    `cbor:"3,keyasint,omitempty"`
	// Waited is how far each source's clock has run since this one's last promise. Measuring by progress, and not
	// by comparing times, keeps a clock that is ahead from silencing the others.
	Waited       map[observation.Source]time.Duration `cbor:"4,keyasint,omitempty"`
	Silent       bool                                 `cbor:"5,keyasint,omitempty"`
	Observations uint64                               `cbor:"6,keyasint,omitempty"`
}

func (s *Sources) get(name observation.Source) *Source {
	source := s.ByName[name]
	if source == nil {
		if source = (&Source{}); s.ByName == nil {
			s.ByName = map[observation.Source]*Source{}
		}
		s.ByName[name] = source
	}
	return source
}

// Count notes an observation.
func (s *Sources) Count(name observation.Source) { s.get(name).Observations++ }

// Beat takes a heartbeat, and names the sources that it shows to have gone silent, come back or been retired.
func (s *Sources) Beat(name observation.Source, at time.Time, beat *observation.Heartbeat) (changed []observation.Source) {
	source := s.get(name)
	tick := min(at.Sub(source.Beat), longestTick)
	if source.Beat.IsZero() {
		tick = 0
	}
	source.Beat, source.Problem = at, beat.Problem
	if source.Silent {
		clear(source.Waited)
	}
	for otherName, other := range s.ByName {
		if otherName == observation.SourceControl || other.Beat.IsZero() || tick <= 0 || other == source && !beat.Through.IsZero() {
			continue
		}
		if other.Waited == nil {
			other.Waited = map[observation.Source]time.Duration{}
		}
		switch other.Waited[name] += tick; {
		case other.Waited[name] >= retiredAfter:
			delete(s.ByName, otherName)
			changed = append(changed, otherName)
		case other.Waited[name] >= silentAfter && !other.Silent:
			other.Silent, changed = true, append(changed, otherName)
		}
	}
	if !beat.Through.IsZero() {
		if clear(source.Waited); source.Silent {
			source.Silent, changed = false, append(changed, name)
		}
		if beat.Through.After(source.Through) {
			source.Through = beat.Through
		}
	}
	slices.Sort(changed)
	return changed
}

// Has reports whether an input is in use.
func (s *Sources) Has(name observation.Source) bool { return s.ByName[name] != nil }

// provider is the source that signals of a type wait for. Informers come before the audit log, which lags.
func (s *Sources) provider(signalType string) *Source {
	audit := s.ByName[observation.SourceAudit]
	switch signalType {
	case rules.TypeRequest:
		return audit
	case rules.TypeEvent:
		return cmp.Or(s.ByName[observation.SourceEvents], audit)
	case rules.TypeDNS:
		return s.ByName[observation.SourceDNS]
	case rules.TypeIncident:
		return s.ByName[observation.SourceIncidents]
	}
	return cmp.Or(s.ByName[observation.SourceObjects], audit)
}

// Provides reports whether any input in use gives signals of a type.
func (s *Sources) Provides(signalType string) bool { return s.provider(signalType) != nil }

// Watermarks fills in how far the signals of each type that is provided are complete.
func (s *Sources) Watermarks(into map[string]time.Time) {
	for _, signalType := range rules.Types() {
		if source := s.provider(signalType); source != nil {
			into[signalType] = source.Through
		} else {
			delete(into, signalType)
		}
	}
}

// Now is the time through which every source that is not silent is complete. It is zero until one has promised.
func (s *Sources) Now() (now time.Time) {
	for _, source := range s.ByName {
		if !source.Silent && !source.Through.IsZero() && (now.IsZero() || source.Through.Before(now)) {
			now = source.Through
		}
	}
	return now
}

// Health lists the inputs by name.
func (s *Sources) Health() []incident.SourceHealth {
	health := []incident.SourceHealth{}
	for _, name := range slices.Sorted(maps.Keys(s.ByName)) {
		if source := s.ByName[name]; name != observation.SourceControl {
			health = append(health, incident.SourceHealth{
				Name: string(name), Through: source.Through, Silent: source.Silent, Problem: source.Problem, Observations: source.Observations,
			})
		}
	}
	return health
}
