//go:build unix

package main_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/correlate"
	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/decode"
	"aftershock.dev/aftershock/replay"
	"aftershock.dev/aftershock/rules"
	"aftershock.dev/aftershock/sinks/sinktest"
)

var (
	kills = flag.Int("kills", 6, "how often TestKills kills")
	seed  = flag.Uint64("seed", 1, "the seed of the moments at which faults strike")
)

// rehearsal plays a recording through the live pipeline, and holds the outcome against an undisturbed replay.
type rehearsal struct {
	*world
	receiver *receiver
	args     []string
	want     []incident.Incident
}

// rehearse takes the recording's length in wall time.
func (w *world) rehearse(name string, length time.Duration, args ...string) *rehearsal {
	redactor, err := decode.NewRedactor([]byte(digestKey), nil)
	require.NoError(w, err)
	recording, err := replay.Read(w.Context(), []string{examples + name}, replay.Options{Redactor: redactor})
	require.NoError(w, err)
	defer func() { require.NoError(w, recording.Close()) }()
	set, err := rules.Load()
	require.NoError(w, err)
	result, err := recording.Correlate(w.Context(), correlate.Options{Cluster: "default"}, set, replay.Window{})
	require.NoError(w, err)

	r := &rehearsal{world: w, receiver: w.startReceiver()}
	r.want = slices.DeleteFunc(result.Incidents, func(inc incident.Incident) bool { return inc.Severity == incident.Info })
	r.args = append(args, "--from", examples+name, "--speed", fmt.Sprint(result.To.Sub(result.From).Seconds()/length.Seconds()),
		"--data-dir", w.TempDir(), "--config", w.write("config.yaml", r.receiver.config))
	return r
}

func (r *rehearsal) launch() *child { return r.world.launch(append([]string{"run"}, r.args...)...) }

// story is what a destination is told of an incident. Counts of evidence change without anyone being told.
func story(inc incident.Incident) string {
	text := fmt.Sprintln(inc.ID, inc.Rule, inc.Severity, inc.State, inc.Title, inc.StartedAt, inc.OpenedAt, inc.ResolvedAt, inc.Cause)
	for _, step := range inc.Chain {
		text += fmt.Sprintln(" ", step.Time, step.Summary)
	}
	for _, development := range inc.Developments {
		text += fmt.Sprintln(" ", development.Time, development.Text)
	}
	return text
}

// finish waits for the last process, which exits once all is delivered.
func (r *rehearsal) finish(last *child) {
	r.Helper()
	require.Zero(r, last.status())
	require.NotContains(r, last.stderr.String(), "observations were lost")
	r.receiver.mu.Lock()
	defer r.receiver.mu.Unlock()
	for _, want := range r.want {
		require.Equal(r, story(want), story(r.receiver.latest[want.ID]))
		require.LessOrEqual(r, len(r.receiver.openings[want.ID]), 1)
	}
	require.Len(r, r.receiver.latest, len(r.want))
	r.requireAnnouncedOnce(r.want...)
}

// go test ./cmd/aftershock -run TestKills -kills 200 -timeout 30m is the long form.
func TestKills(t *testing.T) {
	t.Parallel()
	recordings := []string{"rollout-blocks-dns", "webhook-deadlock", "label-fight", "dns-upstream-timeouts", "cordoned-ingress", "quiet-day"}
	const perRound, life = 20, 400 * time.Millisecond
	for round := 0; round*perRound < *kills; round++ {
		name, count := recordings[round%len(recordings)], min(perRound, *kills-round*perRound)
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(*seed, uint64(round)))
			r := newWorld(t).rehearse(name, time.Duration(count)*life*6/10)
			var startup time.Duration
			for killed := 0; killed < count; killed++ {
				began, c := time.Now(), r.launch()
				// One in five dies while it starts and recovers.
				if span := startup; killed%5 == 4 {
					time.Sleep(time.Duration(random.Float64() * float64(span)))
				} else {
					c.awaitLog("correlating")
					startup = time.Since(began)
					time.Sleep(time.Duration(random.Float64() * float64(life)))
				}
				if c.kill(); c.cmd.ProcessState.Exited() {
					t.Logf("it had finished before kill %d", killed+1)
				}
				require.NotContains(t, c.stderr.String(), "set aside")
			}
			r.finish(r.launch())
		})
	}
}

