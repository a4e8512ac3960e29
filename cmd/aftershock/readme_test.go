package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadmeShowsWhatTheProgramDoes(t *testing.T) {
	t.Chdir("../..")
	text, err := os.ReadFile("README.md")
	require.NoError(t, err)
	run := func(args ...string) string {
		var out strings.Builder
		p := &process{stdin: strings.NewReader(""), stdout: &out, stderr: &out, getenv: func(string) string { return "" }}
		require.Equal(t, exitDone, execute(t.Context(), append([]string{"aftershock"}, args...), p), out.String())
		return strings.Join(strings.Fields(out.String()), " ")
	}

	report := run("replay", "replay/examples/rollout-blocks-dns")
	for line := range strings.Lines(regexp.MustCompile("(?s)```text\n(.*?)```").FindStringSubmatch(string(text))[1]) {
		assert.Contains(t, report, strings.Join(strings.Fields(line), " "))
	}

	commands := regexp.MustCompile(`(?m)bin/aftershock ([^>\n]+)`).FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, commands)
	for _, command := range commands {
		if args := strings.Fields(command[1]); args[0] == "run" {
			run(append(args, "--help")...)
		} else {
			run(args...)
		}
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md", "../../deploy/lab/README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || link[2] == "" {
				continue
			}
			content, err := os.ReadFile(target)
			require.NoError(t, err)
			var anchors []string
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(strings.ToLower(string(content)), -1) {
				anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading[1], ""), " ", "-"))
			}
			assert.Contains(t, anchors, link[2], "%s links to %s", page, link[1])
		}
	}
}
