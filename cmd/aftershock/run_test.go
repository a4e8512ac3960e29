package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFlagWinsOverTheEnvironmentAndThatOverTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("{cluster: file, nats: {url: file}, rules: {paths: [file]}}"), 0o600))
	env := map[string]string{"AFTERSHOCK_CONFIG": file, "AFTERSHOCK_NATS_URL": "environment", "XDG_STATE_HOME": "state"}
	for want, args := range map[string][]string{
		"file environment file": nil,
		"flag flag flag":        {"--cluster", "flag", "--nats", "flag", "--rules", "flag"},
	} {
		cmd := &cobra.Command{}
		s := newSettings(cmd, &process{getenv: func(name string) string { return env[name] }}).withSources().withDelivery()
		require.NoError(t, cmd.ParseFlags(args))
		opts, err := s.halfOptions()
		require.NoError(t, err)
		c := opts.Config
		assert.Equal(t, want, c.Cluster+" "+c.NATS.URL+" "+strings.Join(c.Rules.Paths, ","))
		assert.Equal(t, filepath.Join("state", "aftershock"), c.DataDir)
	}
}
