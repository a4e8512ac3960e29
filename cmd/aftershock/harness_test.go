//go:build unix

// The tests of this package start real processes, and know them only as a user does: by their flags, routes, logs
// and files. All traffic stays on loopback.
package main_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/sinks"
	"aftershock.dev/aftershock/sinks/sinktest"
)

const (
	// patience is how long a test waits for what must happen. Only a failing test uses it up.
	patience  = 3 * time.Minute
	token     = "the-token-of-the-tests"
	digestKey = "the-digest-key-of-the-tests"
	examples  = "../../replay/examples/"
)

// world is what the processes of one test share.
type world struct {
	testing.TB
	env   map[string]string
	slack *sinktest.Slack
}

// newWorld makes its test a parallel one.
func newWorld(t *testing.T) *world { t.Parallel(); return makeWorld(t) }

func makeWorld(t testing.TB, channels ...string) *world {
	w := &world{TB: t, slack: sinktest.NewSlack(t, channels...)}
	w.env = w.slack.Env()
	delete(w.env, "SLACK_APP_TOKEN")
	maps.Copy(w.env, map[string]string{"AFTERSHOCK_TOKEN": token, "AFTERSHOCK_DIGEST_KEY": digestKey, "HOME": t.TempDir()})
	return w
}

func (w *world) write(name, text string) string {
	path := filepath.Join(w.TempDir(), name)
	require.NoError(w, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w *world) gunzip(path string) []byte {
	packed, err := os.ReadFile(path)
	require.NoError(w, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(w, err)
	text, err := io.ReadAll(reader)
	require.NoError(w, err)
	return text
}

func (w *world) await(what string, met func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("waited in vain until %s", what)
		}
	}
}

// announcements returns an incident's own messages in Slack.
func (w *world) announcements(id string) []sinktest.Message {
	return slices.DeleteFunc(w.slack.Parents(), func(m sinktest.Message) bool { return m.Incident != id })
}

func (w *world) awaitAnnouncement(id string) sinktest.Message {
	w.Helper()
	w.await("Slack hears of "+id, func() bool { return len(w.announcements(id)) > 0 })
	return w.announcements(id)[0]
}

// requireAnnouncedOnce checks that Slack has one message for each incident and no other, and no reply twice.
func (w *world) requireAnnouncedOnce(incidents ...incident.Incident) {
	w.Helper()
	for _, inc := range incidents {
		replies := map[string]bool{}
		for _, reply := range w.slack.Replies(w.awaitAnnouncement(inc.ID)) {
			require.False(w, replies[reply.First], "posted twice: %s", reply.First)
			replies[reply.First] = true
		}
	}
	require.Len(w, w.slack.Parents(), len(incidents))
}

// output is a process's stream, which can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// child is a process that a test started.
type child struct {
	*world
	role           string
	args           []string
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
	api            sinks.Client
}

// spawn starts the test binary in one of the roles that TestMain knows.
func (w *world) spawn(role string, args ...string) *child {
	binary, err := os.Executable()
	require.NoError(w, err)
	c := &child{world: w, role: role, args: args, cmd: exec.Command(binary, args...), exited: make(chan struct{})}
	c.cmd.Env = []string{"AFTERSHOCK_TEST_ROLE=" + role, "GORACE=atexit_sleep_ms=0", "TMPDIR=" + w.env["HOME"]}
	for name, value := range w.env {
		c.cmd.Env = append(c.cmd.Env, name+"="+value)
	}
	c.cmd.Stdout, c.cmd.Stderr = &c.stdout, &c.stderr
	_, err = c.cmd.StdinPipe()
	require.NoError(w, err)
	require.NoError(w, c.cmd.Start())
	go func() { _ = c.cmd.Wait(); close(c.exited) }()
	w.Cleanup(func() {
		c.kill()
		log := c.stderr.String()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic: ") {
			w.Errorf("%s is faulty:\n%s", args[0], log)
		} else if w.Failed() {
			w.Logf("%s %s:\n%s", role, strings.Join(args, " "), log[max(0, len(log)-3000):])
		}
	})
	return c
}

// launch starts a command that serves HTTP, on a port of its own.
func (w *world) launch(args ...string) *child {
	return w.spawn("aftershock", append(slices.Clone(args), "--listen", "127.0.0.1:0")...)
}

// start is launch, and returns once the process is ready.
func (w *world) start(args ...string) *child { w.Helper(); return w.launch(args...).awaitReady() }

// again starts the same command once more.
func (c *child) again() *child { c.Helper(); return c.spawn(c.role, c.args...).awaitReady() }

func (c *child) awaitReady() *child {
	c.Helper()
	c.api = sinks.Client{URL: c.awaitLog(`listening url=(http://\S+)`)[1], Token: token}
	c.await("it is ready", func() bool { status, _ := c.request("GET", "/readyz", "", nil); return status == http.StatusOK })
	return c
}

