package casebook

import (
	"cmp"
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/explain"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// followSlack lets a symptom follow from one that shows a little later, as a Service empties before its pods report.
const followSlack = 30 * time.Second

// group is the findings that make one incident.
type group struct {
	members []*finding
	// lead gives the title and advice, and source the cause. Source is nil where there is none.
	lead, source *finding
}

// grouping works out which findings belong together. It depends on the findings alone, and not on how they came.
type grouping struct {
	all    []*finding
	parent map[*finding]*finding
	// upstream holds, for each finding, those that it follows from.
	upstream   map[*finding][]*finding
	superseded map[*finding]bool
}

func (b *Book) groups() []group {
	g := &grouping{
		all: b.sortedFindings(), parent: map[*finding]*finding{},
		upstream: map[*finding][]*finding{}, superseded: map[*finding]bool{},
	}
	byRule, byBreak := map[string][]*finding{}, map[explain.Need][]*finding{}
	byCause, byKey, byCase := map[string][]*finding{}, map[string]*finding{}, map[string]*finding{}
	for _, f := range g.all {
		byRule[f.Rule] = append(byRule[f.Rule], f)
		for _, broken := range f.Breaks {
			byBreak[broken] = append(byBreak[broken], f)
		}
	}
	for _, f := range g.all {
		if previous := byKey[f.ruleKey()]; previous != nil && f.Match.Continues && !hasNewCause(f, previous) {
			g.follow(f, previous)
		}
		byKey[f.ruleKey()] = f
		if f.Match.Final && f.Case != "" { // What can no longer change stays where it is.
			g.join(f, cmp.Or(byCase[f.Case], f))
			byCase[f.Case] = f
		}
		if f.rule.Spec.Risk {
			continue
		}
		g.joinSuperseded(f, byRule)
		g.joinUpstream(f, byBreak, byRule)
		if cause := f.Why.Cause; cause != nil {
			if i := slices.IndexFunc(byCause[cause.ID], func(other *finding) bool { return overlap(f, other) }); i >= 0 {
				g.join(f, byCause[cause.ID][i])
			}
			byCause[cause.ID] = append(byCause[cause.ID], f)
		}
	}
	return g.collect()
}

// overlap reports whether two findings were ever open together.
func overlap(a, b *finding) bool { return a.openAt(b.Match.Fired) && b.openAt(a.Match.Fired) }

// hasNewCause reports whether f is linked to a change that was made after the other began.
func hasNewCause(f, other *finding) bool {
	cause := f.Why.Cause
	return cause != nil && f.Why.Confidence == incident.Linked && cause.Time.After(other.Match.BeganBy) &&
		(other.Why.Cause == nil || other.Why.Cause.ID != cause.ID)
}

func (g *grouping) joinSuperseded(f *finding, byRule map[string][]*finding) {
	for _, name := range f.rule.Spec.Supersedes {
		for _, general := range byRule[name] {
			shared := min(len(f.Key), len(general.Key))
			together := f.presentAt(general.Match.Began.Add(-followSlack/2)) && general.presentAt(f.Match.Began.Add(-followSlack/2))
			if together && slices.Equal(f.Key[:shared], general.Key[:shared]) {
				g.follow(f, general)
				g.follow(general, f)
				g.superseded[general] = g.superseded[general] || !refuted(f, f.Why.Cause)
			}
		}
	}
}

func (g *grouping) joinUpstream(f *finding, byBreak map[explain.Need][]*finding, byRule map[string][]*finding) {
	precedes := func(other *finding) bool {
		return other != f && !other.rule.Spec.Risk && !other.rule.Spec.Supporting && overlap(f, other) &&
			!other.Match.Began.After(f.Match.Began.Add(followSlack)) && other.presentAt(f.Match.Began.Add(-followSlack))
	}
	for _, need := range f.Why.Needs {
		for _, other := range byBreak[need] {
			// A workload's own state only restates its pods' trouble. Anything else may have a cause of its own.
			restates := model.IsWorkload(model.RefOf(f.Match.Samples[0])) && f.Match.Samples[0].Change.Verb == "" ||
				other.Match.Samples[0].Change.Verb != "" || need.Decisive() && !f.Match.Samples[0].Admission.Pods
			if precedes(other) && other.ruleKey() != f.ruleKey() && (restates || !f.Why.Strong() || !hasNewCause(f, other)) {
				g.follow(f, other)
			}
		}
	}
	for _, name := range f.rule.Spec.Follows {
		for _, other := range byRule[name] {
			if precedes(other) && !f.Why.Strong() {
				g.follow(f, other)
				break
			}
		}
	}
}

func (g *grouping) follow(f, from *finding) {
	g.upstream[f] = append(g.upstream[f], from)
	g.join(f, from)
}

func (g *grouping) join(a, b *finding) {
	if a, b = g.root(a), g.root(b); a != b {
		g.parent[a] = b
	}
}

func (g *grouping) root(f *finding) *finding {
	top := f
	for g.parent[top] != nil {
		top = g.parent[top]
	}
	if top != f {
		g.parent[f] = top
	}
	return top
}

func (g *grouping) collect() []group {
	var groups []group
	place := map[*finding]int{}
	for _, f := range g.all {
		i, known := place[g.root(f)]
		if !known {
			i, groups = len(groups), append(groups, group{})
			place[g.root(f)] = i
		}
		groups[i].members = append(groups[i].members, f)
	}
	for i := range groups {
		g.elect(&groups[i])
	}
	return groups
}

// elect picks a group's source and its lead. Only a finding that follows from no other can give the cause: what a
// later symptom is linked to is beside the point.
func (g *grouping) elect(gr *group) {
	heads := slices.DeleteFunc(slices.Clone(gr.members), func(f *finding) bool { return !g.isHead(f) || f.rule.Spec.Supporting })
	byStanding := func(a, b *finding) int {
		return cmp.Or(
			compareBool(b.rule.Spec.Supporting, a.rule.Spec.Supporting), cmp.Compare(a.severity().Rank(), b.severity().Rank()),
			compareBool(g.superseded[b], g.superseded[a]), compareBool(tellsWhy(a), tellsWhy(b)),
			compareBool(slices.Contains(heads, a), slices.Contains(heads, b)), b.Match.Fired.Compare(a.Match.Fired), compareFindings(b, a))
	}
	if explained := slices.DeleteFunc(slices.Clone(heads), func(f *finding) bool { return f.Why.Cause == nil }); len(explained) > 0 {
		gr.source = slices.MaxFunc(explained, func(a, b *finding) int {
			return cmp.Or(compareBool(a.Why.Confidence == incident.Linked, b.Why.Confidence == incident.Linked),
				compareBool(!hasNewCause(a, gr.members[0]), !hasNewCause(b, gr.members[0])), cmp.Compare(a.Why.Weight, b.Why.Weight), byStanding(a, b))
		})
	}
	gr.lead = slices.MaxFunc(gr.members, func(a, b *finding) int {
		return cmp.Or(compareBool(!refuted(a, gr.cause()), !refuted(b, gr.cause())), byStanding(a, b))
	})
	if gr.source != nil && gr.lead.Why.Cause != nil && gr.lead.Why.Cause.ID == gr.source.Why.Cause.ID {
		gr.source = gr.lead
	}
}

func (gr *group) cause() *model.Change {
	if gr.source == nil {
		return nil
	}
	return gr.source.Why.Cause
}

// isHead reports whether everything that a finding follows from also follows from it.
func (g *grouping) isHead(f *finding) bool {
	return !slices.ContainsFunc(g.upstream[f], func(from *finding) bool { return !g.reaches(from, f, map[*finding]bool{}) })
}

func (g *grouping) reaches(from, to *finding, seen map[*finding]bool) bool {
	if from == to || slices.Contains(g.upstream[from], to) {
		return true
	}
	seen[from] = true
	return slices.ContainsFunc(g.upstream[from], func(next *finding) bool { return !seen[next] && g.reaches(next, to, seen) })
}

// tellsWhy reports whether a symptom is nearer the fault than a count of missing pods or endpoints.
func tellsWhy(f *finding) bool {
	first := f.Match.Samples[0]
	return first.Admission.Outcome != "" || first.Kind != model.Service && !model.IsWorkload(model.RefOf(first))
}

// refuted reports whether a sequence was matched with changes of which none is the cause. Its title would mislead.
func refuted(f *finding, cause *model.Change) bool {
	changes := slices.ContainsFunc(f.Match.Earlier, func(s *rules.Signal) bool { return s.Change.Verb != "" })
	return changes && (cause == nil || !slices.ContainsFunc(f.Match.Earlier, func(s *rules.Signal) bool { return s.ID == cause.ID }))
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
