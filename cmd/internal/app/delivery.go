package app

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/ingest/publish"
	"aftershock.dev/aftershock/sinks"
	"aftershock.dev/aftershock/storage"
)

// lookupInterval is how often Slack's address is looked up, so that one is known when DNS fails.
const lookupInterval = time.Minute

func (a *app) startDelivery() (err error) {
	_, port, _ := net.SplitHostPort(a.listeners[0].Addr().String())
	opts := sinks.Options{
		Settings: a.Config.Sinks, Getenv: a.Getenv, Token: a.token, HTTPClient: a.client,
		ExternalURL: a.Config.ExternalURL, LocalURL: "http://localhost:" + port,
		Ledger: a.bus.Ledger(), State: &a.clusters, Controller: controller{a.bus},
		Stdout: a.Stdout, Terminal: a.Terminal, Log: a.Log,
	}
	if namespace := a.Getenv("POD_NAMESPACE"); namespace != "" {
		pod, _ := os.Hostname()
		opts.PortForward = fmt.Sprintf("kubectl -n %s port-forward %s %s", namespace, pod, port)
	}
	if a.dispatcher, err = sinks.New(opts); err != nil {
		return err
	}
	a.start(a.dispatcher.Run)
	a.startTask(a.lookUpSlack)
	a.mux.Handle("/", a.dispatcher.Handler())
	a.metrics.MustRegister(deliveryMetrics(a.dispatcher), clusterMetrics(&a.clusters))
	a.checks = append(a.checks, a.clusters.committing)
	return nil
}

func (a *app) lookUpSlack(ctx context.Context) {
	address := a.Getenv("SLACK_WEBHOOK_URL")
	if a.Getenv("SLACK_BOT_TOKEN") != "" {
		address = cmp.Or(a.Getenv("SLACK_API_URL"), "https://slack.com/")
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return
	}
	for wait := time.Duration(0); pause(ctx, wait); wait = lookupInterval {
		_, _ = a.dialer.Lookup(ctx, u.Hostname()) // Delivery reports a name that does not resolve.
	}
}

// controller puts what people decide on a cluster's stream, whichever process holds the cluster.
type controller struct{ bus *storage.Bus }

func (c controller) Control(ctx context.Context, cluster string, control observation.Control) error {
	if err := storage.CheckCluster(cluster); err != nil {
		return err
	}
	return publish.Direct(c.bus.ExistingStream(cluster))(ctx, []observation.Observation{{
		ID: "control/" + rand.Text(), Source: observation.SourceControl, Time: time.Now(), Control: &control,
	}})
}

// clusters are those that this process serves now: loaded, and caught up with their streams.
type clusters struct {
	mu     sync.Mutex
	byName map[string]*cluster
}

func (cs *clusters) add(c *cluster) (remove func()) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.byName == nil {
		cs.byName = map[string]*cluster{}
	}
	cs.byName[c.name] = c
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		delete(cs.byName, c.name)
	}
}

func (cs *clusters) get(name string) *cluster {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.byName[name]
}

func (cs *clusters) all() []*cluster {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.SortedFunc(maps.Values(cs.byName), func(a, b *cluster) int { return cmp.Compare(a.name, b.name) })
}

// committing returns an error while any cluster's state cannot be stored.
func (cs *clusters) committing() error {
	for _, c := range cs.all() {
		if problem := c.loop.Stats().Problem; problem != "" {
			return fmt.Errorf("cluster %s: %s", c.name, problem)
		}
	}
	return nil
}

func (cs *clusters) Incidents(context.Context) ([]incident.Incident, error) {
	var all []incident.Incident
	for _, c := range cs.all() {
		all = append(all, c.loop.Incidents()...)
	}
	slices.SortStableFunc(all, func(a, b incident.Incident) int { return a.OpenedAt.Compare(b.OpenedAt) })
	return all, nil
}

func (cs *clusters) Silences(context.Context) ([]incident.Silence, error) {
	var all []incident.Silence
	for _, c := range cs.all() {
		all = append(all, c.loop.Silences()...)
	}
	return all, nil
}

func (cs *clusters) Health(context.Context) ([]incident.Health, error) {
	var all []incident.Health
	for _, c := range cs.all() {
		all = append(all, c.loop.Health())
	}
	return all, nil
}
