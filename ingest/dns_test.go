package ingest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/ingest/observation"
)

func (w *world) dnsPod(name, app string, restarts int) {
	w.api.Put("pods", `{"metadata":{"namespace":"kube-system","name":%q,"uid":%[1]q,"labels":{"k8s-app":%q}},"spec":{"nodeName":"node-1"},
		"status":{"containerStatuses":[{"name":"dns","restartCount":%d,"state":{"running":{}}}]}}`, name, app, restarts)
}

func (w *world) timeout(pod, name string, at time.Time) {
	w.api.Log(pod, at, "[ERROR] plugin/errors: 2 "+name+" A: dial tcp 10.96.0.10:53: i/o timeout")
}

// failed lets time pass, and lists the names in the DNS errors that were published.
func (w *world) failed(d time.Duration) (names []string) {
	time.Sleep(d)
	for _, o := range w.stream.Take() {
		if o.DNS != nil {
			names = append(names, o.DNS.Name)
		}
	}
	return names
}

func TestDNSPodsAreFollowedAsTheyComeAndGo(t *testing.T) {
	simulate(t, func(w *world) {
		w.dnsPod("cache-a", "node-local-dns", 0)
		w.dnsPod("other", "metrics", 0)
		w.timeout("cache-a", "history.", time.Now().Add(-time.Hour))
		w.start()

		w.timeout("cache-b", "early.", time.Now()) // before the pod is heard of
		w.timeout("other", "unselected.", time.Now())
		w.api.Log("cache-a", time.Now(), "[INFO] "+strings.Repeat("long ", 10_000))
		w.timeout("cache-a", "live.", time.Now())
		require.Equal(w, []string{"live."}, w.failed(time.Millisecond))
		w.dnsPod("cache-b", "kube-dns", 0)
		time.Sleep(time.Millisecond)
		found := slices.DeleteFunc(w.stream.Take(), func(o observation.Observation) bool { return o.DNS == nil })
		require.Len(w, found, 1)
		line := found[0].DNS
		require.Equal(w, "early.", line.Name)
		require.Equal(w, observation.Ref{Kind: "Pod", Namespace: "kube-system", Name: "cache-b"}, line.Pod)
		require.Equal(w, "node-1", line.Node)

		w.api.Delete("pods", "cache-a")
		time.Sleep(time.Second)
		w.timeout("cache-a", "last.", time.Now())
		require.Equal(w, []string{"last."}, w.failed(time.Minute))
		w.timeout("cache-a", "never.", time.Now())
		require.Empty(w, w.failed(time.Minute))
		require.WithinDuration(w, time.Now(), w.stream.Beat(observation.SourceDNS).Through, 6*time.Second)
	})
}

func TestNoDNSLineIsLostOrDoubled(t *testing.T) {
	for seed := range uint64(5) {
		simulate(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			w.dnsPod("cache", "node-local-dns", 0)
			w.start()
			var want []string
			write := func() {
				for range 1 + random.IntN(4) {
					want = append(want, fmt.Sprintf("q%d.", len(want)))
					w.timeout("cache", want[len(want)-1], time.Now())
					time.Sleep(time.Duration(random.IntN(3)) * 130 * time.Millisecond) // some share a time, most a second
				}
				time.Sleep(time.Millisecond)
			}
			for restarts := 0; restarts < 5; write() {
				switch random.IntN(6) {
				case 0:
					w.api.Cut()
				case 1: // the container restarts while nobody can look
					w.api.Stop()
					write()
					w.api.Restart("cache")
					restarts++
					w.dnsPod("cache", "node-local-dns", restarts)
					write()
					w.api.Resume()
					time.Sleep(20 * time.Second)
				case 2:
					time.Sleep(20 * time.Second) // the position is saved
					w.stop()
					write()
					w.start()
				}
			}
			require.Equal(w, want, w.failed(time.Minute), "seed %d", seed)
		})
	}
}

func TestADNSPositionNeverPassesWhatIsPublished(t *testing.T) {
	simulate(t, func(w *world) {
		w.dnsPod("cache", "node-local-dns", 0)
		w.start()
		w.stream.Fail(errors.New("disk full"))
		w.timeout("cache", "kept.", time.Now())
		time.Sleep(time.Minute)
		w.stop()
		w.stream.Fail(nil)
		w.start()
		require.Equal(w, []string{"kept."}, w.failed(0))
	})
}

