package slack

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	api "github.com/slack-go/slack"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/deliver"
	"aftershock.dev/aftershock/sinks/internal/link"
	"aftershock.dev/aftershock/sinks/internal/wording"
)

// Slack allows 3,000 characters in a section and 50 blocks, and has refused about 13,000 characters in all.
// These count bytes, which errs on the safe side.
const (
	maxSection = 2900
	maxBlocks  = 30
	// maxBody bounds the sections of a message, and leaves room for its links and buttons.
	maxBody    = 7000
	maxCommand = 900
)

// message is what is posted: blocks, and the text of the notification.
type message struct {
	text   string
	blocks []api.Block
	// rest follows text where Slack refuses the blocks.
	rest      string
	broadcast bool

	size int
	full bool
}

func mrkdwn(text string) *api.TextBlockObject {
	return &api.TextBlockObject{Type: api.MarkdownType, Text: text, Verbatim: true}
}

// section adds lines of mrkdwn, in as many sections as they take. A line is never cut, as that could break its
// markup. Once the message is full, it says so and takes no more.
func (m *message) section(lines ...string) {
	var text string
	flush := func() {
		if text != "" {
			m.blocks = append(m.blocks, api.NewSectionBlock(mrkdwn(strings.TrimPrefix(text, "\n")), nil, nil))
		}
		text = ""
	}
	for _, line := range lines {
		if line == "" || m.full {
			continue
		}
		if m.size += len(line) + 1; m.size > maxBody || len(line) > maxSection || len(m.blocks) >= maxBlocks {
			m.full, line = true, "_The rest is on the incident's page._"
		}
		if len(text)+len(line) > maxSection {
			flush()
		}
		text += "\n" + line
	}
	flush()
}

// context adds a line of small print.
func (m *message) context(parts ...string) {
	m.blocks = append(m.blocks, api.NewContextBlock("", mrkdwn(join(" · ", parts...))))
}

func (m *message) hash() string {
	blocks, _ := json.Marshal(m.blocks) // They hold only strings.
	return deliver.Digest(m.text, string(blocks))
}

func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// view is an incident as one channel sees it.
type view struct {
	*incident.Incident
	links    link.Links
	mentions []string
	// fleet is the fleet incident that folds this one, and fleetURL its page.
	fleet    *fleet
	fleetURL string
	// meantFor names the channels whose refusal brought the incident here.
	meantFor []string
	// silenceFor is what the Silence button does. It is zero where there are no buttons.
	silenceFor time.Duration
}

// signal gives the coloured circle and the word that head an incident.
func signal(state incident.State, severity incident.Severity) (circle, word string) {
	switch {
	case state == incident.Resolved:
		return "✅", "Resolved"
	case state == incident.Withdrawn:
		return "⚪", "Withdrawn"
	case severity == incident.Critical:
		return "🔴", "Critical"
	case severity == incident.Warning:
		return "🟠", "Warning"
	}
	return "🔵", "Info"
}

// ping gives the route's mentions, which only an open incident deserves.
func (v view) ping() string {
	if v.State != incident.Open {
		return ""
	}
	return strings.Join(v.mentions, " ")
}

// parent is the incident's one message in the channel. It holds no counts, so it changes only with the news.
func (v view) parent() *message {
	circle, word := signal(v.State, v.Severity)
	if v.MergedInto != "" {
		word = "Merged"
	} else if v.ResolvedBy != nil {
		word += " by " + prose(v.ResolvedBy.By, 100)
	}
	m := &message{
		text: join(" ", v.ping(), circle, word, "("+prose(v.Cluster, 100)+"):", prose(wording.Sentence(v.Title), 300), prose(wording.Finding(v.Incident), 700)),
		rest: join("\n", paragraphs(v.Advice, 800), v.linkLine()),
	}
	m.section(circle+" *"+prose(v.Title, 300)+"*", join(" · ", word+" in cluster "+code(v.Cluster), v.period(), v.ping()))
	m.section(v.finding()...)
	if v.State == incident.Open {
		// Slack folds a long section away, and the commands must not go with the advice.
		m.section(v.remedy()...)
		commands, _ := wording.First(v.Commands, parentCommands)
		m.section(commandLines(commands)...)
	}
	if standing := v.standing(); standing != "" {
		m.context(standing)
	}
	if line := v.linkLine(); line != "" {
		m.blocks = append(m.blocks, api.NewSectionBlock(mrkdwn(line), nil, nil))
	}
	m.context(prose(v.Rule, 100), prose(v.ID, 100), v.access())
	if v.State == incident.Open && v.silenceFor > 0 {
		m.blocks = append(m.blocks, v.buttons())
	}
	return m
}

