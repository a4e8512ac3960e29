package explain

import (
	"slices"

	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// fromChange explains a symptom that is itself a run of writes: a fight over a field, or deletions.
func (s *search) fromChange(signal *rules.Signal) {
	c := s.model.ChangeOf(signal)
	switch {
	case c == nil:
	case c.Fight != nil:
		s.fight(c)
	default:
		s.deletion(c)
	}
}

// fight weighs each side's first write. Whoever struck first departed from what stood, and is the likelier cause,
// the more so after a release. Whoever only puts a standing value back is not to blame, release or none.
func (s *search) fight(flip *model.Change) {
	if !s.once("fight", flip.Ref) {
		return
	}
	var writers []string
	var stood string
	for _, c := range s.model.Get(flip.Ref).Changes() {
		write, contests := c.Find(flip.Fight.Path)
		if !contests || c.Verb != model.Update || flip.Time.Sub(c.Time) > s.model.Lookback || !s.before(c) || slices.Contains(writers, c.Writer()) {
			continue
		}
		v := verdict{weight: possible, factor: s.once("writer", model.Ref{Name: c.Writer()})}
		switch released := rolloutBehind(s.model, c) != nil; {
		case len(writers) == 0 && released:
			v.weight, stood = certain, write.Old
		case len(writers) == 0:
			v.weight, stood = plausible, write.Old
		case released && (stood == "" || write.New != stood):
			v.weight = probable
		}
		if !v.factor {
			v.weight -= 0.05 // The same writer, on one more object.
		}
		writers = append(writers, c.Writer())
		s.propose(c, "it is one side of the fight over "+rules.FieldName(flip.Fight.Path), v)
	}
	if flip.Fight.Path != "spec.replicas" {
		return
	}
	for _, autoscaler := range s.model.List(model.Autoscaler, flip.Ref.Namespace) {
		if slices.Contains(autoscaler.Spec().Targets, flip.Ref) {
			s.weigh(autoscaler.Ref, "it sets the replicas of "+flip.Ref.String(), tightens)
		}
	}
}

// deletion blames the first write of the run, or a change to the application that its object belonged to.
func (s *search) deletion(c *model.Change) {
	if c.Ref.Kind == model.Node && s.once("deletion", c.Ref) {
		for _, earlier := range s.model.Get(c.Ref).Changes() {
			for _, d := range earlier.Diff {
				if earlier.Verb == model.Update && s.once(d.Path, model.Ref{Kind: model.Node}) {
					s.need(fieldNeed(model.Node, d.Path))
				}
			}
		}
	}
	if c.ID != s.match.Samples[0].ID {
		return
	}
	s.propose(c, "it is the first of these writes", verdict{weight: plausible})
	if c.Origin.ArgoCD == "" && c.Origin.Flux == "" {
		return
	}
	for _, other := range s.model.RecentChanges(c.Time.Add(-s.model.Lookback), c.Time) {
		qualified := other.Ref.Namespace + "/" + other.Ref.Name
		argo := other.Ref.Kind == "Application" && other.Ref.Name == c.Origin.ArgoCD
		if flux := other.Ref.Group != "" && qualified == c.Origin.Flux; argo || flux {
			s.weigh(other.Ref, "it manages "+c.Ref.String(), specChange)
		}
	}
}
