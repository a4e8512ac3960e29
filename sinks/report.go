package sinks

import (
	"io"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/page"
	"aftershock.dev/aftershock/sinks/internal/report"
)

// Report is the incidents of a period, and what was read to find them. The same report always gives the
// same bytes. Withdrawn incidents are left out.
type Report struct {
	Cluster string
	// From and To are the period that the input covers.
	From, To  time.Time
	Incidents []incident.Incident
	// Read says what was read and skipped, and Unseen which inputs were missing, a sentence to an entry.
	Read   []string
	Unseen []string
}

// Terminal says what a terminal can show. The zero value is 100 columns without colour.
type Terminal struct {
	Width int
	Color bool
}

// WriteText writes a report for a terminal.
func WriteText(w io.Writer, r Report, t Terminal) error {
	_, err := io.WriteString(w, report.Terminal(t).Text(report.Report(r)))
	return err
}

// WriteMarkdown writes a report as the draft of a postmortem.
func WriteMarkdown(w io.Writer, r Report) error {
	_, err := io.WriteString(w, report.Markdown(report.Report(r)))
	return err
}

// WriteHTML writes a report as one page that needs no other file.
func WriteHTML(w io.Writer, r Report) error {
	return page.New().Report(w, report.Report(r))
}
