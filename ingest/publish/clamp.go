package publish

import (
	"slices"
	"time"

	"aftershock.dev/aftershock/ingest/observation"
)

const (
	// skewTolerance is how far ahead a clock may be and still be believed.
	skewTolerance = 2 * time.Second
	// maxBatchSpan is how long before the last of a batch another member can have happened: the audit webhook
	// gathers for 30 seconds.
	maxBatchSpan = time.Minute
)

// clamp returns the batch with nothing dated in the future, so that a clock that runs ahead cannot end windows for
// every other source. Such times move back together, the latest to now, which keeps a cause before its effect.
func (p *Publisher) clamp(batch []observation.Observation, now time.Time) []observation.Observation {
	limit := now.Add(skewTolerance)
	var latest time.Time
	var source observation.Source
	for i := range batch {
		o := &batch[i]
		if o.Time.After(latest) {
			latest, source = o.Time, o.Source
		}
		if o.Heartbeat != nil && o.Heartbeat.Through.After(latest) {
			latest, source = o.Heartbeat.Through, o.Source
		}
	}
	if !latest.After(limit) {
		return batch
	}
	p.clampLog.Do(func() {
		p.log.Warn("a source's clock is ahead of this one, so its times are moved back",
			"source", source, "ahead", latest.Sub(now).Round(time.Second).String())
	})
	// A clock that is only a little ahead has some of its batch believed, and the rest must stay after that.
	var believed time.Time
	for i := range batch {
		if t := batch[i].Time; !t.After(limit) && t.After(believed) && latest.Sub(t) <= maxBatchSpan {
			believed = t
		}
	}
	back := func(t time.Time) time.Time {
		before := latest.Sub(t)
		switch {
		case !t.After(limit):
			return t
		case before > maxBatchSpan:
			return now
		}
		moved := now.Add(-before)
		if squeezed := believed.Add(t.Sub(believed) / 1000); squeezed.After(moved) {
			return squeezed
		}
		return moved
	}
	batch = slices.Clone(batch)
	for i := range batch {
		o := &batch[i]
		ahead := o.Time.After(limit)
		o.Time = back(o.Time)
		if o.Heartbeat != nil && o.Heartbeat.Through.After(limit) {
			ahead = true
			o.Heartbeat = &observation.Heartbeat{Through: back(o.Heartbeat.Through), Problem: o.Heartbeat.Problem}
		}
		if ahead {
			p.clamped.Add(1)
		}
	}
	return batch
}
