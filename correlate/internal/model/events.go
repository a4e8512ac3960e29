package model

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

const (
	maxEvents = 100_000
	// eventMemory outlasts the longest gap between two updates of an Event series, which is 30 minutes.
	eventMemory = 40 * time.Minute
	// ProbeLabel marks the pods of the DNS probe.
	ProbeLabel = "aftershock.dev/probe"
)

var probeLine = regexp.MustCompile(`dns probe: (\w+) resolving (\S+) via (\S+):\s`)

// eventCount is the highest count seen of one Event.
type eventCount struct {
	Count int       `cbor:"1,keyasint"`
	At    time.Time `cbor:"2,keyasint"`
}

// Event takes a Kubernetes Event. A repeat weighs the rise in its count, and one seen before weighs nothing.
func (m *Model) Event(at time.Time, event *observation.Event) {
	last, known := m.events[event.UID]
	count := event.Count
	if count == 0 && (!known || at.After(last.At)) {
		count = last.Count + 1
	}
	weight := count - last.Count
	if weight <= 0 {
		return
	}
	if !known && event.Baseline {
		weight = 1
	}
	if !known && len(m.events) >= maxEvents {
		m.head.Evictions["events"]++
		weight = 1
	} else if m.events[event.UID] = (eventCount{Count: count, At: at}); m.Durable {
		m.dirtyEvents[event.UID] = struct{}{}
	}
	if !signalsEvent(m.listener, event) {
		return
	}
	id := event.UID + "#" + strconv.Itoa(count)
	s := m.signal(id, rules.TypeEvent, at, event.Ref, event.Ref)
	s.Weight, s.Node, s.Text = weight, cmp.Or(event.Node, s.Node), event.Reason+": "+event.Message
	s.Event = rules.Event{Reason: event.Reason, Message: event.Message, Warning: event.Warning, Reporter: event.Reporter}
	if r := m.records[event.Ref]; r != nil {
		s.State.Terminating = !r.Live()
	}
	if related := cmp.Or(m.WorkloadOf(event.Related), event.Related); related.Name != "" {
		s.Event.Related = related.String()
	}
	if event.Reason == failedCreate {
		m.admission(s, event.Message, event.Ref.Kind != CronJob)
	}
	m.listener.Signal(s)
	if event.Reason != unhealthy {
		return
	}
	if line := probeLine.FindStringSubmatch(event.Message); line != nil {
		m.DNS(id+"#dns", at, &observation.DNS{
			Error: line[1], Count: weight, Name: line[2], Upstream: line[3], Message: event.Message, Pod: event.Ref, Node: s.Node,
		})
	}
}

func (m *Model) forgetEvents(before time.Time) {
	for uid, event := range m.events {
		if event.At.Before(before) {
			if delete(m.events, uid); m.Durable {
				m.dirtyEvents[uid] = struct{}{}
			}
		}
	}
}
