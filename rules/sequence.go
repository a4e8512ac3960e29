package rules

import (
	"cmp"
	"slices"
)

// verdict says whether the rest of a rule's sequence completes an episode of its symptom.
type verdict struct {
	Fired int64 `cbor:"1,keyasint,omitempty"`
	// Earlier holds every signal that can fill an earlier step of the match.
	Earlier []*Signal `cbor:"2,keyasint,omitempty"`
	// Resolved is when the rule's resolve condition was met.
	Resolved int64 `cbor:"3,keyasint,omitempty"`
}

// judge matches episodes of one key against the moments of the rule's other steps.
type judge struct {
	rule *Rule
	// moments is indexed by step, and sorted.
	moments   [][]moment
	watermark int64
	// timer is the earliest end of a wait for absence that the watermark has not reached.
	timer int64
}

// position is one moment of one step.
type position struct{ step, moment int }

// verdict finds the earliest completion.
func (j *judge) verdict(e *episode) verdict {
	var best verdict
	for _, m := range e.Moments {
		if best.Fired != 0 && m.At >= best.Fired {
			break
		}
		if v := j.complete(e, m); v.Fired != 0 && (best.Fired == 0 || v.Fired < best.Fired) {
			best = v
		}
	}
	return best
}

// complete tries every start for a sequence whose symptom is met at last.
func (j *judge) complete(e *episode, last moment) verdict {
	head := j.nextPresent(-1)
	if head == j.rule.symptom.index {
		return verdict{Fired: j.finish(head, last, last)}
	}
	search := chainSearch{judge: j, episode: e, last: last, known: map[position]bool{}}
	var fired int64
	var heads []position
	for i, first := range j.moments[head] {
		if last.At-first.At > j.rule.within || !search.leads(position{head, i}) {
			continue
		}
		switch at := j.finish(head, first, last); {
		case at == 0:
		case fired == 0 || at < fired:
			fired, heads = at, []position{{head, i}}
		case at == fired:
			heads = append(heads, position{head, i})
		}
	}
	return verdict{Fired: fired, Earlier: search.signals(heads)}
}

// finish applies what depends on both ends of a chain: absence before and after it, and until. It gives the time of
// the match, or zero.
func (j *judge) finish(head int, first, last moment) int64 {
	r, end := j.rule, last.At
	if j.anyAbsent(0, head, last.At-r.within-1, first.At) {
		return 0
	}
	waits := r.symptom.index < len(r.sequence)-1
	if waits {
		end = max(end, first.At+r.within)
		if j.anyAbsent(r.symptom.index+1, len(r.sequence), last.At, end+1) {
			return 0
		}
	}
	if r.until != nil && j.firstBetween(r.until.index, first.At-r.steps[head].hold, end+1) != 0 {
		return 0
	}
	if waits && end > j.watermark {
		j.timer = min(j.timer, end)
		return 0
	}
	return end
}

// nextPresent finds the first step after the given one that is not absent.
func (j *judge) nextPresent(step int) int {
	for step++; j.rule.sequence[step].absent; {
		step++
	}
	return step
}

// anyAbsent reports whether one of the steps from..to, exclusive of to, was met strictly between two times.
func (j *judge) anyAbsent(from, to int, after, before int64) bool {
	for step := from; step < to; step++ {
		if j.firstBetween(step, after, before) != 0 {
			return true
		}
	}
	return false
}

func (j *judge) firstBetween(step int, after, before int64) int64 {
	moments := j.moments[step]
	i, _ := slices.BinarySearchFunc(moments, after+1, func(m moment, at int64) int { return cmp.Compare(m.At, at) })
	if i < len(moments) && moments[i].At < before {
		return moments[i].At
	}
	return 0
}

// chainSearch finds the moments of earlier steps that lead on to one moment of the symptom.
type chainSearch struct {
	*judge
	episode *episode
	last    moment
	known   map[position]bool
}

func (c *chainSearch) leads(from position) bool {
	result, known := c.known[from]
	if known {
		return result
	}
	if next := c.nextPresent(from.step); next == c.rule.symptom.index {
		// What came after the symptom began fills no earlier step.
		m, began := c.moments[from.step][from.moment], c.episode.Samples[0].Signal
		result = m.At <= max(c.episode.Began, began.latest()) && m.Signal.ID != began.ID && m.Signal.ID != c.last.Signal.ID &&
			!c.anyAbsent(from.step+1, next, m.At, c.last.At)
	} else {
		result = len(c.successors(from)) > 0
	}
	c.known[from] = result
	return result
}

// successors lists the moments of the next earlier step through which a moment leads on.
func (c *chainSearch) successors(from position) []position {
	next, m := c.nextPresent(from.step), c.moments[from.step][from.moment]
	if next == c.rule.symptom.index {
		return nil
	}
	var found []position
	for i, later := range c.moments[next] {
		ordered := cmp.Or(cmp.Compare(m.At, later.At), cmp.Compare(m.Signal.ID, later.Signal.ID)) < 0 && m.Signal.ID != later.Signal.ID
		if ordered && !c.anyAbsent(from.step+1, next, m.At, later.At) && c.leads(position{next, i}) {
			found = append(found, position{next, i})
		}
	}
	return found
}

// signals lists the signals of all chains from the given heads, step by step.
func (c *chainSearch) signals(level []position) []*Signal {
	var signals []*Signal
	for len(level) > 0 {
		var next []position
		for _, at := range level {
			signals = append(signals, c.moments[at.step][at.moment].Signal)
			next = append(next, c.successors(at)...)
		}
		slices.SortFunc(next, func(a, b position) int { return cmp.Compare(a.moment, b.moment) })
		level = slices.Compact(next)
	}
	return signals
}
