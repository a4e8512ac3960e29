// Package casebook turns matches into incidents. It has each match explained, puts those with one cause together,
// follows what is done about them, and words the result.
package casebook

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/explain"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

const (
	retention  = 24 * time.Hour
	maxArchive = 2000
	// refreshEvery is how often an incident is announced anew for nothing but its counts.
	refreshEvery = time.Minute
)

// Book holds one cluster's incidents. It is not safe for concurrent use.
type Book struct {
	model     *model.Model
	rules     map[string]*rules.Rule
	unseen    func() []string
	explainer explain.Explainer

	head head
	// findings holds the matches of incidents that can still change, and byKey the same by rule and key.
	findings map[string]*finding
	byKey    map[string][]*finding
	cases    map[string]*caseFile
	// archive holds the incidents that are over for good.
	archive map[string]*incident.Incident

	// regroup says that the findings have changed in a way that may change the incidents.
	regroup bool
	// changedAt is the time of the earliest change signalled since the last Settle.
	changedAt time.Time
	dirty     map[string]struct{}
}

// head is the part of the state that is small, and stored whole.
type head struct {
	Now       time.Time            `cbor:"1,keyasint,omitzero"`
	Silences  []incident.Silence   `cbor:"2,keyasint,omitempty"`
	LastFired map[string]time.Time `cbor:"3,keyasint"`
	Evicted   uint64               `cbor:"5,keyasint,omitempty"`
	// Unsent holds the IDs of the incidents that have changed since Updates was last called.
	Unsent map[string]bool `cbor:"6,keyasint"`
	// Serial numbers the findings.
	Serial uint64    `cbor:"7,keyasint,omitempty"`
	Tidied time.Time `cbor:"8,keyasint,omitzero"`
}

// New makes an empty book. Unseen says which inputs are missing.
func New(m *model.Model, set *rules.Set, unseen func() []string) *Book {
	b := &Book{
		model: m, unseen: unseen,
		head:     head{LastFired: map[string]time.Time{}, Unsent: map[string]bool{}},
		findings: map[string]*finding{}, byKey: map[string][]*finding{},
		cases: map[string]*caseFile{}, archive: map[string]*incident.Incident{},
	}
	if m.Durable {
		b.dirty = map[string]struct{}{}
	}
	b.SetRules(set, nil, time.Time{})
	return b
}

// SetRules switches to another set. The matches of the rules that were reset end at the given time.
func (b *Book) SetRules(set *rules.Set, reset []string, at time.Time) {
	for _, f := range b.sortedFindings() {
		if !f.Match.Final && slices.Contains(reset, f.Rule) {
			f.Match.Final, f.Match.Ended = true, cmp.Or(f.Match.Ended, latest(at, f.Match.Fired))
			f.Match.Last = cmp.Or(f.Match.Last, f.Match.Ended)
			b.touchFinding(f, true)
		}
	}
	old := b.rules
	b.rules = map[string]*rules.Rule{}
	for _, rule := range set.Rules() {
		b.rules[rule.Name()] = rule
	}
	for _, f := range b.sortedFindings() {
		// A rule that is gone still words the incidents that it opened.
		if rule := old[f.Rule]; b.rules[f.Rule] == nil && rule != nil {
			f.Orphan = rule.Encode()
			b.touchFinding(f, true)
		}
		f.rule = cmp.Or(b.rules[f.Rule], f.rule)
	}
	maps.DeleteFunc(b.head.LastFired, func(name string, _ time.Time) bool { return b.rules[name] == nil })
}

// Changed takes the news that a change was found, revised or taken back.
func (b *Book) Changed(at time.Time) {
	if len(b.findings) > 0 && (b.changedAt.IsZero() || at.Before(b.changedAt)) {
		b.changedAt = at
	}
}

// Settle takes the reports that one observation led to, and brings the incidents up to date.
func (b *Book) Settle(reports []rules.Report) {
	for i := range reports {
		b.take(&reports[i])
	}
	if !b.changedAt.IsZero() {
		for _, f := range b.findings {
			// A late cause updates the incident, for as long as the model remembers what the symptom depended on.
			if !b.changedAt.After(f.Match.BeganBy.Add(time.Second)) && b.head.Now.Sub(f.Match.Began) < b.model.Lookback {
				b.explain(f)
			}
		}
		b.changedAt = time.Time{}
	}
	if b.regroup {
		b.regroup = false
		b.assign(b.groups())
	}
}

