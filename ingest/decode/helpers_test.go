package decode_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/ingest/decode"
	"aftershock.dev/aftershock/ingest/observation"
)

func redactor(t testing.TB) *decode.Redactor {
	t.Helper()
	r, err := decode.NewRedactor([]byte("a key for tests"), nil)
	require.NoError(t, err)
	return r
}

// read decodes one input as replay does, and keeps copies of the observations.
func read(t testing.TB, path, input string) ([]observation.Observation, decode.Tally) {
	t.Helper()
	var (
		all   []observation.Observation
		tally decode.Tally
	)
	r := redactor(t)
	require.NoError(t, decode.Split(path, strings.NewReader(input), func(p *decode.Piece) error {
		tally.Add(r.Decode(p, func(o *observation.Observation) {
			var kept observation.Observation
			require.NoError(t, json.Unmarshal([]byte(marshal(t, o)), &kept))
			all = append(all, kept)
		}))
		return nil
	}))
	tally.Settle()
	return all, tally
}

func marshal(t testing.TB, v any) string {
	t.Helper()
	text, err := json.Marshal(v)
	require.NoError(t, err)
	return string(text)
}

// example returns a file of one of the shipped recordings.
func example(t testing.TB, recording, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", "replay", "examples", recording, name))
	require.NoError(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	data, err = io.ReadAll(unzipped)
	require.NoError(t, err)
	return string(data)
}

func fields(all []observation.Field) map[string]string {
	byPath := make(map[string]string)
	for _, f := range all {
		if strings.HasPrefix(f.Value, observation.RedactedPrefix) {
			f.Value = "<digest>"
		}
		byPath[f.Path] = f.Value
	}
	return byPath
}

// record writes an audit record as an API server would. The parts are members, each with its comma in front.
func record(verb, ref string, code int, parts ...string) string {
	return `{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"RequestResponse","auditID":"id-1","stage":"ResponseComplete",` +
		`"requestURI":"/x","verb":"` + verb + `","user":{"username":"ana"},"sourceIPs":["10.0.0.1"],"objectRef":` + ref +
		`,"responseStatus":{"metadata":{},"code":` + strconv.Itoa(code) + `}` + strings.Join(parts, "") +
		`,"requestReceivedTimestamp":"2026-03-01T10:00:00.000001Z","stageTimestamp":"2026-03-01T10:00:01.000000Z"}`
}

func sent(body string) string     { return `,"requestObject":` + body }
func answered(body string) string { return `,"responseObject":` + body }
