package report

import (
	"fmt"
	"regexp"
	"strings"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

var (
	// markup matches what Markdown or GitHub would read as more than text.
	markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~&$#]|://|\\bwww\\.|\\B@|^[-+=]|^\\d+[.)]")
	// mailbox matches the addresses that GitHub links even when they are escaped.
	mailbox   = regexp.MustCompile(`(\w)@`)
	backticks = regexp.MustCompile("`+")
)

// escape makes text literal, inside a paragraph or a table cell.
func escape(text string) string {
	text = markup.ReplaceAllStringFunc(strings.TrimSpace(wording.Clean(text)), func(match string) string {
		switch match {
		case "://":
			return ":\u2060//"
		case "www.":
			return "www\u2060."
		case "@":
			return "@\u2060"
		}
		return match[:len(match)-1] + `\` + match[len(match)-1:]
	})
	return mailbox.ReplaceAllString(text, "$1\u2060@")
}

// fence returns a run of at least least backticks that does not occur in text.
func fence(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

// code sets text as a code span, for use outside tables.
func code(text string) string {
	text = wording.Clean(text)
	ticks := fence(text, 1)
	if len(ticks) > 1 || text == "" {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

type draft struct{ strings.Builder }

// put writes one block and the empty line after it.
func (d *draft) put(format string, args ...any) {
	fmt.Fprintf(&d.Builder, format+"\n\n", args...)
}

func (d *draft) block(language string, lines []string) {
	if len(lines) == 0 {
		return
	}
	for i, line := range lines {
		lines[i] = wording.Clean(line)
	}
	text := strings.Join(lines, "\n")
	ticks := fence(text, 3)
	d.put("%s%s\n%s\n%s", ticks, language, text, ticks)
}

// table escapes every cell of its rows.
func (d *draft) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	d.WriteString("| " + strings.Join(header, " | ") + " |\n|" + strings.Repeat("---|", len(header)) + "\n")
	for _, row := range rows {
		for _, cell := range row {
			d.WriteString("| " + escape(cell) + " ")
		}
		d.WriteString("|\n")
	}
	d.WriteString("\n")
}

func (d *draft) list(heading string, items []string) {
	if len(items) == 0 {
		return
	}
	d.put("%s", heading)
	for _, item := range items {
		d.WriteString("- " + escape(item) + "\n")
	}
	d.WriteString("\n")
}

// Markdown gives a report as the draft of a postmortem.
func Markdown(r Report) string {
	var d draft
	d.put("# Postmortem draft")
	d.put("%s All times are UTC.", escape(r.Headline()))
	standing := r.Standing()
	if len(standing) > 1 {
		var rows [][]string
		for _, inc := range standing {
			rows = append(rows, []string{wording.Clock(inc.StartedAt, r.From), string(inc.Severity), inc.Title, wording.Outcome(inc)})
		}
		d.table([]string{"Began", "Severity", "Incident", "Outcome"}, rows)
	}
	for _, inc := range standing {
		d.put("## %s", escape(inc.Title))
		d.put("**%s.** Began %s, and was detected %s later. %s. Incident %s, rule %s.",
			escape(wording.Capital(inc.Severity)), wording.Stamp(inc.StartedAt), wording.Duration(inc.OpenedAt.Sub(inc.StartedAt)),
			escape(wording.Capital(wording.Outcome(inc))), code(inc.ID), code(inc.Rule))
		d.cause(inc)
		d.impact(inc)
		d.timeline(inc)
		d.remedy(inc)
		d.list("### What could not be seen", inc.Unseen)
	}
	d.list("## What was read", r.Read)
	d.list("## What could not be seen", r.Unseen)
	return strings.TrimSuffix(d.String(), "\n")
}

func (d *draft) cause(inc *incident.Incident) {
	if wording.Cause(inc) == "" {
		return
	}
	d.put("### %s", wording.CauseLabel(inc.Cause))
	if cause := inc.Cause; cause == nil {
		d.put("%s", wording.NoCause(inc))
	} else {
		d.put("%s, %s, at %s.", escape(cause.Summary), wording.Blame(cause, code), wording.Clock(cause.Time, inc.StartedAt))
		if cause.Confidence == incident.Timing {
			d.put("%s", wording.Suspicion)
		}
	}
	for i, step := range inc.Chain {
		text := escape(step.Summary)
		if who := wording.Who(step.Change, code); who != "" {
			text += ", " + who
		}
		if origin := wording.Origin(step.Origin); origin != "" {
			text += ", from " + escape(origin)
		}
		if step.AuditID != "" {
			text += " (audit ID " + code(step.AuditID) + ")"
		}
		if step.Link != "" {
			text += "; " + escape(step.Link)
		}
		d.put("**%d. %s:** %s", i+1, escape(wording.Capital(step.Role)), wording.Sentence(text))
		d.block("diff", diffLines(step.Diff))
	}
	var rows [][]string
	for _, suspect := range inc.Suspects {
		rows = append(rows, []string{wording.Clock(suspect.Time, inc.StartedAt), byline(suspect.Change), suspect.Reason})
	}
	d.table([]string{"Time", "Weighed and not blamed", "Why"}, rows)
}

func diffLines(diffs []incident.Diff) []string {
	var lines []string
	for _, diff := range diffs {
		if diff.Old != "" {
			lines = append(lines, "- "+diff.Path+": "+diff.Old)
		}
		if diff.New != "" {
			lines = append(lines, "+ "+diff.Path+": "+diff.New)
		}
		if diff.Old == "" && diff.New == "" {
			lines = append(lines, "! "+diff.Path)
		}
	}
	return lines
}

func byline(change incident.Change) string {
	if who := wording.Who(change, wording.Plain); who != "" {
		return change.Summary + ", " + who
	}
	return change.Summary
}

func (d *draft) impact(inc *incident.Incident) {
	d.put("### Impact")
	if impact := wording.Impact(inc); impact != "" {
		d.put("%s", escape(impact))
	}
	if clusters := wording.Clusters(inc); len(clusters) > 0 {
		d.put("Clusters: %s.", escape(strings.Join(clusters, ", ")))
	}
	var rows [][]string
	for _, symptom := range inc.Symptoms {
		rows = append(rows, []string{symptom.Title, wording.Clock(symptom.StartedAt, inc.StartedAt),
			wording.Clock(symptom.LastSeenAt, inc.StartedAt), fmt.Sprint(symptom.Count)})
	}
	d.table([]string{"Symptom", "First", "Last", "Signals"}, rows)
	var lines []string
	for _, sample := range inc.Evidence.Samples {
		lead := wording.Clock(sample.Time, inc.StartedAt)
		if source := wording.Source(sample); source != "" {
			lead += " " + source + ":"
		}
		lines = append(lines, lead+" "+sample.Text)
	}
	d.block("text", lines)
}

func (d *draft) timeline(inc *incident.Incident) {
	var moments []wording.Moment
	for _, step := range inc.Chain {
		if !step.Time.IsZero() {
			moments = append(moments, wording.Moment{Time: step.Time, Kind: string(step.Role), Text: step.Summary})
		}
	}
	moments = append(moments, wording.Moment{Time: inc.OpenedAt, Kind: "detected", Text: "The incident opened"})
	if inc.LastSeenAt.After(inc.OpenedAt) {
		moments = append(moments, wording.Moment{Time: inc.LastSeenAt, Kind: "symptom", Text: "The last symptom was seen"})
	}
	var rows [][]string
	for _, moment := range wording.InOrder(append(moments, wording.Aftermath(inc)...)) {
		rows = append(rows, []string{wording.Clock(moment.Time, inc.StartedAt), moment.Kind, moment.Text})
	}
	d.put("### Timeline")
	d.table([]string{"Time", "Kind", "What happened"}, rows)
}

func (d *draft) remedy(inc *incident.Incident) {
	d.put("### Remedy")
	for _, line := range wording.Lines(inc.Advice) {
		if line != "" {
			d.put("%s", escape(line))
		}
	}
	for i, command := range inc.Commands {
		if i == 0 || command.Purpose != inc.Commands[i-1].Purpose {
			d.put("%s:", escape(wording.Purpose(command)))
		}
		d.block("sh", []string{command.Line})
	}
	if link := wording.WebURL(inc.Runbook); link != "" {
		d.put("Runbook: <%s>", link)
	}
	for _, reference := range inc.References {
		if link := wording.WebURL(reference); link != "" {
			d.put("See also: <%s>", link)
		}
	}
}
