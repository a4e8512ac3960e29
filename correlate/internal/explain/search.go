package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// Weight says how well a change fits a symptom.
type Weight float64

// The weights. A change is named only from enough upwards.
const (
	irrelevant Weight = 0
	unlikely   Weight = 0.2
	enough     Weight = 0.38
	possible   Weight = 0.5
	plausible  Weight = 0.7
	likely     Weight = 0.8
	probable   Weight = 0.85
	// direct is for a change to the very sort of thing that decides the symptom, and atFault for the very field.
	direct  Weight = 0.9
	atFault Weight = 0.95
	certain Weight = 1

	// namedBonus is for a change whose object or new value the symptom's own message names.
	namedBonus Weight = 0.3
	// revertShare is what remains for a change that only restores what was there shortly before.
	revertShare Weight = 0.6
	// ageShare is what a change loses over the whole lookback. Nearness in time only breaks ties.
	ageShare = 0.1
	// watchSkew allows for informers of two kinds delivering a cause just after its effect.
	watchSkew = 500 * time.Millisecond
)

// keptCandidates bounds the memory that one search leaves to the next.
const keptCandidates = 256

// verdict is a change's weight, and where it is low, why.
type verdict struct {
	weight Weight
	doubt  string
	// factor puts the change in the chain even where another is the cause.
	factor bool
}

type candidate struct {
	verdict
	change *model.Change
	link   string
	score  float64
}

// search holds one explanation under way.
type search struct {
	model *model.Model
	hints rules.Explain
	match *rules.Match
	// text is everything that the symptom's samples say.
	text  string
	facts []incident.Step
	needs []Need
	// found holds each change's place among the candidates.
	found      map[*model.Change]int
	candidates []candidate
	visited    map[visit]bool
}

// visit is one sort of look at an object, or at a writer by its name.
type visit struct {
	sort string
	ref  model.Ref
}

// restart begins another explanation in the memory of the last.
func (s *search) restart(m *model.Model, hints rules.Explain, match *rules.Match) {
	var text strings.Builder
	for _, signal := range match.Samples {
		if signal.Change.Verb == "" {
			text.WriteString(signal.Text)
			text.WriteByte('\n')
		}
	}
	if s.found == nil || len(s.found)+len(s.visited) > keptCandidates {
		*s = search{found: map[*model.Change]int{}, visited: map[visit]bool{}}
	}
	clear(s.found)
	clear(s.visited)
	*s = search{model: m, hints: hints, match: match, text: text.String(), found: s.found, candidates: s.candidates[:0], visited: s.visited}
}

// from starts at what one signal shows to be failing.
func (s *search) from(signal *rules.Signal) {
	ref := model.RefOf(signal)
	switch {
	case signal.Type == rules.TypeIncident:
	case signal.Change.Verb != "":
		s.fromChange(signal)
	case signal.Type == rules.TypeDNS || signal.Labels[model.ProbeLabel] != "":
		s.fromDNS(signal)
	case signal.Admission.Outcome != "":
		s.fromAdmission(signal)
	case signal.State.Deadlock:
		s.webhookSettings(signal)
	case signal.Type == rules.TypeRequest:
		s.fromClient(signal)
	case signal.State.Unschedulable || signal.Event.Reason == "FailedScheduling":
		s.fromUnschedulable(signal)
	case signal.State.Dropped > 0:
		s.fromDropped(signal)
	case ref.Kind == model.Service && ref.Group == "":
		s.service(ref, false)
	case signal.Workload != "":
		s.fromWorkload(signal)
	default:
		s.weigh(ref, "it is what is failing", specChange)
	}
}

// once reports whether this is the first visit of its sort to an object.
func (s *search) once(sort string, ref model.Ref) bool {
	key := visit{sort, ref}
	first := !s.visited[key]
	s.visited[key] = true
	return first
}

func (s *search) follows(via string) bool {
	return len(s.hints.Via) == 0 || slices.Contains(s.hints.Via, via)
}

// before reports whether a change was made no later than the symptom began.
func (s *search) before(c *model.Change) bool {
	limit := s.match.BeganBy
	if c.By.Actor == "" {
		limit = limit.Add(watchSkew)
	}
	return !c.Time.After(limit)
}

// weigh judges the changes to one object that still stood when the symptom began.
func (s *search) weigh(ref model.Ref, link string, judge func(*model.Change) verdict) {
	var room [64]*model.Change
	changes := slices.DeleteFunc(s.model.Get(ref).AppendChanges(room[:0]), func(c *model.Change) bool { return !s.before(c) })
	for i, c := range changes {
		standing := len(s.hints.Standing) > 0 && c.Verb == model.Update && c.Touches(s.hints.Standing...)
		old := s.match.Began.Sub(c.Time) > s.model.Lookback
		if old && !standing {
			continue
		}
		v := judge(c)
		switch {
		case v.weight == irrelevant:
			continue
		case Undoer(c, changes[i+1:]) != nil:
			v = verdict{weight: unlikely / 2, doubt: "it had been undone before the symptom began"}
		case old:
			v = verdict{weight: enough, factor: true}
		case v.weight >= enough && s.named(c):
			v.weight += namedBonus
		case v.weight >= enough && s.reverts(c, changes[:i]):
			v.weight, v.doubt = v.weight*revertShare, "it only restored what was there before"
		}
		v.factor = v.factor || standing && v.weight >= enough
		s.propose(c, link, v)
	}
}

