package replay

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"aftershock.dev/aftershock/correlate"
	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

// Window narrows a replay. A zero time sets no limit.
type Window struct {
	// Since leaves out the incidents that had ended, and the signals, before it. Earlier records still feed the model.
	Since time.Time
	// Until ends the replay, so incidents are as they stood then.
	Until time.Time
}

// Result is what the correlator concluded from a recording.
type Result struct {
	// From and To are the part of the recording that the window covers.
	From, To time.Time
	// Incidents are in their final state, in the order in which they opened. None is withdrawn.
	Incidents []incident.Incident
	Health    incident.Health
}

// collectEvery is how often, in event time, ended incidents are taken from the engine, which keeps them for a day.
const collectEvery = time.Hour

// Correlate runs a new engine over the recording. The same recording, options and rules give the same result.
func (r *Recording) Correlate(ctx context.Context, opts correlate.Options, set *rules.Set, window Window) (Result, error) {
	result, err := correlateAll(ctx, r.stream(r.whole(), window.Until), opts, set, window)
	return r.dated(result, window), err
}

func (r *Recording) dated(result Result, window Window) Result {
	result.From, result.To = later(r.summary.From, window.Since), r.summary.To
	if !window.Until.IsZero() && window.Until.Before(result.To) {
		result.To = window.Until
	}
	return result
}

func correlateAll(ctx context.Context, all iter.Seq2[*observation.Observation, error], opts correlate.Options, set *rules.Set, window Window) (Result, error) {
	if onSignal := opts.OnSignal; onSignal != nil {
		opts.OnSignal = func(signal rules.Signal) {
			if !signal.Time.Before(window.Since) {
				onSignal(signal)
			}
		}
	}
	engine, err := correlate.New(opts, set)
	if err != nil {
		return Result{}, err
	}
	latest := make(map[string]incident.Incident)
	collect := func(snapshots []incident.Incident) {
		for _, one := range snapshots {
			if one.State == incident.Withdrawn || (one.ResolvedAt != nil && one.ResolvedAt.Before(window.Since)) {
				delete(latest, one.ID)
			} else {
				latest[one.ID] = one
			}
		}
	}
	var due time.Time
	for o, err := range all {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return Result{}, err
		}
		if o.Time.After(due) {
			collect(engine.Updates())
			due = o.Time.Add(collectEvery)
		}
		if err := engine.Observe(o); err != nil {
			return Result{}, err
		}
	}
	collect(engine.Updates())
	collect(engine.Incidents())

	return Result{Health: engine.Health(), Incidents: slices.SortedFunc(maps.Values(latest), func(a, b incident.Incident) int {
		return cmp.Or(a.OpenedAt.Compare(b.OpenedAt), cmp.Compare(a.ID, b.ID))
	})}, nil
}
