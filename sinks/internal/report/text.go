package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// Terminal says what a terminal can show.
type Terminal struct {
	Width int
	Color bool
}

// Select Graphic Rendition parameters.
const (
	plain  = ""
	bold   = "1"
	faint  = "2"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
	blue   = "1;34"
	cyan   = "36"
)

const (
	defaultWidth, minWidth, maxWidth = 100, 50, 120
	// gutter is the column at which the text beside a label starts.
	gutter = 12
	// A terminal shows this many of each; the other outputs have them all.
	shownDiffs, shownSamples, shownSuspects, shownSymptoms = 4, 3, 3, 6
)

// screen lays labelled paragraphs out. All text passes through wording.Clean on its way in.
type screen struct {
	strings.Builder
	Terminal
	// label goes in the gutter of the next line.
	label string
}

func newScreen(t Terminal) *screen {
	t.Width = min(max(cmp.Or(t.Width, defaultWidth), minWidth), maxWidth)
	return &screen{Terminal: t}
}

func (s *screen) paint(style, text string) string {
	if !s.Color || style == plain || strings.TrimSpace(text) == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// line writes text unwrapped, after the gutter and a lead.
func (s *screen) line(lead, style, text string) {
	label := s.paint(bold, fmt.Sprintf("%-*s", gutter, "  "+s.label))
	s.WriteString(strings.TrimRight(label+s.paint(faint, lead)+s.paint(style, wording.Clean(text)), " ") + "\n")
	s.label = ""
}

// paragraph wraps text, with its later lines hanging under the first.
func (s *screen) paragraph(lead, style, text string) {
	for _, line := range wrap(text, s.Width-gutter-len(lead)) {
		s.line(lead, style, line)
		lead = blank(lead)
	}
}

func wrap(text string, width int) []string {
	return strings.Split(wordwrap.WrapString(strings.Join(wording.Lines(text), "\n"), uint(max(width, 20))), "\n")
}

func blank(lead string) string { return strings.Repeat(" ", len(lead)) }

func (s *screen) more(lead string, rest int) {
	if rest > 0 {
		s.line(lead, faint, fmt.Sprintf("and %d more", rest))
	}
}

// clock is the lead of a dated line.
func clock(t time.Time, inc *incident.Incident) string {
	return fmt.Sprintf("%-8s  ", wording.Clock(t, inc.StartedAt))
}

func (s *screen) heading(style, word, title string) {
	lead := s.paint(style, fmt.Sprintf("%-*s", gutter, wording.Clean(strings.ToUpper(word))))
	for _, line := range wrap(wording.Clean(title), s.Width-gutter) {
		s.WriteString(lead + s.paint(bold, line) + "\n")
		lead = strings.Repeat(" ", gutter)
	}
}

func severityStyle(severity incident.Severity) string {
	switch severity {
	case incident.Critical:
		return red
	case incident.Warning:
		return yellow
	}
	return blue
}

func (s *screen) incident(inc *incident.Incident) {
	s.heading(severityStyle(inc.Severity), string(inc.Severity), inc.Title)
	s.label = "Began"
	s.paragraph("", plain, wording.Stamp(inc.StartedAt)+", "+wording.Outcome(inc))
	s.cause(inc)
	s.chain(inc)
	s.symptoms(inc)
	s.label = "Later"
	for _, moment := range wording.Aftermath(inc) {
		if moment.Kind != string(incident.Joined) {
			s.paragraph(clock(moment.Time, inc), plain, moment.Text)
		}
	}
	s.advice(inc)
	s.evidence(inc)
	s.label = "Unseen"
	for _, unseen := range inc.Unseen {
		s.paragraph("", plain, unseen)
	}
	s.label = "Incident"
	s.paragraph("", faint, fmt.Sprintf("%s, rule %s, cluster %s", inc.ID, inc.Rule, inc.Cluster))
}

func (s *screen) cause(inc *incident.Incident) {
	s.label = "Cause"
	cause := inc.Cause
	if cause == nil {
		if none := wording.NoCause(inc); none != "" {
			s.paragraph("", plain, none)
		}
		return
	}
	if cause.Confidence == incident.Timing {
		s.label = "Suspected"
	}
	s.paragraph("", bold, cause.Summary)
	s.paragraph("", plain, wording.Blame(cause, wording.Plain)+" at "+wording.Clock(cause.Time, inc.StartedAt))
	if origin := wording.Origin(cause.Origin); origin != "" {
		s.paragraph("", plain, "from "+origin)
	}
	if cause.Confidence == incident.Timing {
		s.paragraph("", plain, wording.Suspicion)
	}
}

func (s *screen) chain(inc *incident.Incident) {
	if len(inc.Chain) == 1 && inc.Chain[0].Summary == inc.Title {
		return
	}
	s.label = "Chain"
	for _, step := range inc.Chain {
		lead := clock(step.Time, inc)
		s.paragraph(lead, plain, step.Summary)
		lead = blank(lead)
		if who := wording.Who(step.Change, wording.Plain); who != "" && step.Role != incident.RoleCause {
			s.paragraph(lead, faint, who)
		}
		diffs, rest := wording.First(step.Diff, shownDiffs)
		for _, diff := range diffs {
			s.paragraph(lead+"  ", cyan, wording.Clean(wording.Diff(diff, 120)))
		}
		s.more(lead+"  ", rest)
		if step.Link != "" {
			s.paragraph(lead, faint, "↓ "+step.Link)
		}
	}
}

func (s *screen) symptoms(inc *incident.Incident) {
	if clusters := wording.Clusters(inc); len(clusters) > 0 {
		s.label = "Clusters"
		s.paragraph("", plain, wording.List(clusters, 20))
	}
	if len(inc.Symptoms) < 2 {
		return
	}
	s.label = "Also"
	symptoms, rest := wording.First(inc.Symptoms[1:], shownSymptoms)
	for _, symptom := range symptoms {
		s.paragraph(clock(symptom.StartedAt, inc), plain, symptom.Title)
	}
	s.more("", rest)
}

func (s *screen) evidence(inc *incident.Incident) {
	s.label = "Evidence"
	if impact := wording.Impact(inc); impact != "" {
		s.paragraph("", plain, impact)
	}
	for _, sample := range wording.Samples(inc, shownSamples) {
		s.paragraph(clock(sample.Time, inc), faint, wording.Clip(wording.Clean(sample.Text), 300))
	}
	s.label = "Weighed"
	suspects, rest := wording.First(inc.Suspects, shownSuspects)
	for i, suspect := range suspects {
		if reason := wording.Reason(suspects, i); reason != "" {
			s.paragraph("", faint, reason)
		}
		s.paragraph(clock(suspect.Time, inc), faint, suspect.Summary)
	}
	s.more("", rest)
}

func (s *screen) advice(inc *incident.Incident) {
	s.label = "Do"
	if inc.Advice != "" {
		s.paragraph("", plain, inc.Advice)
	}
	for _, command := range inc.Commands {
		// A command is never wrapped, so that it can be pasted.
		s.label = wording.Clip(wording.Clean(wording.Capital(command.Purpose)), gutter-3)
		s.line("", cyan, command.Line)
	}
	if inc.Runbook != "" {
		s.label = "Runbook"
		s.line("", plain, inc.Runbook)
	}
}

// Text gives a whole report.
func (t Terminal) Text(r Report) string {
	s := newScreen(t)
	for _, inc := range r.Standing() {
		own := *inc
		own.Unseen = slices.DeleteFunc(slices.Clone(inc.Unseen), func(text string) bool { return slices.Contains(r.Unseen, text) })
		s.incident(&own)
		s.WriteString("\n")
	}
	for _, line := range wrap(r.Headline(), s.Width) {
		s.WriteString(s.paint(bold, line) + "\n")
	}
	s.label = "Input"
	for _, read := range r.Read {
		s.paragraph("", plain, read)
	}
	s.label = "Unseen"
	for _, unseen := range r.Unseen {
		s.paragraph("", plain, unseen)
	}
	return s.String()
}

// Opening gives an incident as it is first printed. An info incident takes only its heading.
func (t Terminal) Opening(inc *incident.Incident, links ...string) string {
	s := newScreen(t)
	if inc.Severity == incident.Info {
		s.heading(blue, string(inc.Severity), inc.Title)
	} else {
		s.incident(inc)
	}
	s.label = "Open"
	for _, link := range links {
		if link != "" {
			s.line("", plain, link)
		}
	}
	return s.String() + "\n"
}

// Update gives the news of an incident that was printed before, with its cause and advice if they changed.
func (t Terminal) Update(inc *incident.Incident, news []wording.Moment, revised bool) string {
	s := newScreen(t)
	switch inc.State {
	case incident.Open:
		s.heading(severityStyle(inc.Severity), "update", inc.Title)
	case incident.Resolved:
		s.heading(green, string(inc.State), inc.Title)
	default:
		s.heading(faint, string(inc.State), inc.Title)
	}
	for _, moment := range news {
		s.paragraph(clock(moment.Time, inc), plain, moment.Text)
	}
	if revised {
		s.cause(inc)
		s.chain(inc)
		s.advice(inc)
	}
	s.label = "Incident"
	s.line("", faint, inc.ID)
	return s.String() + "\n"
}
