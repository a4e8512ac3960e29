package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// In the chart's pod, the environment names the role and the configuration.
func TestDoctorTakesItsPatientFromTheEnvironment(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("listen: 127.0.0.1:0\nsources: {cluster: false}"), 0o600))
	env := map[string]string{"AFTERSHOCK_CONFIG": file, "AFTERSHOCK_ROLE": "ingest"}
	for _, c := range []struct {
		flags  string
		status int
		says   string
	}{
		{flags: "", status: exitFailed, says: "FAIL  NATS: this role needs an external one"},
		{flags: "--role run", status: exitDone, says: "ok    NATS: embedded"},
		{flags: "--role all", status: exitError, says: "--role: want"},
		{flags: "--send-test", status: exitError, says: "an ingester delivers nothing"},
	} {
		var out strings.Builder
		p := &process{stdout: &out, stderr: &out, getenv: func(name string) string { return env[name] }}
		require.Equal(t, c.status, execute(t.Context(), strings.Fields("aftershock doctor --no-cluster "+c.flags), p), out.String())
		require.Contains(t, out.String(), c.says)
	}
}
