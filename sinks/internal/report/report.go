// Package report writes incidents as text for a terminal and as a postmortem draft in Markdown.
package report

import (
	"fmt"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// Report is the incidents of a period, and what was read to find them.
type Report struct {
	Cluster   string
	From, To  time.Time
	Incidents []incident.Incident
	Read      []string
	Unseen    []string
}

// Standing returns the incidents that were not withdrawn.
func (r Report) Standing() []*incident.Incident {
	var standing []*incident.Incident
	for i := range r.Incidents {
		if r.Incidents[i].State != incident.Withdrawn {
			standing = append(standing, &r.Incidents[i])
		}
	}
	return standing
}

// Tally gives "3 incidents (1 critical, 2 warning)", or "No incidents".
func (r Report) Tally() string {
	standing := r.Standing()
	if len(standing) == 0 {
		return "No incidents"
	}
	counts := map[incident.Severity]int{}
	for _, inc := range standing {
		counts[inc.Severity]++
	}
	var parts []string
	for _, severity := range []incident.Severity{incident.Critical, incident.Warning, incident.Info} {
		if counts[severity] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[severity], severity))
		}
	}
	return fmt.Sprintf("%s (%s)", wording.Count(len(standing), "incident"), strings.Join(parts, ", "))
}

// Headline gives the tally with the cluster and the period, as a sentence.
func (r Report) Headline() string {
	text := r.Tally()
	if r.Cluster != "" {
		text += " in cluster " + r.Cluster
	}
	if !r.From.IsZero() && !r.To.IsZero() {
		text += fmt.Sprintf(" from %s to %s UTC", r.From.UTC().Format(time.DateTime), wording.Clock(r.To, r.From))
	}
	return text + "."
}
