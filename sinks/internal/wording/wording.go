// Package wording holds the phrases that every output shares, so that an incident reads the same in Slack,
// a terminal and a browser. What it returns is plain text: each output escapes it in its own way.
package wording

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"aftershock.dev/aftershock/correlate/incident"
)

// Fixed sentences.
const (
	Suspicion = "Only the timing points to this change."
	Hint      = "a hint from managedFields; no audit record names the writer"
)

// Clean puts text on one line, and replaces the characters that would steer a terminal or reorder a page.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\r' || r == '\t' || r == '\u2028' || r == '\u2029':
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return utf8.RuneError
		}
		return r
	}, text)
}

// Lines splits text at its line ends and cleans each line.
func Lines(text string) []string {
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return lines
}

// Clip cuts text to at most limit characters, the last of which shows the cut.
func Clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}

// First returns at most limit items, and how many it left out.
func First[T any](items []T, limit int) ([]T, int) {
	if len(items) <= limit {
		return items, 0
	}
	return items[:limit], len(items) - limit
}

// List joins at most limit names and counts the rest.
func List(names []string, limit int) string {
	shown, rest := First(names, limit)
	if rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), rest)
	}
	return strings.Join(shown, ", ")
}

// Count gives "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Sentence ends text with a full stop, unless it is empty or has an ending.
func Sentence(text string) string {
	text = strings.TrimSpace(text)
	if text == "" || strings.ContainsAny(text[len(text)-1:], ".!?") {
		return text
	}
	return text + "."
}

// Capital raises the first letter of one of Aftershock's own words.
func Capital[S ~string](word S) string {
	first, size := utf8.DecodeRuneInString(string(word))
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + string(word[size:])
}

