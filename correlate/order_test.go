package correlate_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/replay"
)

// eachRecording runs a test on the observations of every example that has an incident.
func eachRecording(t *testing.T, test func(t *testing.T, stream []*observation.Observation)) {
	for _, name := range []string{"rollout-blocks-dns", "label-fight", "dns-upstream-timeouts", "cordoned-ingress", "webhook-deadlock"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			recording, err := replay.Read(t.Context(), []string{filepath.Join("..", "replay", "examples", name)}, replay.Options{})
			require.NoError(t, err)
			defer func() { require.NoError(t, recording.Close()) }()
			var stream []*observation.Observation
			for o, err := range recording.Observations() {
				require.NoError(t, err)
				stream = append(stream, o)
			}
			test(t, stream)
		})
	}
}

// run gives every update and the final incidents. It restarts the engine wherever crash says so.
func run(t *testing.T, stream []*observation.Observation, crash func() bool) (updates, final []incident.Incident) {
	stored := disk{}
	engine := stored.open(t)
	for i, o := range stream {
		require.NoError(t, engine.Observe(o))
		updates = append(updates, engine.Updates()...)
		if crash != nil && crash() {
			stored.save(t, engine)
			engine = stored.open(t)
		} else if crash != nil && i%50 == 0 {
			stored.save(t, engine)
		}
	}
	return updates, engine.Incidents()
}

// gist is what must not depend on the order of arrival.
func gist(incidents []incident.Incident) (lines []string) {
	for _, one := range incidents {
		if one.State == incident.Withdrawn {
			continue
		}
		line := fmt.Sprintln(one.Rule, one.Severity, one.State, blamed(one))
		if one.Cause != nil {
			line += fmt.Sprintln(one.Cause.Actor, one.Cause.Confidence)
		}
		var symptoms []string
		for _, symptom := range one.Symptoms {
			symptoms = append(symptoms, symptom.Rule+" "+symptom.Object.Label())
		}
		lines = append(lines, fmt.Sprint(line, slices.Compact(slices.Sorted(slices.Values(symptoms)))))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestRecordingsUnderRestartsRepeatsAndDelays(t *testing.T) {
	eachRecording(t, func(t *testing.T, stream []*observation.Observation) {
		random := rand.New(rand.NewPCG(1, uint64(len(stream))))
		wantUpdates, want := run(t, stream, nil)
		require.NotEmpty(t, want)

		updates, _ := run(t, stream, func() bool { return random.IntN(len(stream)/12) == 0 })
		require.Equal(t, asJSON(t, wantUpdates), asJSON(t, updates), "restarts")

		var doubled []*observation.Observation
		for batch := range slices.Chunk(stream, 20) {
			doubled = slices.Concat(doubled, batch, batch)
		}
		_, got := run(t, doubled, nil)
		require.Equal(t, gist(want), gist(got), "every batch twice")
		for i := range want {
			require.Equal(t, want[i].Evidence.Total, got[i].Evidence.Total, "every batch twice")
		}

		_, got = run(t, delayed(stream, random), nil)
		require.Equal(t, gist(want), gist(got), "delays")
	})
}

// delayed holds each observation back by up to 30 s, and heartbeats by as much. An object's states keep their
// order, as an informer's do.
func delayed(stream []*observation.Observation, random *rand.Rand) []*observation.Observation {
	const most = 30 * time.Second
	arrival, states := map[*observation.Observation]time.Time{}, time.Time{}
	for _, o := range stream {
		at := o.Time.Add(time.Duration(random.Int64N(int64(most))))
		switch {
		case o.Heartbeat != nil:
			at = o.Time.Add(most)
		case o.Object != nil, o.Request != nil && o.Request.Code < 300 && o.Request.Count == 0:
			if at.Before(states) {
				at = states
			}
			states = at
		}
		arrival[o] = at
	}
	return slices.SortedStableFunc(slices.Values(stream), func(a, b *observation.Observation) int { return arrival[a].Compare(arrival[b]) })
}
