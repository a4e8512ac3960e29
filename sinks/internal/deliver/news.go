package deliver

import (
	"context"
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// Ending remembers that an incident was resolved. A correlator that rebuilds its state offers the incident's
// earlier snapshots again, and they must not reopen it.
type Ending struct {
	// LastSeen is the last symptom of the resolved incident.
	LastSeen *time.Time `json:"resolvedLastSeen,omitempty"`
}

// Stale reports whether inc is an open snapshot from before the resolution.
func (e *Ending) Stale(inc *incident.Incident) bool {
	return e.LastSeen != nil && inc.State == incident.Open && !inc.LastSeenAt.After(*e.LastSeen)
}

// Note takes a snapshot that is not stale in, and reports whether that changed anything.
func (e *Ending) Note(inc *incident.Incident) bool {
	resolved := inc.State == incident.Resolved
	if resolved == (e.LastSeen != nil) {
		return false
	}
	if e.LastSeen = nil; resolved {
		e.LastSeen = new(inc.LastSeenAt)
	}
	return true
}

// Item is one thing that can be said about an incident. Counts and samples are none.
type Item struct {
	// Key is the same in every snapshot that has the item.
	Key string
	// Moment is empty for the opening, and for a change of severity or cause.
	wording.Moment
}

// Acknowledged is the key and the kind of an acknowledgement.
const Acknowledged = "acknowledged"

// SeverityKey is the key of the item that says that an incident is of a severity.
func SeverityKey(severity incident.Severity) string { return "severity/" + string(severity) }

// Items lists all that a snapshot has to say.
func Items(inc *incident.Incident) []Item {
	items := []Item{{Key: "opened"}, {Key: SeverityKey(inc.Severity)}}
	if cause := inc.Cause; cause != nil {
		items = append(items, Item{Key: "cause/" + Digest(cause.ID, cause.Actor, string(cause.Confidence))})
	}
	add := func(key string, at time.Time, kind, text string) {
		items = append(items, Item{key, wording.Moment{Time: at, Kind: kind, Text: text}})
	}
	for _, development := range inc.Developments {
		add("development/"+development.ID, development.Time, string(development.Kind), development.Text)
	}
	if mark := inc.Acknowledged; mark != nil {
		add(Acknowledged, mark.At, Acknowledged, "Acknowledged by "+mark.By)
	}
	if inc.State != incident.Open {
		at := inc.LastSeenAt
		if inc.ResolvedAt != nil {
			at = *inc.ResolvedAt
		}
		add(string(inc.State), at, string(inc.State), wording.Capital(wording.Outcome(inc)))
	}
	return items
}

// News is what a destination that cannot edit has yet to hear about an incident.
type News struct {
	// ID is the same each time that this news is sent.
	ID string
	// Opening says that the incident is new to the destination, Revised that its cause or severity is, and
	// Ending that its end is.
	Opening, Revised, Ending bool
	Moments                  []wording.Moment

	record *Record[told]
}

// told is what a destination has heard about one incident.
type told struct {
	Ending
	Keys []string `json:"keys,omitempty"`
	// Sending is what a request with an unknown outcome held. It is sent again under the same ID.
	Sending []string `json:"sending,omitempty"`
}

// Journal keeps track of the news for one destination.
type Journal struct {
	Ledger      Ledger
	Destination string
}

// Next returns the task's news, which the caller sends and then commits. If there is none it finishes the task
// and returns nil. An incident is news only if it is wanted, and neither silenced nor withdrawn; once it was
// told, its end always is.
func (j Journal) Next(ctx context.Context, task *Task, wanted bool) (*News, error) {
	inc := task.Incident
	record, err := Load[told](ctx, j.Ledger, Key("told", j.Destination, inc.ID))
	if err != nil {
		return nil, err
	}
	state := &record.Value
	begun := len(state.Keys)+len(state.Sending) > 0
	task.Routine = len(state.Keys) > 0
	switch {
	case state.Stale(inc), inc.Silenced != nil && inc.State == incident.Open,
		!begun && (!wanted || inc.State == incident.Withdrawn || inc.Silenced != nil):
		task.Finish()
		return nil, nil
	}

	resend := len(state.Sending) > 0
	news := &News{record: record}
	for _, item := range Items(inc) {
		if slices.Contains(state.Keys, item.Key) || resend && !slices.Contains(state.Sending, item.Key) {
			continue
		}
		if !resend {
			state.Sending = append(state.Sending, item.Key)
		}
		if item.Text == "" {
			news.Revised = true
		} else {
			news.Moments = append(news.Moments, item.Moment)
		}
	}
	if len(state.Sending) == 0 {
		task.Finish()
		return nil, nil
	}
	news.ID = Digest(append([]string{inc.ID}, state.Sending...)...)
	news.Opening, news.Ending = len(state.Keys) == 0, slices.Contains(state.Sending, string(inc.State))
	if resend {
		return news, nil
	}
	if err := task.Held(); err != nil {
		return nil, err
	}
	state.Note(inc)
	return news, record.Save(ctx)
}

// Commit records that the news was sent.
func (n *News) Commit(ctx context.Context) error {
	state := &n.record.Value
	state.Keys, state.Sending = append(state.Keys, state.Sending...), nil
	return n.record.Save(ctx)
}