// Duration gives a length of time in its two largest units.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0).Round(time.Second)
	pair := func(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeUnit)
		}
		return fmt.Sprintf("%d%s %d%s", d/large, largeUnit, d%large/small, smallUnit)
	}
	switch {
	case d >= day:
		return pair(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return pair(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return pair(time.Minute, "m", time.Second, "s")
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

// Stamp gives a whole date and time in UTC.
func Stamp(t time.Time) string {
	return t.UTC().Format("2006-01-02 15:04:05 UTC")
}

// Clock gives the time of day in UTC, after its date if that differs from the date of near.
func Clock(t, near time.Time) string {
	switch t, near = t.UTC(), near.UTC(); {
	case t.IsZero():
		return ""
	case t.Format(time.DateOnly) != near.Format(time.DateOnly):
		return t.Format(time.DateTime)
	}
	return t.Format(time.TimeOnly)
}

// Plain is the mark of an output that does not set names apart.
func Plain(name string) string { return name }

// Who says who made a change, or nothing if that is unknown. Each name passes through mark.
func Who(change incident.Change, mark func(string) string) string {
	switch {
	case change.Actor != "" && change.Impersonated != "":
		return "by " + mark(change.Actor) + " acting as " + mark(change.Impersonated)
	case change.Actor != "":
		return "by " + mark(change.Actor)
	case change.Manager != "":
		return "probably by " + mark(change.Manager) + " (" + Hint + ")"
	}
	return ""
}

// Blame says who made the cause, and says so if nobody can be named.
func Blame(cause *incident.Cause, mark func(string) string) string {
	if who := Who(cause.Change, mark); who != "" {
		return who
	}
	return "by an unknown writer (no audit record)"
}

// CauseLabel heads a cause, and tells a finding from a suspicion.
func CauseLabel(cause *incident.Cause) string {
	if cause != nil && cause.Confidence == incident.Timing {
		return "Suspected cause"
	}
	return "Cause"
}

// NoCause stands in for a cause that was not found. It is empty for an incident about one of Aftershock's own
// inputs, for which none is looked for: an output then says nothing of a cause.
func NoCause(inc *incident.Incident) string {
	if inc.Object.Kind == "Source" && inc.Object.Namespace == "" {
		return ""
	}
	return "No change was found to blame."
}

// Finding gives Cause after its label, or nothing if that is empty.
func Finding(inc *incident.Incident) string {
	if text := Cause(inc); text != "" {
		return CauseLabel(inc.Cause) + ": " + text
	}
	return ""
}

// Cause gives the whole finding in one or two sentences.
func Cause(inc *incident.Incident) string {
	if inc.Cause == nil {
		return NoCause(inc)
	}
	text := fmt.Sprintf("%s, %s, at %s UTC.", inc.Cause.Summary, Blame(inc.Cause, Plain), Clock(inc.Cause.Time, inc.StartedAt))
	if inc.Cause.Confidence == incident.Timing {
		text += " " + Suspicion
	}
	return text
}

// Between returns the links of the chain that are neither the cause nor a symptom.
func Between(inc *incident.Incident) []incident.Step {
	var steps []incident.Step
	for _, step := range inc.Chain {
		if step.Role == incident.RoleEffect || step.Role == incident.RoleFactor {
			steps = append(steps, step)
		}
	}
	return steps
}

// Origin says where a change came from, as far as the object's labels tell.
func Origin(origin incident.Origin) string {
	var parts []string
	for _, part := range [][2]string{
		{"Helm release", origin.HelmRelease}, {"chart", origin.HelmChart}, {"Argo CD application", origin.ArgoCD},
		{"Flux", origin.Flux}, {"commit", origin.Commit}, {"change cause:", origin.ChangeCause},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

// Diff gives one changed field on one line, with each value cut to limit characters.
func Diff(diff incident.Diff, limit int) string {
	before, after := Clip(diff.Old, limit), Clip(diff.New, limit)
	switch {
	case before != "" && after != "":
		return diff.Path + ": " + before + " → " + after
	case after != "":
		return diff.Path + ": " + after
	case before != "":
		return diff.Path + ": " + before + " → (removed)"
	}
	return diff.Path + ": (changed)"
}

// Outcome says how an incident stands, as a clause.
func Outcome(inc *incident.Incident) string {
	switch {
	case inc.MergedInto != "":
		return "merged into incident " + inc.MergedInto
	case inc.State == incident.Withdrawn:
		return "withdrawn: later data undid the match"
	case inc.ResolvedAt == nil:
		return "still open"
	case inc.ResolvedBy != nil:
		return "resolved by " + inc.ResolvedBy.By + " after " + Duration(Lasted(inc))
	case Lasted(inc) >= time.Second:
		return "resolved after " + Duration(Lasted(inc)) + " of symptoms"
	}
	return "resolved"
}

// Lasted is the time from the first symptom to the last, or until someone resolved the incident. The quiet
// time that a rule waits for is no part of it.
func Lasted(inc *incident.Incident) time.Duration {
	if inc.ResolvedBy != nil && inc.ResolvedAt != nil {
		return inc.ResolvedAt.Sub(inc.StartedAt)
	}
	return inc.LastSeenAt.Sub(inc.StartedAt)
}

// Samples gives at most limit samples, no two of which read the same.
func Samples(inc *incident.Incident, limit int) []incident.Sample {
	var samples []incident.Sample
	for _, sample := range inc.Evidence.Samples {
		if len(samples) < limit && !slices.ContainsFunc(samples, func(s incident.Sample) bool { return s.Text == sample.Text }) {
			samples = append(samples, sample)
		}
	}
	return samples
}

// Reason heads the suspect at i with why it was not blamed. It is empty if the one before has the same reason.
func Reason(suspects []incident.Suspect, i int) string {
	if suspects[i].Reason == "" || i > 0 && suspects[i-1].Reason == suspects[i].Reason {
		return ""
	}
	return Capital(suspects[i].Reason) + ":"
}

// Impact sums up the evidence in a sentence, or is empty if there is none.
func Impact(inc *incident.Incident) string {
	if inc.Evidence.Total == 0 {
		return ""
	}
	text := Count(inc.Evidence.Total, "signal")
	if span := inc.LastSeenAt.Sub(inc.StartedAt); span >= time.Second {
		text += " in " + Duration(span)
	}
	for _, group := range []struct {
		noun  string
		names []string
	}{{"namespace", inc.Namespaces}, {"workload", inc.Evidence.Workloads}, {"node", inc.Evidence.Nodes}} {
		switch len(group.names) {
		case 0:
		case 1:
			text += "; " + group.noun + " " + group.names[0]
		default:
			text += "; " + group.noun + "s " + List(group.names, 5)
		}
	}
	return text + "."
}

// Clusters names the clusters of a fleet incident's members, each once.
func Clusters(inc *incident.Incident) []string {
	var names []string
	seen := map[string]bool{}
	for _, member := range inc.Members {
		if !seen[member.Cluster] {
			seen[member.Cluster] = true
			names = append(names, member.Cluster)
		}
	}
	return names
}

// Source names where a sample was seen, or is empty.
func Source(sample incident.Sample) string {
	if sample.Object.Name != "" {
		return sample.Object.Label()
	}
	return sample.Node
}

// Purpose heads a command.
func Purpose(command incident.Command) string {
	return "To " + command.Purpose
}

// WebURL returns address if it is an http or https URL, with the characters that end a link in Slack or
// Markdown encoded. For anything else it returns "".
func WebURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return ""
	}
	return strings.NewReplacer(" ", "%20", "<", "%3C", ">", "%3E", "|", "%7C", "`", "%60").Replace(parsed.String())
}