// Advance moves the book's time, for what no match announces: second looks, remedies and retention.
func (b *Book) Advance(now time.Time) {
	const step = 5 * time.Second
	before := b.head.Now
	if !now.After(before) {
		return
	}
	if b.head.Now = now; now.Truncate(step).Equal(before.Truncate(step)) {
		return
	}
	for _, f := range b.findings {
		// What a symptom depends on may be seen after the symptom, so look again once soon and once at the end.
		for _, due := range []time.Time{f.Match.Fired.Add(step), f.Match.Fired.Add(b.model.Lateness)} {
			if due = due.Truncate(step).Add(step); before.Before(due) && !now.Before(due) {
				b.explain(f)
			}
		}
	}
	b.Settle(nil)
	for _, c := range b.sortedCases() {
		b.followRemedies(c)
		if c.Stale && now.Sub(c.Announced) >= refreshEvery {
			b.announce(c)
		}
	}
	if now.Sub(b.head.Tidied) >= 10*time.Minute {
		b.head.Tidied = now
		b.expireArchive()
	}
}

// Updates gives the incidents that have changed since the last call, oldest first.
func (b *Book) Updates() []incident.Incident {
	if len(b.head.Unsent) == 0 {
		return nil
	}
	list := b.snapshots(slices.Collect(maps.Keys(b.head.Unsent)))
	clear(b.head.Unsent)
	return list
}

// Incidents gives every incident that is retained, oldest first.
func (b *Book) Incidents() []incident.Incident {
	return b.snapshots(slices.AppendSeq(slices.Collect(maps.Keys(b.cases)), maps.Keys(b.archive)))
}

func (b *Book) snapshots(ids []string) []incident.Incident {
	list := make([]incident.Incident, 0, len(ids))
	for _, id := range ids {
		if c := b.cases[id]; c != nil {
			list = append(list, b.render(c))
		} else if ended := b.archive[id]; ended != nil {
			list = append(list, *ended)
		}
	}
	slices.SortFunc(list, func(x, y incident.Incident) int {
		return cmp.Or(x.OpenedAt.Compare(y.OpenedAt), strings.Compare(x.ID, y.ID))
	})
	return list
}

// Health fills in the book's counts.
func (b *Book) Health(health *incident.Health) {
	health.LastFired = maps.Clone(b.head.LastFired)
	if b.head.Evicted > 0 {
		health.Evictions["incidents"] = b.head.Evicted
	}
}

func (b *Book) expireArchive() {
	for id, ended := range b.archive {
		if b.head.Now.Sub(*ended.ResolvedAt) > retention && !b.head.Unsent[id] {
			delete(b.archive, id)
			b.mark(archiveKey + id)
		}
	}
}

// shelve puts an incident in the archive. At the bound, the oldest tenth goes.
func (b *Book) shelve(ended *incident.Incident) {
	b.archive[ended.ID] = ended
	b.mark(archiveKey + ended.ID)
	if len(b.archive) <= maxArchive {
		return
	}
	oldest := slices.SortedFunc(maps.Values(b.archive), func(x, y *incident.Incident) int {
		return cmp.Or(x.ResolvedAt.Compare(*y.ResolvedAt), strings.Compare(x.ID, y.ID))
	})
	for _, old := range oldest[:maxArchive/10] {
		if !b.head.Unsent[old.ID] {
			delete(b.archive, old.ID)
			b.mark(archiveKey + old.ID)
			b.head.Evicted++
		}
	}
}

func (b *Book) sortedFindings() []*finding {
	return slices.SortedFunc(maps.Values(b.findings), compareFindings)
}

func (b *Book) sortedCases() []*caseFile {
	return slices.SortedFunc(maps.Values(b.cases), func(x, y *caseFile) int { return cmp.Or(x.Opened.Compare(y.Opened), strings.Compare(x.ID, y.ID)) })
}

func (b *Book) explain(f *finding) {
	var why explain.Explanation
	// A symptom that only carries an earlier one on has no cause of its own.
	if !f.Match.Continues || f.Match.Strong {
		why = b.explainer.Explain(b.model, f.rule.Spec.Explain, &f.Match)
	}
	if !sameExplanation(&f.Why, &why) {
		f.Why = why
		b.touchFinding(f, true)
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