func (c *child) await(what string, met func() bool) {
	c.Helper()
	c.world.await(what, func() bool {
		over, ok := c.over(), met()
		require.True(c, ok || !over, "%s ended before %s", c.args[0], what)
		return ok
	})
}

func (c *child) awaitLog(pattern string) (match []string) {
	c.Helper()
	re := regexp.MustCompile(pattern)
	c.await("it logs "+pattern, func() bool { match = re.FindStringSubmatch(c.stderr.String()); return match != nil })
	return match
}

func (c *child) over() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *child) signal(signal syscall.Signal) { _ = c.cmd.Process.Signal(signal) }

func (c *child) kill() { c.signal(syscall.SIGKILL); <-c.exited }

// status waits for the exit status.
func (c *child) status() int {
	c.Helper()
	c.world.await(c.args[0]+" exits", c.over)
	return c.cmd.ProcessState.ExitCode()
}

func (c *child) stop() {
	c.Helper()
	c.signal(syscall.SIGTERM)
	require.Zero(c, c.status())
}

// request returns zero and the error's text if there is no answer.
func (c *child) request(method, path, bearer string, body []byte) (status int, answer string) {
	request, err := http.NewRequestWithContext(c.Context(), method, c.api.URL+path, bytes.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// post offers audit records until they are acknowledged, as an API server does.
func (c *child) post(records ...string) {
	c.Helper()
	c.await("it takes audit records", func() bool {
		status, _ := c.request("POST", "/audit", token, []byte(strings.Join(records, "\n")))
		return status == http.StatusOK
	})
}

// metric sums the samples of a metric that have all of the given labels.
func (c *child) metric(name string, labels ...string) (sum float64) {
	_, text := c.request("GET", "/metrics", token, nil)
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		number, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		require.NoError(c, err)
		sum += number
	}
	return sum
}

func (c *child) incidents() []incident.Incident {
	c.Helper()
	var all []incident.Incident
	c.await("it lists incidents", func() bool {
		var err error
		all, err = c.api.Incidents(c.Context())
		return err == nil
	})
	return all
}

func (c *child) awaitIncident(title string) (found incident.Incident) {
	c.Helper()
	c.await("there is the incident "+title, func() bool {
		return slices.ContainsFunc(c.incidents(), func(inc incident.Incident) bool { found = inc; return inc.Title == title })
	})
	return found
}

// awaitDelivery returns once the outbox is empty. The API shows a change before the outbox has it, so first wait
// until some destination has heard of it.
func (c *child) awaitDelivery() {
	c.Helper()
	c.await("all is delivered", func() bool { return c.metric("aftershock_outbox_depth") == 0 })
}

func (c *child) health(cluster string) incident.Health {
	all, _ := c.api.Health(c.Context())
	for _, health := range all {
		if health.Cluster == cluster {
			return health
		}
	}
	return incident.Health{}
}

// awaitRecords returns once so many audit records of a cluster have been correlated, and fails if there are more.
func (c *child) awaitRecords(cluster string, want int) {
	c.Helper()
	var got int
	c.await(fmt.Sprintf("%d records are correlated", want), func() bool {
		for _, source := range c.health(cluster).Sources {
			if source.Name == "audit" {
				got = int(source.Observations)
			}
		}
		return got >= want
	})
	require.Equal(c, want, got)
}

// pairRule has a window that stays open across whatever a test does between arm and fire.
const pairRule = `
apiVersion: aftershock.dev/v1alpha1
kind: Rule
metadata: {name: pair}
spec:
  severity: warning
  title: '{{ .Signal.Namespace }} fired'
  advice: Look at it.
  within: 30m
  sequence:
    - when: type == "request" && name == "arm"
      by: [namespace]
    - when: type == "request" && name == "fire"
      by: [namespace]
  resolve: {after: 1h}
`

func arm(namespace string) string  { return record(time.Now(), namespace, "arm") }
func fire(namespace string) string { return record(time.Now(), namespace, "fire") }

// record is an audit record of a write to a ConfigMap.
func record(at time.Time, namespace, name string) string {
	return write(at, "patch", "configmaps", namespace, name, "")
}

func write(at time.Time, verb, resource, namespace, name, body string) string {
	level, bodies := "Metadata", ""
	if body != "" {
		level, bodies = "RequestResponse", `,"requestObject":`+body+`,"responseObject":`+body
	}
	resource, group, _ := strings.Cut(resource, ".")
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":%q,"auditID":"%s-%s-%d","stage":"ResponseComplete",`+
		`"verb":%q,"user":{"username":"ci"},"objectRef":{"resource":%q,"apiGroup":%q,"apiVersion":"v1","namespace":%[2]q,"name":%[3]q},`+
		`"responseStatus":{"code":200},"requestReceivedTimestamp":%[8]q,"stageTimestamp":%[8]q%[9]s}`,
		level, namespace, name, at.UnixNano(), verb, resource, group, at.UTC().Format(time.RFC3339Nano), bodies)
}
