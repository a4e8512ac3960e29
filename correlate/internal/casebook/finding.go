package casebook

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/explain"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// finding is one match and its explanation.
type finding struct {
	ID    string              `cbor:"1,keyasint"`
	Rule  string              `cbor:"2,keyasint"`
	Key   []string            `cbor:"3,keyasint,omitempty"`
	Match rules.Match         `cbor:"4,keyasint"`
	Why   explain.Explanation `cbor:"5,keyasint"`
	// Case is the ID of its incident. It is empty for a supporting symptom that has joined none.
	Case   string         `cbor:"6,keyasint,omitempty"`
	Breaks []explain.Need `cbor:"7,keyasint,omitempty"`
	// Orphan holds its rule, encoded, once that has left the set.
	Orphan []byte `cbor:"8,keyasint,omitempty"`

	rule *rules.Rule
}

func (f *finding) ruleKey() string { return f.Rule + "\x00" + strings.Join(f.Key, "\x00") }

func compareFindings(a, b *finding) int {
	if order := a.Match.Began.Compare(b.Match.Began); order != 0 {
		return order
	}
	return cmp.Or(a.Match.Fired.Compare(b.Match.Fired), strings.Compare(a.Rule, b.Rule), slices.Compare(a.Key, b.Key), strings.Compare(a.ID, b.ID))
}

func (f *finding) severity() incident.Severity {
	if f.Match.Critical {
		return incident.Critical
	}
	return incident.Severity(f.rule.Spec.Severity)
}

// openAt reports whether the finding had not resolved by a time.
func (f *finding) openAt(at time.Time) bool {
	return f.Match.Ended.IsZero() || !f.Match.Ended.Before(at)
}

// presentAt reports whether the symptom itself lasted until a time.
func (f *finding) presentAt(at time.Time) bool {
	return f.Match.Last.IsZero() || !f.Match.Last.Before(at)
}

// take replaces the findings of one rule and key by what the matcher now says.
func (b *Book) take(report *rules.Report) {
	name := report.Rule.Name()
	key := (&finding{Rule: name, Key: report.Key}).ruleKey()
	known := slices.DeleteFunc(slices.Clone(b.byKey[key]), func(f *finding) bool { return f.Match.Final })
	for _, match := range report.Matches {
		// Late data may move a beginning, so a match is known by overlapping and not by being equal.
		i := slices.IndexFunc(known, func(f *finding) bool {
			return f.presentAt(match.Began) && (match.Last.IsZero() || !match.Last.Before(f.Match.Began))
		})
		if i >= 0 {
			b.revise(known[i], match)
			known = slices.Delete(known, i, i+1)
			continue
		}
		b.head.Serial++
		f := &finding{ID: strconv.FormatUint(b.head.Serial, 10), Rule: name, Key: report.Key, rule: b.rules[name]}
		b.findings[f.ID], b.byKey[key] = f, append(b.byKey[key], f)
		b.revise(f, match)
	}
	for _, f := range known {
		b.drop(f)
	}
}

func (b *Book) revise(f *finding, match rules.Match) {
	old := f.Match
	f.Match = match
	b.head.LastFired[f.Rule] = latest(b.head.LastFired[f.Rule], match.Fired)
	sameSignal := func(x, y *rules.Signal) bool { return x.ID == y.ID && x.Actor == y.Actor }
	moved := !old.Began.Equal(match.Began) || old.Strong != match.Strong || old.Continues != match.Continues ||
		!slices.EqualFunc(old.Earlier, match.Earlier, sameSignal)
	grown := !slices.EqualFunc(old.Samples, match.Samples, sameSignal)
	if grown {
		f.Breaks = explain.Breaks(&match)
	}
	if moved || grown && b.head.Now.Sub(match.Fired) < b.model.Lateness {
		b.explain(f)
	}
	material := moved || grown || !old.Fired.Equal(match.Fired) || !old.Ended.Equal(match.Ended) ||
		old.Final != match.Final || old.Critical != match.Critical || old.Last.IsZero() != match.Last.IsZero()
	if material || old.Count != match.Count || !old.Last.Equal(match.Last) || !sameSignal(old.Latest, match.Latest) {
		b.touchFinding(f, material)
	}
}

// touchFinding notes a change. One that is not material alters only counts and times.
func (b *Book) touchFinding(f *finding, material bool) {
	b.mark(findingKey + f.ID)
	b.regroup = b.regroup || material
	if c := b.cases[f.Case]; c != nil {
		c.Stale, c.revised = true, c.revised || material
		b.mark(caseKey + c.ID)
	}
}

func (b *Book) drop(f *finding) {
	b.touchFinding(f, true)
	delete(b.findings, f.ID)
	key := f.ruleKey()
	if b.byKey[key] = slices.DeleteFunc(b.byKey[key], func(other *finding) bool { return other == f }); len(b.byKey[key]) == 0 {
		delete(b.byKey, key)
	}
}

func sameExplanation(a, b *explain.Explanation) bool {
	sameChange := func(x, y incident.Change) bool {
		return x.ID == y.ID && x.Actor == y.Actor && x.Summary == y.Summary && x.Time.Equal(y.Time) && slices.Equal(x.Diff, y.Diff)
	}
	return a.Confidence == b.Confidence && a.Weight == b.Weight && a.Rival == b.Rival && slices.Equal(a.Needs, b.Needs) &&
		slices.EqualFunc(a.Peers, b.Peers, func(x, y *model.Change) bool { return x.ID == y.ID }) &&
		slices.EqualFunc(a.Chain, b.Chain, func(x, y incident.Step) bool {
			return sameChange(x.Change, y.Change) && x.Role == y.Role && x.Link == y.Link
		}) &&
		slices.EqualFunc(a.Suspects, b.Suspects, func(x, y incident.Suspect) bool { return sameChange(x.Change, y.Change) && x.Reason == y.Reason })
}
