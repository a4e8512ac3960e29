package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOperatingExamplesParse(t *testing.T) {
	p := &process{stdout: io.Discard, stderr: io.Discard}
	var text string
	for _, page := range []string{"operating", "fleet"} {
		content, err := os.ReadFile("../../docs/" + page + ".md")
		require.NoError(t, err)
		text += string(content)
	}
	silence := newSilenceCommand(p)
	for _, cmd := range append(silence.Commands(), silence, newRunCommand(p), newIngestCommand(p), newCorrelateCommand(p)) {
		require.NotEmpty(t, cmd.Example, cmd.Name())
		text += "\n" + cmd.Example
	}
	for _, line := range regexp.MustCompile(`(?m)^ *aftershock (.*)`).FindAllStringSubmatch(text, -1) {
		cmd, rest, err := newRootCommand("aftershock", p).Find(strings.Fields(regexp.MustCompile(`".*"`).ReplaceAllString(line[1], "text")))
		require.NoError(t, err, line[0])
		require.NoError(t, cmd.ParseFlags(rest), line[0])
		assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), line[0])
		assert.NoError(t, cmd.ValidateFlagGroups(), line[0])
	}
}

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