func (v view) period() string {
	switch lasted := wording.Lasted(v.Incident); {
	case v.State == incident.Open:
		return "since " + stamp(v.StartedAt)
	case v.State == incident.Resolved && lasted < time.Second:
		return "seen " + stamp(v.StartedAt)
	case v.State == incident.Resolved:
		return "began " + stamp(v.StartedAt) + ", lasted " + wording.Duration(lasted)
	}
	return "began " + stamp(v.StartedAt) + ", " + prose(wording.Outcome(v.Incident), 300)
}

// finding gives the cause, the changes between it and the symptom, and what else is broken.
func (v view) finding() []string {
	var lines []string
	if cause := v.Cause; cause != nil {
		lines = append(lines, fmt.Sprintf("*%s:* %s, %s at %s.", wording.CauseLabel(cause), prose(cause.Summary, 400),
			wording.Blame(cause, code), clock(cause.Time, v.StartedAt)))
		if cause.Confidence == incident.Timing {
			lines[0] += " " + wording.Suspicion
		}
	} else if none := wording.NoCause(v.Incident); none != "" {
		lines = append(lines, "*Cause:* "+none)
	}
	steps, rest := wording.First(wording.Between(v.Incident), 3)
	for _, step := range steps {
		label, text := "*Also:* ", join("; ", prose(step.Summary, 300), prose(step.Link, 200))
		if step.Role == incident.RoleEffect {
			label = "*Then:* "
		} else if step.Actor != "" {
			// An effect is the cause's doing, but a factor is someone else's.
			text = prose(step.Summary, 300) + ", by " + code(step.Actor)
		}
		lines = append(lines, label+wording.Sentence(text))
	}
	if rest > 0 {
		lines = append(lines, "And "+wording.Count(rest, "more step")+" in the thread.")
	}
	if len(v.Symptoms) > 1 {
		others, rest := wording.First(v.Symptoms[1:], 2)
		impact := "*Impact:*"
		for _, symptom := range others {
			impact += " " + wording.Sentence(prose(symptom.Title, 200))
		}
		if rest > 0 {
			impact += " More in the thread."
		}
		lines = append(lines, impact)
	}
	if clusters := wording.Clusters(v.Incident); len(clusters) > 0 {
		lines = append(lines, fmt.Sprintf("*%s:* %s", wording.Count(len(clusters), "cluster"), prose(wording.List(clusters, 8), 400)))
	}
	return lines
}

// remedy gives what to do: the outcome of the latest attempt, and the advice.
func (v view) remedy() []string {
	var latest, advice string
	if text := wording.Latest(v.Incident); text != "" {
		latest = "*Latest:* " + prose(text, 500)
	}
	if v.Advice != "" {
		advice = "*What to do:* " + paragraphs(v.Advice, 1200)
	}
	return []string{latest, advice}
}

// parentCommands is how many commands the channel's message shows. The others are in the thread.
const parentCommands = 4

func commandLines(commands []incident.Command) []string {
	var lines []string
	for i, command := range commands {
		block := commandBlock(command.Line)
		if len(block) > maxCommand {
			// Half a command is worse than none.
			block = "_The command is too long for Slack: see the incident's page._"
		}
		if i == 0 || command.Purpose != commands[i-1].Purpose {
			block = prose(wording.Purpose(command), 50) + ":\n" + block
		}
		lines = append(lines, block)
	}
	return lines
}

// standing says what people, and the fleet, have made of the incident.
func (v view) standing() string {
	var parts []string
	if mark := v.Acknowledged; mark != nil {
		parts = append(parts, "👀 Acknowledged by "+prose(mark.By, 100)+" at "+clock(mark.At, v.StartedAt))
	}
	if silence := v.Silenced; silence != nil {
		parts = append(parts, join(" by ", "🔕 Silenced until "+clock(silence.Until, v.StartedAt), prose(silence.By, 100)))
	}
	if v.fleet != nil {
		parts = append(parts, v.fleet.sentence(v.fleetURL))
	}
	if len(v.meantFor) > 0 {
		parts = append(parts, "Meant for "+prose(wording.List(v.meantFor, 3), 300)+", where Aftershock cannot post")
	}
	return join("\n", parts...)
}

func (v view) linkLine() string {
	var parts []string
	for _, target := range [][2]string{{v.links.Trace, "Trace"}, {v.links.Page, "Timeline"}, {v.Runbook, "Runbook"}} {
		if linked := anchor(target[0], target[1]); linked != target[1] && len(strings.Join(parts, ""))+len(linked) < 2000 {
			parts = append(parts, linked)
		}
	}
	return join(" · ", parts...)
}

// access says how to reach a page that has no outside address.
func (v view) access() string {
	switch {
	case v.links.PortForward != "":
		return "the timeline opens after " + code(v.links.PortForward)
	case v.links.Local:
		return "the timeline opens on the machine that runs Aftershock, or through a port-forward to it"
	}
	return ""
}
