package wording

import (
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
)

// Moment is one dated line of an incident's history.
type Moment struct {
	Time time.Time
	// Kind is one word that sorts the moment, such as "remedy" or "resolved".
	Kind string
	Text string
}

// Aftermath lists what happened after an incident opened, in order of time.
func Aftermath(inc *incident.Incident) []Moment {
	var moments []Moment
	for _, development := range inc.Developments {
		moments = append(moments, Moment{development.Time, string(development.Kind), development.Text})
	}
	if mark := inc.Acknowledged; mark != nil {
		moments = append(moments, Moment{mark.At, "acknowledged", "Acknowledged by " + mark.By})
	}
	if inc.ResolvedAt != nil {
		moments = append(moments, Moment{*inc.ResolvedAt, string(inc.State), Capital(Outcome(inc))})
	}
	return InOrder(moments)
}

// Latest says what came of the last attempt to end an incident, if it is still open.
func Latest(inc *incident.Incident) string {
	for _, development := range slices.Backward(inc.Developments) {
		if development.Kind == incident.Remedy && inc.State == incident.Open {
			return development.Text
		}
	}
	return ""
}

// InOrder sorts moments by time, and keeps the order of those that tie.
func InOrder(moments []Moment) []Moment {
	slices.SortStableFunc(moments, func(a, b Moment) int { return a.Time.Compare(b.Time) })
	return moments
}
