package sinks_test

import (
	"context"
	"maps"
	"slices"
	"sync"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
)

// cluster stands for a correlator: its outbox, its state and its stream of decisions.
type cluster struct {
	wake chan struct{}

	mu             sync.Mutex
	known, pending map[string]incident.Incident
	silences       []incident.Silence
	health         []incident.Health
	decisions      []observation.Control
	// decide, if set, is what the stream does with a decision.
	decide func(observation.Control) error
}

func newCluster() *cluster {
	return &cluster{
		wake: make(chan struct{}, 1), known: map[string]incident.Incident{}, pending: map[string]incident.Incident{},
		health: []incident.Health{{Cluster: "prod"}},
	}
}

func (c *cluster) offer(snapshots ...incident.Incident) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, inc := range snapshots {
		inc.Revision = c.known[inc.ID].Revision + 1
		c.known[inc.ID], c.pending[inc.ID] = inc, inc
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *cluster) sorted(incidents map[string]incident.Incident) []incident.Incident {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []incident.Incident
	for _, id := range slices.Sorted(maps.Keys(incidents)) {
		all = append(all, incidents[id])
	}
	return all
}

func (c *cluster) waiting() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.pending)
}

func (c *cluster) Pending() ([]incident.Incident, error) { return c.sorted(c.pending), nil }

func (c *cluster) Done(id string, revision int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending[id].Revision == revision {
		delete(c.pending, id)
	}
	return nil
}

func (c *cluster) Incidents(context.Context) ([]incident.Incident, error) {
	return c.sorted(c.known), nil
}
func (c *cluster) Silences(context.Context) ([]incident.Silence, error) { return c.silences, nil }
func (c *cluster) Health(context.Context) ([]incident.Health, error)    { return c.health, nil }

func (c *cluster) Control(_ context.Context, name string, control observation.Control) error {
	c.mu.Lock()
	c.decisions = append(c.decisions, control)
	decide := c.decide
	c.mu.Unlock()
	if decide == nil || name != "prod" {
		return failIf(name != "prod")
	}
	return decide(control)
}
