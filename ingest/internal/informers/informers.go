// Package informers watches a cluster's objects and Events, and publishes each version that differs from the
// one before once it is trimmed.
package informers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"aftershock.dev/aftershock/ingest/internal/kube"
	"aftershock.dev/aftershock/ingest/internal/source"
	"aftershock.dev/aftershock/ingest/observation"
)

const (
	// patience is how long one failing kind holds the others back while the API server answers.
	patience = 30 * time.Second
	// eventDelay covers the whole-second times of Events, and the queue in the client that records them.
	eventDelay = 2 * time.Second
)

// Pods is told of every pod, so that others need no watch of their own. It must not block, or change a pod.
type Pods interface {
	// Wants says which pods to keep for ReplacePods.
	Wants(pod *observation.Object) bool
	ReplacePods(pods []*observation.Object)
	UpdatePod(pod *observation.Object, deleted bool)
}

// Informers is the sources "objects" and "events".
type Informers struct {
	client  *kube.Client
	objects *group
	events  *group
}

// New makes one informer for each kind. pods may be nil.
func New(settings Settings, env source.Env, client *kube.Client, pods Pods) *Informers {
	in := &Informers{
		client:  client,
		objects: newGroup(env, observation.SourceObjects, 0),
		events:  newGroup(env, observation.SourceEvents, eventDelay),
	}
	for _, kind := range settings.Kinds() {
		k := newInformer(kind, env, client)
		k.group = in.objects
		switch kind.Collection().String() {
		case "events":
			k.group = in.events
		case "pods":
			k.pods = pods
		}
		k.group.informers = append(k.group.informers, k)
	}
	return in
}

// Run watches until ctx ends, through any failure. The client's Monitor must be running.
func (in *Informers) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, g := range []*group{in.objects, in.events} {
		if len(g.informers) == 0 {
			continue
		}
		running.Go(func() { g.queue.Run(ctx) })
		running.Go(func() { g.beat(ctx, in.client) })
		for _, k := range g.informers {
			running.Go(func() { k.watch.Run(ctx) })
		}
	}
}

// Relist has every kind listed again and published as a baseline.
func (in *Informers) Relist() {
	for _, g := range []*group{in.objects, in.events} {
		for _, k := range g.informers {
			k.baseline.Store(true)
			k.watch.Relist()
		}
	}
}

// AwaitListed returns once every kind's first list is published or has failed, or ctx ends.
func (in *Informers) AwaitListed(ctx context.Context) {
	for _, k := range in.objects.informers {
		for state := k.watch.State(); state.Opened.IsZero() && state.Err == nil; state = k.watch.State() {
			if !source.Sleep(ctx, 50*time.Millisecond) {
				return
			}
		}
	}
	_ = in.objects.queue.Flush(ctx)
}

// group is the informers that share a source, and so a queue and a heartbeat.
type group struct {
	source    observation.Source
	delay     time.Duration
	informers []*informer
	queue     *source.Queue
	// turn is held from reading the clock to queueing, so that nothing follows a heartbeat that covers it.
	turn chan struct{}
}

func newGroup(env source.Env, name observation.Source, delay time.Duration) *group {
	return &group{source: name, delay: delay, queue: source.NewQueue(env), turn: make(chan struct{}, 1)}
}

// put queues an observation. One without a time is given the present.
func (g *group) put(ctx context.Context, o observation.Observation) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if o.Time.IsZero() {
		o.Time = time.Now().UTC()
	}
	o.Source = g.source
	return g.queue.Put(ctx, o)
}

func (g *group) beat(ctx context.Context, client *kube.Client) {
	states := make([]watchState, len(g.informers))
	for source.Sleep(ctx, source.BeatInterval) {
		reach := client.Reach()
		for i, k := range g.informers {
			states[i] = watchState{k.watch.Resource.String(), k.watch.State()}
		}
		now := time.Now()
		if beat, ok := heartbeat(now, reach, states, g.delay); ok {
			_ = g.put(ctx, source.Beat(g.source, now, beat))
		}
	}
}

type watchState struct {
	resource string
	kube.State
}

// heartbeat says how far the watches are complete. While one is about to deliver, it says nothing.
func heartbeat(now time.Time, reach kube.Reach, states []watchState, delay time.Duration) (observation.Heartbeat, bool) {
	if reach.Err != nil {
		return observation.Heartbeat{Problem: reach.Err.Error()}, true
	}
	if reach.Heard.IsZero() {
		return observation.Heartbeat{}, false
	}
	var missing []string
	var cause error
	for _, s := range states {
		// An API server that has just started refuses everything until it has read its roles.
		refused := s.Refused() && s.Lost.After(reach.Since.Add(-time.Second))
		stuck := now.Sub(s.Lost) > patience && now.Sub(reach.Since) > patience
		switch {
		case s.Flowing(now), s.Absent:
		case refused || stuck:
			if missing = append(missing, s.resource); cause == nil {
				cause = s.Err
			}
		default:
			return observation.Heartbeat{}, false
		}
	}
	var beat observation.Heartbeat
	if len(missing) > 0 {
		beat.Problem = fmt.Sprintf("cannot watch %s: %v", strings.Join(missing, ", "), cmp.Or(cause, errors.New("no answer yet")))
	}
	if len(missing) < len(states) {
		beat.Through = reach.Heard.Add(-delay)
	}
	return beat, true
}
