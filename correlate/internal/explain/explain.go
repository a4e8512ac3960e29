// Package explain finds the change behind a symptom. From the failing object it walks the model's links to what
// that depends on, weighs the recent changes there by what they can break, and names the best one if it is good enough.
package explain

import (
	"cmp"
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

const (
	maxSuspects = 6
	maxHops     = 3
	maxPeers    = 5
	// closeCall is the share of the best score above which another change is about as likely.
	closeCall = 0.9
)

// Explanation is why a match happened. Its Cause is nil when no change is to blame.
type Explanation struct {
	Cause      *model.Change       `cbor:"1,keyasint,omitempty"`
	Confidence incident.Confidence `cbor:"2,keyasint,omitempty"`
	Weight     Weight              `cbor:"3,keyasint,omitempty"`
	// Effects are the writes that lead from the cause to the failing object, in order.
	Effects []*model.Change `cbor:"4,keyasint,omitempty"`
	// Chain holds the cause, its effects and the factors, without the symptom.
	Chain    []incident.Step    `cbor:"5,keyasint,omitempty"`
	Suspects []incident.Suspect `cbor:"6,keyasint,omitempty"`
	// Rival is the summary of a change that is about as likely as the cause.
	Rival string `cbor:"7,keyasint,omitempty"`
	// Needs lists what must work for the symptom to be absent.
	Needs []Need `cbor:"8,keyasint,omitempty"`
	// Peers are the writes by which the cause's writer did the same to other objects that the symptom depends on.
	Peers []*model.Change `cbor:"9,keyasint,omitempty"`
}

// Strong reports whether the cause is linked, and of a sort that is likely to break just this.
func (e *Explanation) Strong() bool { return e.Confidence == incident.Linked && e.Weight >= probable }

// Explainer looks for causes. Its zero value is ready, and it is not safe for concurrent use.
type Explainer struct{ search search }

// Explain looks for the cause of a match.
func (x *Explainer) Explain(m *model.Model, hints rules.Explain, match *rules.Match) Explanation {
	s := &x.search
	s.restart(m, hints, match)
	if !slices.Contains(hints.Via, rules.ViaNone) {
		for _, signal := range match.Samples {
			s.from(signal)
		}
	}
	ranked := s.ranked()
	var e Explanation
	if len(ranked) > 0 && ranked[0].weight >= enough {
		s.blame(&e, ranked)
	} else if suspect := s.onTiming(); suspect != nil {
		e.Cause, e.Confidence = suspect, incident.Timing
		e.Chain = []incident.Step{{Change: suspect.Public(), Role: incident.RoleCause, Link: "the symptom began soon after it; nothing else links them"}}
	}
	s.addFactors(&e, ranked)
	s.addSuspects(&e, ranked)
	slices.SortStableFunc(e.Chain, func(a, b incident.Step) int { return a.Time.Compare(b.Time) })
	e.Needs = s.needs
	return e
}

// blame names the best candidate, or the rollout of the workload that wrote it.
func (s *search) blame(e *Explanation, ranked []*candidate) {
	best := ranked[0]
	e.Cause, e.Confidence, e.Weight = best.change, incident.Linked, best.weight
	e.Chain = []incident.Step{{Change: best.change.Public(), Link: best.link}}
	s.need(objectNeed(best.change.Ref))
	for range maxHops {
		rollout := rolloutBehind(s.model, e.Cause)
		if rollout == nil {
			break
		}
		link := "the new version's service account made the next change"
		if e.Cause.By.Actor == "" {
			link = "the next change's field manager has this workload's name (a hint: there is no audit record)"
		}
		e.Chain[0].Role = incident.RoleEffect
		e.Chain = slices.Insert(e.Chain, 0, incident.Step{Change: rollout.Public(), Link: link})
		e.Cause, e.Effects = rollout, slices.Insert(e.Effects, 0, e.Cause)
	}
	e.Chain[0].Role = incident.RoleCause
	for _, other := range ranked[1:] {
		if other.weight >= enough && same(other.change, best.change) && len(e.Peers) < maxPeers {
			e.Peers = append(e.Peers, other.change)
		}
	}
	for _, other := range ranked[1:] {
		alike := other.change.Writer() == best.change.Writer() && other.change.Ref.Kind == best.change.Ref.Kind || other.change.Ref == best.change.Ref
		if !alike && !other.factor && other.score >= best.score*closeCall && other.change != e.Cause && s.match.Samples[0].Change.Verb == "" {
			e.Rival = other.change.Summary()
			return
		}
	}
}

// same reports whether one writer did the same to two objects of a kind, within a minute.
func same(a, b *model.Change) bool {
	return a.Ref != b.Ref && a.Ref.Kind == b.Ref.Kind && a.Verb == b.Verb && a.Writer() == b.Writer() && a.Rollout == nil && len(a.Diff) > 0 &&
		a.Time.Sub(b.Time).Abs() < time.Minute && slices.EqualFunc(a.Diff, b.Diff, func(x, y incident.Diff) bool { return x.Path == y.Path && x.New == y.New })
}

// rolloutBehind finds the rollout of the workload that made a change, if it had just rolled out.
func rolloutBehind(m *model.Model, c *model.Change) *model.Change {
	// A change that brings its own commit or reason was only delivered by its writer.
	if c.Verb == model.Update && c.Touches("kubernetes.io/change-cause", "helm.sh/chart", "commit") {
		return nil
	}
	var latest *model.Change
	for _, writer := range m.Writers(c.By, c.Manager) {
		for _, r := range slices.Backward(m.Get(writer).Changes()) {
			if writer == c.Ref || r.Rollout == nil || r.Rollout.Restart || r.Time.After(c.Time) {
				continue
			}
			if !r.Rollout.Rollback && c.Time.Sub(r.Time) <= m.Lookback && (latest == nil || r.Time.After(latest.Time)) {
				latest = r
			}
			break
		}
	}
	return latest
}

// onTiming picks among the changes that filled the rule's earlier steps: a new image first, then the latest.
func (s *search) onTiming() *model.Change {
	var best *model.Change
	rank := func(c *model.Change) int {
		switch {
		case c.Rollout == nil:
			return 1
		case c.Rollout.Restart, c.Rollout.Rollback:
			return 0
		case c.Rollout.NewImage:
			return 2
		}
		return 1
	}
	for _, signal := range s.match.Earlier {
		c := s.model.ChangeOf(signal)
		if c == nil {
			continue
		}
		since := slices.DeleteFunc(s.model.Get(c.Ref).Changes(), func(later *model.Change) bool { return !later.Time.After(c.Time) || !s.before(later) })
		if Undoer(c, since) == nil && (best == nil || cmp.Or(cmp.Compare(rank(c), rank(best)), model.CompareChanges(c, best)) > 0) {
			best = c
		}
	}
	return best
}

func (e *Explanation) names(id string) bool {
	return slices.ContainsFunc(e.Chain, func(step incident.Step) bool { return step.ID == id })
}

// addFactors puts in the chain what else it took: other changes, and facts that stand.
func (s *search) addFactors(e *Explanation, ranked []*candidate) {
	const maxFactors = 4
	added := 0
	for _, c := range ranked {
		if c.factor && !e.names(c.change.ID) && added < maxFactors {
			e.Chain = append(e.Chain, incident.Step{Change: c.change.Public(), Role: incident.RoleFactor, Link: c.link})
			added++
		}
	}
	for _, signal := range s.match.Earlier {
		if signal.Change.Verb == "" && e.Cause == nil && added < maxFactors {
			s.fact(model.RefOf(signal), signal.Time, signal.Text)
			added++
		}
	}
	e.Chain = append(e.Chain, s.facts...)
}

// addSuspects lists the changes that were weighed, and then the nearest ones that no link leads to.
func (s *search) addSuspects(e *Explanation, ranked []*candidate) {
	add := func(c *model.Change, reason string) {
		listed := func(other incident.Suspect) bool { return other.ID == c.ID || other.Summary == c.Summary() }
		if len(e.Suspects) < maxSuspects && !slices.ContainsFunc(e.Suspects, listed) && !e.names(c.ID) {
			public := c.Public()
			public.Diff = public.Diff[:min(len(public.Diff), 5)]
			e.Suspects = append(slices.Grow(e.Suspects, maxSuspects-len(e.Suspects)), incident.Suspect{Change: public, Reason: reason})
		}
	}
	var chained []*model.Change
	for _, c := range ranked {
		switch {
		case e.names(c.change.ID):
			chained = append(chained, c.change)
		case len(e.Suspects) == maxSuspects, slices.ContainsFunc(chained, func(told *model.Change) bool { return same(told, c.change) }):
		case c.change.Summary() == e.Rival:
			add(c.change, "about as likely: "+c.link)
		case c.weight > 0:
			add(c.change, cmp.Or(c.doubt, "less likely, though "+c.link))
		}
	}
	for _, signal := range slices.Backward(s.match.Earlier) {
		if c := s.model.ChangeOf(signal); c != nil {
			add(c, "it fits the rule by its timing, but nothing links it to the symptom")
		}
	}
	const nearby = 2 * time.Minute
	if len(e.Suspects) >= maxSuspects/2 {
		return
	}
	for _, c := range slices.Backward(s.model.RecentChanges(s.match.Began.Add(-nearby), s.match.BeganBy)) {
		own := slices.ContainsFunc(s.match.Samples, func(signal *rules.Signal) bool { return signal.Change.Verb != "" && model.RefOf(signal) == c.Ref })
		_, weighed := s.found[c]
		switch {
		case len(e.Suspects) >= maxSuspects/2:
			return
		case weighed || own || c.Automatic() || c.Ref.Kind == model.Pod:
		case len(e.Effects) > 0 && c.Writer() == e.Effects[0].Writer():
			add(c, "the new version wrote it too, but nothing links it to this symptom")
		default:
			add(c, "near in time, but nothing links it to this symptom")
		}
	}
}
