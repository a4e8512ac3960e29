package source

import (
	"context"

	"aftershock.dev/aftershock/ingest/observation"
)

// batchSize is the most that one publish carries, and half of what a Queue holds.
const batchSize = 1000

// Queue publishes observations in the order in which they were put, in batches as large as have gathered.
// It is bounded: when it is full, Put waits. What it holds when Run ends is not published, so a source
// must be able to find that again.
type Queue struct {
	env     Env
	entries chan entry
}

// entry is an observation, or a mark to close once everything before it is published.
type entry struct {
	observation observation.Observation
	mark        chan struct{}
}

// NewQueue makes an empty queue.
func NewQueue(env Env) *Queue {
	return &Queue{env: env, entries: make(chan entry, 2*batchSize)}
}

// Put adds an observation. It fails only when ctx ends.
func (q *Queue) Put(ctx context.Context, o observation.Observation) error {
	return q.put(ctx, entry{observation: o})
}

// Flush waits until everything put so far is published. It fails only when ctx ends.
func (q *Queue) Flush(ctx context.Context) error {
	mark := make(chan struct{})
	if err := q.put(ctx, entry{mark: mark}); err != nil {
		return err
	}
	select {
	case <-mark:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *Queue) put(ctx context.Context, e entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case q.entries <- e:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run publishes until ctx ends.
func (q *Queue) Run(ctx context.Context) {
	var batch []observation.Observation
	for {
		var e entry
		select {
		case e = <-q.entries:
		case <-ctx.Done():
			return
		}
		if e.mark == nil {
			batch = append(batch, e.observation)
			if len(batch) < batchSize && len(q.entries) > 0 {
				continue
			}
		}
		if q.env.Insist(ctx, batch) != nil {
			return
		}
		clear(batch)
		batch = batch[:0]
		if e.mark != nil {
			close(e.mark)
		}
	}
}
