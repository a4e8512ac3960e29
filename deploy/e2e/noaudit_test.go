//go:build e2e && linux

package e2e

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/replay/truth"
)

// Informers and DNS logs alone name the cause of each postmortem. SCENARIOS names others to play.
func TestWithoutAudit(t *testing.T) {
	binary := buildBinary(t)

	const postmortems = "rollout-blocks-dns label-fight dns-upstream-timeouts cordoned-ingress webhook-deadlock"
	for scenario := range strings.FieldsSeq(cmp.Or(os.Getenv("SCENARIOS"), postmortems)) {
		t.Run(scenario, func(t *testing.T) {
			l := startLab(t)
			api, recording := api{l, "http://127.0.0.1:9740", "token"}, filepath.Join(l.dir, "recording")
			l.play(scenario, func() {
				command := l.command("exec", binary, "run", "--data-dir", l.dir+"/data", "--listen", "127.0.0.1:9740")
				command.Env = slices.Concat(command.Env, []string{"AFTERSHOCK_TOKEN=" + api.token})
				l.background(command)
				api.awaitSources("objects", "events", "dns")
			}, recording)

			var story truth.Truth
			l.awaitWithin(3*patience, "the play has ended", func() bool {
				var err error
				story, err = truth.Load(recording + ".truth.json")
				return err == nil
			})
			api.awaitSources("objects", "events", "dns")
			incidents := api.incidents("")
			seen, _ := json.Marshal(incidents)
			require.NoError(t, story.Check(incidents, observation.SourceAudit), string(seen))
		})
	}
}