func TestDNSHeartbeatsSayWhatIsMissing(t *testing.T) {
	simulate(t, func(w *world) {
		w.settings.DNS.MaxPods = 2
		w.start()
		require.Nil(w, w.stream.Beat(observation.SourceDNS), "a source that was never in use")
		beat := func() *observation.Heartbeat {
			time.Sleep(30 * time.Second)
			return w.stream.Beat(observation.SourceDNS)
		}

		for _, name := range []string{"cache-a", "cache-b", "cache-c"} {
			w.dnsPod(name, "node-local-dns", 0)
		}
		require.Equal(w, "1 DNS pods are not followed: maxPods is 2", beat().Problem)

		w.api.Refuse("cache-b", http.StatusInternalServerError)
		w.api.Cut()
		partial := beat()
		require.Equal(w, "cannot read 1 of 2 DNS logs, such as that of cache-b: internal server error", partial.Problem)
		require.WithinDuration(w, time.Now(), partial.Through, 6*time.Second)

		w.api.Refuse("log", http.StatusForbidden)
		w.api.Cut()
		require.Equal(w, &observation.Heartbeat{Problem: "cannot read 2 of 2 DNS logs, such as that of cache-a: forbidden"}, beat())
		w.api.Stop()
		require.Contains(w, beat().Problem, "the API server is unreachable")
	})
}

func TestALineWithoutATimeDoesNotHideTheRest(t *testing.T) {
	simulate(t, func(w *world) {
		w.dnsPod("cache", "node-local-dns", 0)
		w.start()
		w.api.Log("cache", time.Time{}, "the second half of a long line")
		w.timeout("cache", "after.", time.Now())
		require.Equal(w, []string{"after."}, w.failed(time.Minute))
	})
}

func TestALogThatIsGoneIsAProblemOnlyWhileItsContainerRuns(t *testing.T) {
	simulate(t, func(w *world) {
		for _, pod := range []string{"collected", "evicted"} {
			w.dnsPod(pod, "kube-dns", 0)
		}
		w.api.Log("collected", time.Time{}, "unable to retrieve container logs")
		w.api.End("collected")
		w.api.Refuse("evicted", http.StatusNotFound)
		w.start()
		time.Sleep(time.Minute)
		require.Equal(w, `cannot read 2 of 2 DNS logs, such as that of collected: the kubelet says: "unable to retrieve container logs"`,
			w.stream.Beat(observation.SourceDNS).Problem)

		for _, pod := range []string{"collected", "evicted"} {
			w.api.Put("pods", `{"metadata":{"namespace":"kube-system","name":%q,"uid":%[1]q,"labels":{"k8s-app":"kube-dns"}},
				"status":{"containerStatuses":[{"name":"dns","state":{"terminated":{"reason":"Error","exitCode":137}}}]}}`, pod)
		}
		time.Sleep(time.Minute)
		require.Empty(w, w.stream.Beat(observation.SourceDNS).Problem)
		require.WithinDuration(w, time.Now(), w.stream.Beat(observation.SourceDNS).Through, 6*time.Second)
	})
}

// A minute without a promise would pass for a silent source.
func TestDNSHeartbeatsGoOnWhileNodesKeepJoining(t *testing.T) {
	simulate(t, func(w *world) {
		w.dnsPod("cache", "node-local-dns", 0)
		w.start()
		time.Sleep(time.Minute)
		for i := range 30 {
			pod := fmt.Sprint("new-", i)
			w.api.Refuse(pod, http.StatusInternalServerError) // its kubelet has no certificate yet
			w.dnsPod(pod, "node-local-dns", 0)
			w.timeout(pod, "early.", time.Now())
			time.Sleep(4 * time.Second)
			w.api.Refuse(pod, 0)
		}
		require.WithinDuration(w, time.Now(), w.stream.Beat(observation.SourceDNS).Through, 20*time.Second)
		requirePromisesKept(w)
	})
}

func TestNoDNSPromiseOvertakesTheLinesOfAnAbsence(t *testing.T) {
	simulate(t, func(w *world) {
		w.dnsPod("cache", "node-local-dns", 0)
		w.start()
		w.stop()
		w.timeout("cache", "missed.", time.Now())
		time.Sleep(time.Minute)
		w.api.Refuse("pods", http.StatusInternalServerError)
		w.api.Refuse("log", http.StatusInternalServerError)
		w.start()
		time.Sleep(30 * time.Second)
		w.api.Refuse("pods", 0)
		time.Sleep(6 * time.Second)
		w.api.Refuse("log", 0)
		require.Equal(w, []string{"missed."}, w.failed(time.Minute))
		requirePromisesKept(w)
	})
}

func TestAfterARestartChangesComeBeforeTheirSymptoms(t *testing.T) {
	simulate(t, func(w *world) {
		w.dnsPod("cache", "node-local-dns", 0)
		w.start()
		w.stop()
		w.after(0)
		w.service("cart", "cart-1", "gold")
		w.timeout("cache", "missed.", time.Now())
		w.api.Delay("services", 4*time.Second)
		w.start()
		require.Empty(w, w.failed(0), "the watch of Services is not open yet")
		require.Equal(w, []string{"missed."}, w.failed(5*time.Second))
	})
}

func requirePromisesKept(w *world) {
	var promised time.Time
	for _, o := range w.stream.All() {
		if o.DNS != nil {
			require.True(w, o.Time.After(promised), "a line of %s came after a promise that covers it", o.DNS.Pod.Name)
		} else if o.Source == observation.SourceDNS && o.Heartbeat.Through.After(promised) {
			promised = o.Heartbeat.Through
		}
	}
}
