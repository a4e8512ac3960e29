package replay_test

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/replay"
	"aftershock.dev/aftershock/replay/truth"
)

// call is the members of a native audit record.
type call map[string]gjson.Result

func (c call) ref(name string) string { return c["objectRef"].Get(name).Str }

// callsOf leaves out the writes of Events, which no managed cluster logs.
func callsOf(log string) []call {
	var all []call
	for line := range strings.Lines(log) {
		c := call(gjson.Parse(line).Map())
		if c["@this"] = gjson.Parse(strings.TrimSpace(line)); c.ref("resource") != "events" {
			all = append(all, c)
		}
	}
	return all
}

// inGKE writes what gcloud logging read --format=json prints: an array of log entries, newest first.
func inGKE(t *testing.T, calls []call) string {
	grpc := map[int64]int{400: 3, 401: 16, 403: 7, 404: 5, 409: 10, 422: 3, 429: 8, 500: 13, 503: 14, 504: 4}
	var entries []string
	for _, c := range slices.Backward(calls) {
		group := cmp.Or(c.ref("apiGroup"), "core") + "/" + c.ref("apiVersion")
		method, name := "io.k8s."+c["verb"].Str, strings.TrimPrefix(c["requestURI"].Str, "/")
		if resource := c.ref("resource"); resource != "" {
			method = strings.ReplaceAll(path.Join("io.k8s", strings.Replace(group, ".k8s.io", "", 1), resource, c.ref("subresource"), c["verb"].Str), "/", ".")
			if name = group; c.ref("namespace") != "" && resource != "namespaces" {
				name += "/namespaces/" + c.ref("namespace")
			}
			name = path.Join(name, resource, c.ref("name"), c.ref("subresource"))
		}
		status := "{}"
		if code := c["responseStatus"].Get("code").Int(); code >= 400 {
			status = fmt.Sprintf(`{"code":%d,"message":%s}`, cmp.Or(grpc[code], 2), asJSON(t, c["responseStatus"].Get("message").Str))
		}
		var bodies string
		for _, body := range []string{"request", "response"} {
			if raw := c[body+"Object"].Raw; strings.HasPrefix(raw, `{"`) {
				bodies += `,"` + body + `":{"@type":"` + group + `.Any",` + raw[1:]
			}
		}
		labels := cmp.Or(c["annotations"].Raw, `{"a":"b"}`)
		if strings.Contains(c["requestURI"].Str, "dryRun=All") {
			labels = `{"command.gke.io/dryRun":"All",` + labels[1:]
		}
		entries = append(entries, fmt.Sprintf(`  {
    "insertId": %[1]s, "labels": %s, "operation": {"first": true, "id": %[1]s, "last": %[3]t, "producer": "k8s.io"},
    "protoPayload": {"authenticationInfo": {"principalEmail": %q}, "methodName": %q%s,
      "requestMetadata": {"callerSuppliedUserAgent": %q}, "resourceName": %q, "serviceName": "k8s.io", "status": %s},
    "timestamp": %s
  }`, c["auditID"].Raw, labels, c["stage"].Str == "ResponseComplete", c["user"].Get("username").Str, method, bodies,
			c["userAgent"].Str, name, status, c["stageTimestamp"].Raw))
	}
	return "[\n" + strings.Join(entries, ",\n") + "\n]\n"
}

// inEKS writes the pages that aws logs filter-log-events gives.
func inEKS(t *testing.T, calls []call) string {
	var pages strings.Builder
	for page := range slices.Chunk(calls, 500) {
		var events []string
		for _, c := range page {
			events = append(events, `{"logStreamName":"kube-apiserver-audit-0f","timestamp":`+
				strconv.FormatInt(c["stageTimestamp"].Time().UnixMilli(), 10)+`,"message":`+asJSON(t, c["@this"].Raw)+`}`)
		}
		pages.WriteString(`{"events":[` + strings.Join(events, ",") + `],"nextToken":"x"}` + "\n")
	}
	return pages.String()
}

// inAKS writes a storage account's lines with both audit categories on, so that deletes and patches come twice.
func inAKS(t *testing.T, calls []call) string {
	var lines strings.Builder
	for _, c := range calls {
		rest := `","time":"` + c["stageTimestamp"].Str[:19] + `.0000000Z","properties":{"log":` +
			strings.ReplaceAll(asJSON(t, c["@this"].Raw+"\n"), "/", `\/`) + "}}\n"
		lines.WriteString(`{"category":"kube-audit` + rest)
		if verb := c["verb"].Str; verb == "delete" || verb == "patch" {
			lines.WriteString(`{"category":"kube-audit-admin` + rest)
		}
	}
	return lines.String()
}

// inOpenShift writes what oc adm node-logs prints under the default policy, which logs no bodies.
func inOpenShift(_ *testing.T, calls []call) string {
	var lines strings.Builder
	for _, c := range calls {
		line := c["@this"].Raw
		for _, body := range []string{"requestObject", "responseObject"} {
			line = strings.Replace(line, `,"`+body+`":`+c[body].Raw, "", 1)
		}
		lines.WriteString("master-0.example.test " + line + "\n")
	}
	return lines.String()
}

func detectsRaces() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestRecordingsScoreInManagedForms(t *testing.T) {
	stories, err := filepath.Glob("examples/*.truth.json")
	require.NoError(t, err)
	require.NotEmpty(t, stories)
	for i, file := range stories {
		name := strings.TrimSuffix(filepath.Base(file), ".truth.json")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story, err := truth.Load(file)
			require.NoError(t, err)
			files := examplePile(t, name)
			calls := callsOf(files["audit.log"])
			forms := map[string]func(*testing.T, []call) string{"GKE": inGKE, "EKS": inEKS, "AKS": inAKS}
			for j, platform := range slices.Sorted(maps.Keys(forms)) {
				// The race detector makes this ten times slower, so there each recording takes one form.
				if detectsRaces() && j != i%len(forms) {
					continue
				}
				t.Run(platform, func(t *testing.T) {
					files["audit.log"] = forms[platform](t, calls)
					rec := files.read(t)
					assert.Empty(t, rec.Summary().Skipped)
					assert.NoError(t, story.Check(correlated(t, rec, replay.Window{}).Incidents))
				})
			}
		})
	}
}

func TestARolloutIsInferredWithoutBodies(t *testing.T) {
	files := examplePile(t, "rollout-blocks-dns")
	files["audit.log"] = inOpenShift(t, callsOf(files["audit.log"]))
	rec := files.read(t)
	assert.Contains(t, strings.Join(rec.Summary().Unseen, "\n"), "logged without bodies")

	var causes []string
	for _, one := range correlated(t, rec, replay.Window{}).Incidents {
		if one.Cause != nil {
			causes = append(causes, one.Rule+": "+one.Cause.Label()+" by "+one.Cause.Actor)
		}
	}
	assert.Equal(t, []string{"rollout-then-dns-timeouts: Deployment platform/namespace-controller by system:serviceaccount:ci:deployer"}, causes)
}
