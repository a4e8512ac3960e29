package slack

import (
	"fmt"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// details is the first reply of a thread: the chain with its field diffs, the evidence and what was not blamed.
func (v view) details() *message {
	m := &message{text: "Chain and evidence for " + prose(v.Title, 300), rest: v.linkLine()}
	if steps, rest := wording.First(v.Chain, 8); len(steps) > 1 {
		lines := []string{"*From cause to symptom*"}
		for i, step := range steps {
			lines = append(lines, v.step(i+1, step)...)
		}
		m.section(append(lines, more(rest))...)
	}
	m.section(v.evidence()...)
	if len(v.Commands) > parentCommands {
		m.section(commandLines(v.Commands[parentCommands:])...)
	}
	if suspects, rest := wording.First(v.Suspects, 4); len(suspects) > 0 {
		lines := []string{"*Weighed and not blamed*"}
		for i, suspect := range suspects {
			lines = append(lines, prose(wording.Reason(suspects, i), 200), "• "+clock(suspect.Time, v.StartedAt)+" "+prose(suspect.Summary, 200))
		}
		m.section(append(lines, more(rest))...)
	}
	if unseen, rest := wording.First(v.Unseen, 4); len(unseen) > 0 {
		lines := []string{"*Could not be seen*"}
		for _, text := range unseen {
			lines = append(lines, "• "+prose(text, 300))
		}
		m.section(append(lines, more(rest))...)
	}
	var related string
	if len(v.Related) > 0 {
		related = "related to " + prose(wording.List(v.Related, 5), 400)
	}
	m.context("Trace ID "+code(v.TraceID), related)
	return m
}

func more(rest int) string {
	if rest == 0 {
		return ""
	}
	return fmt.Sprintf("and %d more", rest)
}

func (v view) step(number int, step incident.Step) []string {
	var when, origin string
	if !step.Time.IsZero() {
		when = clock(step.Time, v.StartedAt)
	}
	if text := wording.Origin(step.Origin); text != "" {
		origin = "from " + prose(text, 300)
	}
	lines := []string{join(" ", fmt.Sprintf("*%d.*", number), when, join(", ", prose(step.Summary, 400), wording.Who(step.Change, code), origin))}
	if diffs, rest := wording.First(step.Diff, 5); len(diffs) > 0 {
		var changed []string
		for _, diff := range diffs {
			changed = append(changed, wording.Diff(diff, 80))
		}
		if rest > 0 {
			changed = append(changed, more(rest))
		}
		lines = append(lines, codeBlock(changed, 250))
	}
	if step.Link != "" {
		lines = append(lines, "↓ "+prose(step.Link, 300))
	}
	return lines
}

func (v view) evidence() []string {
	var lines []string
	if impact := wording.Impact(v.Incident); impact != "" {
		lines = append(lines, "*Evidence:* "+prose(impact, 600))
	}
	if symptoms, rest := wording.First(v.Symptoms, 6); len(symptoms) > 1 {
		for _, symptom := range symptoms {
			lines = append(lines, fmt.Sprintf("• %s (%d)", prose(symptom.Title, 200), symptom.Count))
		}
		lines = append(lines, more(rest))
	}
	if samples := wording.Samples(v.Incident, 3); len(samples) > 0 {
		var texts []string
		for _, sample := range samples {
			texts = append(texts, sample.Text)
		}
		lines = append(lines, codeBlock(texts, 350))
	}
	return lines
}

// maxNews is how many developments, besides the symptoms that joined, fit in one reply.
const maxNews = 5

// news is a reply that tells what has happened since the last one. After a rise in severity it also goes to
// the channel, with the route's mentions.
func (v view) news(moments []wording.Moment, risen bool) *message {
	m := &message{broadcast: risen}
	var lines []string
	if risen {
		circle, _ := signal(v.State, v.Severity)
		m.text = join(" ", v.ping(), circle, "Now "+prose(string(v.Severity), 20)+":", prose(v.Title, 300))
		lines = append(lines, join(" ", circle, "*Now "+prose(string(v.Severity), 20)+": "+prose(v.Title, 300)+"*", v.ping()))
	}
	// Symptoms that join are the least of the news, and may be many. Of the rest, the latest matter most.
	joined, earlier := 0, -maxNews
	for _, moment := range moments {
		if moment.Kind != string(incident.Joined) {
			earlier++
		}
	}
	if earlier > 0 {
		lines = append(lines, "After "+wording.Count(earlier, "earlier development")+", on the incident's page:")
	}
	for _, moment := range moments {
		limit := 700
		if moment.Kind == string(incident.Joined) {
			if joined++; joined > 5 {
				continue
			}
			limit = 200
		} else if earlier--; earlier >= 0 {
			continue
		}
		text := prose(moment.Text, limit)
		if moment.Kind == string(incident.Resolved) {
			text = "✅ " + text
		}
		if !risen {
			m.text = text
		}
		lines = append(lines, clock(moment.Time, v.StartedAt)+" "+text)
	}
	if joined > 5 {
		lines = append(lines, "And "+wording.Count(joined-5, "more symptom")+" joined.")
	}
	m.section(lines...)
	return m
}