func (s *search) propose(c *model.Change, link string, v verdict) {
	at, known := s.found[c]
	if !known {
		at, s.candidates = len(s.candidates), append(s.candidates, candidate{})
		s.found[c] = at
	} else if s.candidates[at].weight >= v.weight {
		return
	}
	age := min(float64(s.match.Began.Sub(c.Time))/float64(s.model.Lookback), 1)
	s.candidates[at] = candidate{verdict: v, change: c, link: link, score: float64(v.weight) * (1 - ageShare*age)}
}

func (s *search) ranked() []*candidate {
	ranked := make([]*candidate, len(s.candidates))
	for i := range ranked {
		ranked[i] = &s.candidates[i]
	}
	slices.SortFunc(ranked, func(a, b *candidate) int {
		if (a.weight >= enough) != (b.weight >= enough) {
			return cmp.Compare(b.weight, a.weight)
		}
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return model.CompareChanges(b.change, a.change)
	})
	return ranked
}

// fact puts something in the chain that is so without anyone having changed it lately.
func (s *search) fact(ref model.Ref, at time.Time, summary string) {
	id := "fact/" + ref.Kind + "/" + ref.Namespace + "/" + ref.Name
	if !slices.ContainsFunc(s.facts, func(step incident.Step) bool { return step.ID == id }) {
		change := incident.Change{ID: id, Time: at.UTC(), Object: model.Public(ref), Summary: summary}
		s.facts = append(s.facts, incident.Step{Change: change, Role: incident.RoleFactor})
	}
}

func (s *search) quotes(name string) bool { return strings.Contains(s.text, `"`+name+`"`) }

// named reports whether the symptom's messages quote something that a change deleted, or a value that it set.
func (s *search) named(c *model.Change) bool {
	if c.Verb == model.Delete {
		return s.quotes(c.Ref.Name) && strings.Contains(s.text, "not found")
	}
	return c.Verb == model.Update && slices.ContainsFunc(c.Diff, func(d incident.Diff) bool { return len(d.New) > 3 && s.quotes(d.New) })
}

// reverts reports whether a change undid a recent one.
func (s *search) reverts(c *model.Change, earlier []*model.Change) bool {
	if c.Rollout != nil && c.Rollout.Rollback {
		return true
	}
	return c.Verb == model.Update && slices.ContainsFunc(earlier, func(e *model.Change) bool {
		restores := func(d incident.Diff) bool { undone, ok := c.Find(d.Path); return ok && undone.New == d.Old }
		return e.Exact && e.Verb == model.Update && c.Time.Sub(e.Time) <= s.model.Lookback && len(e.Diff) > 0 && all(e.Diff, restores)
	})
}

// Undoer finds the later change after which nothing of c remained, or nil.
func Undoer(c *model.Change, later []*model.Change) *model.Change {
	left := append(make([]incident.Diff, 0, 8), c.Diff...)
	for _, next := range later {
		switch {
		case c.Verb == model.Delete && next.Verb == model.Create, c.Verb != model.Delete && next.Verb == model.Delete:
			return next
		case c.Verb == model.Update && c.Rollout != nil && next.Rollout != nil && next.Rollout.Rollback && !next.Exact:
			return next
		case c.Verb == model.Update && len(c.Diff) > 0:
			left = slices.DeleteFunc(left, func(d incident.Diff) bool {
				_, overwritten := next.Find(d.Path)
				return overwritten && !isText(d) || overwritten && restored(d, next)
			})
			if len(left) == 0 {
				return next
			}
		}
	}
	return nil
}

// isText reports a value that is a whole document, in which a later edit may have left the earlier one standing.
func isText(d incident.Diff) bool { return strings.HasPrefix(d.Path, "data[") }

func restored(d incident.Diff, by *model.Change) bool {
	later, _ := by.Find(d.Path)
	return later.New == d.Old
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// onlyMetadata reports whether an update is known to have touched nothing but labels and annotations.
func onlyMetadata(c *model.Change) bool {
	return c.Verb == model.Update && len(c.Diff) > 0 && all(c.Diff, func(d incident.Diff) bool { return strings.HasPrefix(d.Path, "metadata.") })
}

// specChange judges a change to an object whose whole spec bears on the symptom.
func specChange(c *model.Change) verdict {
	switch {
	case c.Verb == model.Delete:
		return verdict{weight: certain}
	case onlyMetadata(c):
		return verdict{weight: unlikely, doubt: "it changed only labels or annotations"}
	}
	return verdict{weight: direct}
}

// scaled weighs the judgements of a link that is less sure.
func scaled(share Weight, judge func(*model.Change) verdict) func(*model.Change) verdict {
	return func(c *model.Change) verdict {
		v := judge(c)
		v.weight *= share
		return v
	}
}
