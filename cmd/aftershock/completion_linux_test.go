package main_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// recorder stands on the PATH as aftershock. It leaves completion to the program, and writes down any other command.
const recorder = `#!/bin/sh
case $1 in __complete*|completion) AFTERSHOCK_TEST_ROLE=aftershock exec "$PROGRAM" "$@" <>"$HOME/stdin";; esac
echo "$@" >>"$HOME/typed"
`

// Each line is typed into a terminal, with Tab and Enter after it.
func TestCompletionInRealShells(t *testing.T) {
	const bashCompletion = "/usr/share/bash-completion/bash_completion"
	for _, shell := range []struct{ command, needs, setUp string }{
		{command: "bash --norc", needs: bashCompletion, setUp: "source " + bashCompletion + "; source <(aftershock completion bash)"},
		{command: "zsh -f", setUp: "autoload compinit; compinit -u -D; source <(aftershock completion zsh)"},
		{command: "fish --no-config", setUp: "aftershock completion fish | source"},
	} {
		command := strings.Fields(shell.command)
		t.Run(command[0], func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil {
				t.Skip(err)
			}
			if _, err := os.Stat(shell.needs); shell.needs != "" && err != nil {
				t.Skip(err)
			}
			enter := newWorld(t).startShell(command)
			enter(shell.setUp + "; aftershock ready")
			for typed, want := range map[string]string{
				"repl":                                "replay",
				"silence lif":                         "silence lift",
				"run --no-c":                          "run --no-cluster",
				"replay -o mar":                       "replay -o markdown",
				"replay --fail-on cr":                 "replay --fail-on critical",
				"replay --fail-on=w":                  "replay --fail-on=warning",
				"silence list -o j":                   "silence list -o json",
				"run --log-level d":                   "run --log-level debug",
				"rules explain rollout-then-dns-t":    "rules explain rollout-then-dns-timeouts",
				"rules explain --rules zoo.yaml pai":  "rules explain --rules zoo.yaml pair",
				"silence set --rule rollout-then-dns": "silence set --rule rollout-then-dns-timeouts",
				"replay zoo":                          "replay zoo.yaml",
				"rules explain dns-failing zoo":       "rules explain dns-failing zoo.yaml",
				"run --config zoo":                    "run --config zoo.yaml",
				"run --data-dir ze":                   "run --data-dir zebra",
				"run --cluster zoo":                   "run --cluster zoo",
				"version zoo":                         "version zoo",
			} {
				assert.Equal(t, want, strings.TrimSuffix(enter("aftershock "+typed+"\t"), "/"), "after %q", typed)
			}
		})
	}
}

// startShell returns a function that types a line, and gives the arguments with which that called aftershock.
func (w *world) startShell(command []string) (enter func(line string) string) {
	home, bin, folder := w.env["HOME"], w.TempDir(), filepath.Dir(w.write("zoo.yaml", pairRule))
	program, err := os.Executable()
	require.NoError(w, err)
	require.NoError(w, os.Mkdir(filepath.Join(folder, "zebra"), 0o700))
	require.NoError(w, os.WriteFile(filepath.Join(bin, "aftershock"), []byte(recorder), 0o700))
	require.NoError(w, unix.Mkfifo(filepath.Join(home, "stdin"), 0o600))

	keyboard, terminal := w.openTerminal()
	shell := exec.Command(command[0], command[1:]...)
	shell.Env = []string{"HOME=" + home, "PATH=" + bin + ":/usr/bin:/bin", "PROGRAM=" + program, "TERM=dumb", "GORACE=atexit_sleep_ms=0"}
	shell.Dir, shell.Stdin, shell.Stdout, shell.Stderr = folder, terminal, terminal, terminal
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(w, shell.Start())
	var screen output
	go func() { _, _ = io.Copy(&screen, keyboard) }()
	w.Cleanup(func() {
		_, _ = shell.Process.Kill(), shell.Wait()
		if w.Failed() {
			w.Logf("the screen:\n%q", screen.String())
		}
	})

	var seen int
	return func(line string) (args string) {
		_, err := io.WriteString(keyboard, line+"\n")
		require.NoError(w, err)
		w.await("the shell runs "+line, func() bool {
			typed, _ := os.ReadFile(filepath.Join(home, "typed")) // There is none at first.
			args = string(typed[seen:])
			return args != ""
		})
		seen += len(args)
		return strings.TrimSpace(args)
	}
}

func (w *world) openTerminal() (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(w, err)
	require.NoError(w, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(w, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(w, err)
	w.Cleanup(func() { _, _ = terminal.Close(), keyboard.Close() })
	return keyboard, terminal
}
