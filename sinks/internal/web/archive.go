package web

import (
	"context"
	"slices"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks/internal/deliver"
)

// Archive is the destination that keeps incidents in the ledger, so that a link opens after the correlator has
// let its incident go, and in a process that does not hold its cluster.
type Archive struct{ Ledger deliver.Ledger }

// Name implements deliver.Destination.
func (Archive) Name() string { return "pages" }

func (a Archive) load(ctx context.Context, id string) (*deliver.Record[incident.Incident], error) {
	return deliver.Load[incident.Incident](ctx, a.Ledger, deliver.Key("page", id))
}

// Step implements deliver.Destination. It writes a snapshot only if that has news, not for its counts.
func (a Archive) Step(ctx context.Context, queue []*deliver.Task) error {
	task := queue[0]
	record, err := a.load(ctx, task.Incident.ID)
	if err != nil {
		return err
	}
	var ending deliver.Ending
	ending.Note(&record.Value)
	sameKey := func(a, b deliver.Item) bool { return a.Key == b.Key }
	if !ending.Stale(task.Incident) && !slices.EqualFunc(ending.Items(&record.Value), ending.Items(task.Incident), sameKey) {
		if err := task.Begin(); err != nil {
			return err
		}
		record.Value = *task.Incident
		if err := record.Save(ctx); err != nil {
			return err
		}
	}
	task.Finish()
	return nil
}