// Whatever was acknowledged is correlated once, although the sender repeats what was not.
func TestKillsLoseNoAcknowledgedRecord(t *testing.T) {
	w := newWorld(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	c := w.start("run", "--no-cluster", "--rules", w.write("rules.yaml", pairRule))
	c.post(arm("shop"))
	sent := 1
	for range max(2, *kills/10) {
		time.AfterFunc(time.Duration(random.IntN(300))*time.Millisecond, c.kill)
		var batch []string
		for status := 200; status == 200; sent += len(batch) {
			batch = nil
			for i := range 20 {
				batch = append(batch, record(time.Now(), "noise", fmt.Sprint("n", sent+i)))
			}
			status, _ = c.request("POST", "/audit", token, []byte(strings.Join(batch, "\n")))
		}
		<-c.exited
		c = c.again()
		c.post(batch...)
	}
	c.post(fire("shop"))
	w.requireAnnouncedOnce(c.awaitIncident("shop fired"))
	c.awaitRecords("default", sent+1)
}

// stallSlack keeps a rehearsal from ending before its fault has struck, however slow the test is.
func (w *world) stallSlack() (resume func()) {
	ctx, resume := context.WithCancel(w.Context())
	w.slack.Fail(sinktest.Fault{Hook: func() { <-ctx.Done() }})
	return resume
}

// awaitMessages returns the stream once it has had a number of messages.
func (w *world) awaitMessages(js jetstream.JetStream, count int) (info *jetstream.StreamInfo) {
	w.await("the stream fills", func() bool {
		stream, err := js.Stream(w.Context(), "AFTERSHOCK_default")
		if err == nil {
			info = stream.CachedInfo()
		}
		return err == nil && info.State.LastSeq >= uint64(count)
	})
	return info
}

func TestNATSIsKilledAndComesBack(t *testing.T) {
	w := newWorld(t)
	servers, url := w.startNATS(1, "")
	r := w.rehearse("rollout-blocks-dns", 3*time.Second, "--nats", url)
	resume := w.stallSlack()
	c := r.launch()
	w.awaitMessages(w.jetStream(url), 3+rand.New(rand.NewPCG(*seed, 0)).IntN(4))
	servers[0].kill()
	c.awaitLog("trouble with the connection to NATS")
	resume()
	servers[0].restart()
	r.finish(c)
}

func TestOneOfThreeNATSServersDies(t *testing.T) {
	w := newWorld(t)
	servers, url := w.startNATS(3, "")
	r := w.rehearse("rollout-blocks-dns", 3*time.Second, "--nats", url)
	resume := w.stallSlack()
	c := r.launch()
	c.awaitLog("correlating")
	info := w.awaitMessages(w.jetStream(url), 3+rand.New(rand.NewPCG(*seed, 0)).IntN(4))
	require.Equal(t, 3, info.Config.Replicas)
	servers[cmp.Or(info.Cluster.Leader, "n0")[1]-'0'].kill()
	resume()
	r.finish(c)
}

// changeRule fires on what only a listing can show.
const changeRule = `---
apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata: {name: changed}
spec:
  severity: warning
  title: '{{ .Signal.Name }} changed'
  advice: Look at it.
  sequence:
    - when: type == "change" && change.verb == "update" && namespace == "listed"
      by: [name]
  resolve: {after: 1h}
`

func configMap(name string, version int) string {
	return fmt.Sprintf(`{"metadata":{"namespace":"listed","name":%q,"uid":%[1]q,"resourceVersion":"%d"},"data":{"v":"%[2]d"}}`, name, version)
}

func TestAGapIsReportedAndAFreshListingIsTheBaseline(t *testing.T) {
	w := newWorld(t)
	_, url := w.startNATS(1, "")
	js := w.jetStream(url)
	api := w.startAPIServer(map[string]collection{"configmaps": listOf(configMap("a", 1))})
	ingest := w.start("ingest", "--nats", url, "--cluster", "prod", "--kubeconfig", api.kubeconfig, "--data-dir", w.TempDir())
	c := w.start("correlate", "--nats", url, "--rules", w.write("rules.yaml", pairRule+changeRule))
	ingest.post(arm("shop"))
	c.awaitRecords("prod", 1)
	mended := func(reason string, gaps, objects int) {
		t.Helper()
		c.awaitLog("observations were lost.*" + reason)
		c.await("the listing is in", func() bool {
			return c.metric("aftershock_gaps_total") == float64(gaps) && c.health("prod").Objects >= objects
		})
	}
	c.await("the first listing is in", func() bool { return c.health("prod").Objects == 2 })

	api.resources.Store("configmaps", listOf(configMap("a", 2), configMap("b", 3), configMap("c", 4)))
	require.NoError(t, js.DeleteStream(t.Context(), "AFTERSHOCK_prod"))
	mended("deleted and made anew", 1, 3)

	c.stop()
	ingest.post(record(time.Now(), "noise", "lost"))
	ingest.await("the record is on the stream", func() bool { return ingest.metric("aftershock_buffer_bytes") == 0 })
	stream, err := js.Stream(t.Context(), "AFTERSHOCK_prod")
	require.NoError(t, err)
	require.NoError(t, stream.Purge(t.Context()))
	api.resources.Store("configmaps", listOf(configMap("a", 5), configMap("b", 3), configMap("c", 4), configMap("d", 6), configMap("e", 7)))
	c = c.again()
	mended("left the stream before", 2, 5)

	ingest.post(fire("shop"))
	fired := c.awaitIncident("shop fired")
	require.Contains(t, strings.Join(fired.Unseen, "\n"), "Observations were lost")
	require.Len(t, c.incidents(), 1, "what differs after a gap is no change")

	// Without a gap, the same kind of difference is a change that was missed.
	api.resources.Store("configmaps", listOf(configMap("a", 8)))
	ingest.stop()
	ingest.again()
	w.awaitAnnouncement(c.awaitIncident("a changed").ID)
	require.Len(t, w.announcements(fired.ID), 1)
}

func TestADamagedStateIsRebuiltInSilence(t *testing.T) {
	w := newWorld(t)
	dir := w.TempDir()
	c := w.start("run", "--no-cluster", "--data-dir", dir, "--rules", w.write("rules.yaml", pairRule))
	c.post(arm("old"), arm("new"), fire("old"))
	old := c.awaitIncident("old fired")
	w.awaitAnnouncement(old.ID)
	c.stop()

	file := filepath.Join(dir, "state", "default.db")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	damaged := strings.ReplaceAll(string(text), "fired", "fixed")
	require.NoError(t, os.WriteFile(file, []byte(damaged), 0o600))

	c = c.again()
	kept, err := os.ReadFile(c.awaitLog(`set aside.* file=(\S+)`)[1])
	require.NoError(t, err)
	require.True(t, string(kept) == damaged, "the damaged file is kept as it was")
	require.Equal(t, story(old), story(c.awaitIncident("old fired")))
	c.post(fire("new"))
	w.requireAnnouncedOnce(old, c.awaitIncident("new fired"))
}

func TestAClockAnHourAheadEndsNoWindow(t *testing.T) {
	w := newWorld(t)
	c := w.start("run", "--no-cluster", "--rules", w.write("rules.yaml", pairRule))
	c.post(arm("shop"))
	c.post(record(time.Now().Add(time.Hour), "other", "arm"))
	c.post(record(time.Now().Add(time.Hour), "other", "fire"))
	ahead := c.awaitIncident("other fired")
	require.False(t, ahead.OpenedAt.After(time.Now()))
	posted := time.Now()
	c.await("a heartbeat has followed", func() bool {
		through := c.health("default").Sources[0].Through
		require.False(t, through.After(time.Now()))
		return through.After(posted.Add(-35 * time.Second))
	})
	c.post(fire("shop"))
	w.requireAnnouncedOnce(ahead, c.awaitIncident("shop fired"))
	require.EqualValues(t, 2, c.metric("aftershock_clamped_observations_total"))
	require.Zero(t, c.metric("aftershock_late_signals_total"))
}
