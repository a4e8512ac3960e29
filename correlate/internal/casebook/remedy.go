package casebook

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/explain"
	"aftershock.dev/aftershock/correlate/internal/model"
)

const (
	// remedyGrace is how long a remedy gets to work before the incident says that it has not.
	remedyGrace = 20 * time.Second
	maxRemains  = 5
)

// followRemedies notes attempts to undo the cause or its effects, and says when one has not helped.
func (b *Book) followRemedies(c *caseFile) {
	source, lead := b.findings[c.Source], b.findings[c.Lead]
	if source == nil || c.ResolvedBy != nil {
		return
	}
	news := false
	for _, change := range append([]*model.Change{source.Why.Cause}, source.Why.Effects...) {
		remedy := b.undoer(change)
		// In a fight every write undoes another, and none is a remedy.
		if remedy == nil || remedy.Fight != nil && lead.Match.Samples[0].Change.Contested != "" {
			continue
		}
		news = c.develop("remedy/"+remedy.ID, remedy.Time, incident.Remedy, sentence(remedy)) || news
		due := remedy.Time.Add(remedyGrace)
		// A signal from after the grace proves it at once. A state that still stands must wait for its source.
		failing := slices.ContainsFunc(c.Members, func(id string) bool {
			f := b.findings[id]
			return f.Rule == lead.Rule && f.presentAt(due) && (b.head.Now.After(due) || f.Match.Latest.Time.After(due))
		})
		if failing && !lead.rule.Spec.Risk {
			news = c.develop("failed/"+remedy.ID, due, incident.Remedy, b.stillFailing(source, change, remedy)) || news
		}
	}
	if news {
		b.announce(c)
	}
}

// undoer finds the later change that took one back.
func (b *Book) undoer(change *model.Change) *model.Change {
	later := slices.DeleteFunc(b.model.Get(change.Ref).Changes(), func(c *model.Change) bool { return !c.Time.After(change.Time) })
	if change.Rollout != nil {
		if i := slices.IndexFunc(later, func(c *model.Change) bool { return c.Rollout != nil && c.Rollout.Rollback }); i >= 0 {
			return later[i]
		}
	}
	return explain.Undoer(change, later)
}

func (b *Book) stillFailing(source *finding, change, remedy *model.Change) string {
	text := fmt.Sprintf("Still failing %s after %s", remedyGrace, remedy.Summary())
	if change.Rollout == nil || len(source.Why.Effects) == 0 {
		return text + "."
	}
	var remains []string
	writes := b.model.RecentChanges(change.Time, remedy.Time)
	for _, write := range slices.Concat(source.Why.Effects, writes) {
		undone := b.undoer(write)
		own := write.Writer() == source.Why.Effects[0].Writer() && (undone == nil || undone.Time.After(remedy.Time.Add(remedyGrace)))
		if own && !slices.Contains(remains, write.Summary()) {
			remains = append(remains, write.Summary())
		}
	}
	if len(remains) == 0 {
		return text + "."
	}
	if extra := len(remains) - maxRemains; extra > 0 {
		remains = append(remains[:maxRemains], fmt.Sprintf("and %d more", extra))
	}
	version := "replaced"
	if remedy.Rollout != nil && remedy.Rollout.Rollback {
		version = "rolled-back"
	}
	return text + ". These writes by the " + version + " version remain: " + strings.Join(remains, "; ") + "."
}

// sentence says what happened and who did it.
func sentence(c *model.Change) string {
	if c.By.Actor == "" {
		return c.Summary() + "."
	}
	return c.Summary() + " by " + c.By.Actor + "."
}
