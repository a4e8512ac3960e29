//go:build unix

package replay_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/replay"
)

var megabytes = flag.Int("megabytes", 1000, "the size of the audit log in BenchmarkReplay")

// BenchmarkReplay runs the program with its whole pack over a long audit log, and in the same run jq and SEC, where
// installed, each with one simple query. "x-jq" and "x-sec" are their times over ours. "x-tenth" is our time over that
// for a tenth of the log.
func BenchmarkReplay(b *testing.B) {
	dir := b.TempDir()
	program, log, summary := filepath.Join(dir, "aftershock"), filepath.Join(dir, "audit.log"), filepath.Join(dir, "summary.json")
	out, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "../cmd/aftershock").CombinedOutput()
	require.NoError(b, err, "%s", out)
	source := examplePile(b, "label-fight")

	replayed := func(b *testing.B, records int) (time.Duration, int64) {
		took, resident := timed(b, program, "replay", "-o", "json", "--summary", summary, log)
		text, err := os.ReadFile(summary)
		require.NoError(b, err)
		var s replay.Summary
		require.NoError(b, json.Unmarshal(text, &s))
		require.Equal(b, []int{records, 0}, []int{s.Records, s.Unreadable})
		return took, resident
	}
	for _, order := range []string{"oldest-first", "newest-first"} {
		b.Run(order, func(b *testing.B) {
			_, records := stretch(b, source, log, *megabytes/10, order == "newest-first")
			tenth, _ := replayed(b, records)
			size, records := stretch(b, source, log, *megabytes, order == "newest-first")
			b.SetBytes(size)
			var resident int64
			for b.Loop() {
				_, peak := replayed(b, records)
				resident = max(resident, peak)
			}
			ours := b.Elapsed().Seconds() / float64(b.N)
			b.ReportMetric(float64(resident)/(1<<20), "MiB-resident")
			b.ReportMetric(ours/tenth.Seconds(), "x-tenth")
			if order == "oldest-first" {
				compare(b, log, ours)
			}
		})
	}
}

const pairRule = `type=Pair
ptype=RegExp
pattern="verb":"patch".*"objectRef":\{"resource":"deployments"
desc=a Deployment was changed
action=none
ptype2=RegExp
pattern2="verb":"delete".*"objectRef":\{"resource":"nodes"
desc2=a node was deleted
action2=write - %s
window=600
`

func compare(b *testing.B, log string, ours float64) {
	rule := filepath.Join(pile{"pair.sec": pairRule}.folder(b), "pair.sec")
	for _, command := range [][]string{
		{"jq", "-c", `select(.verb=="delete" and .objectRef.resource=="nodes")`, log},
		{"sec", "--conf=" + rule, "--input=" + log, "--notail", "--debug=1"},
	} {
		if _, err := exec.LookPath(command[0]); err != nil {
			b.Logf("%s is not installed", command[0])
			continue
		}
		theirs, _ := timed(b, command...)
		b.ReportMetric(theirs.Seconds()/ours, "x-"+command[0])
	}
}

// timed returns how long a command took and its largest resident size. It must find something.
func timed(b *testing.B, command ...string) (took time.Duration, resident int64) {
	out, err := os.Create(filepath.Join(b.TempDir(), "out"))
	require.NoError(b, err)
	defer func() { require.NoError(b, out.Close()) }()
	cmd := exec.CommandContext(b.Context(), command[0], command[1:]...)
	cmd.Stdout = out
	start := time.Now()
	require.NoError(b, cmd.Run(), command)
	took = time.Since(start)
	info, err := out.Stat()
	require.NoError(b, err)
	require.Positive(b, info.Size(), command)
	if resident = int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss); runtime.GOOS != "darwin" {
		resident <<= 10
	}
	return took, resident
}

// stretch writes copies of a recording's audit log, each ten minutes after the one before. A copy has higher resource
// versions, and new IDs for all but the objects that existed from the start.
func stretch(t testing.TB, recording pile, path string, megabytes int, reversed bool) (size int64, records int) {
	const uid = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`
	lasting := regexp.MustCompile(uid).FindAllString(recording["objects.json"], -1)
	log := recording["audit.log"]
	copies := (megabytes*1e6-1)/len(log) + 1
	if reversed {
		log = newestFirst(log)
	}
	places := regexp.MustCompile(`(\d{4}-\d\d-\d\dT\d\d:\d\d)|(`+uid+`)|"resourceVersion":"(\d+)`).FindAllStringSubmatchIndex(log, -1)
	places = slices.DeleteFunc(places, func(at []int) bool { return slices.Contains(lasting, log[at[0]:at[1]]) })

	file, err := os.Create(path)
	require.NoError(t, err)
	w := bufio.NewWriterSize(file, 1<<20)
	for n := range copies {
		if reversed {
			n = copies - 1 - n
		}
		done := 0
		for _, at := range places {
			start, text := at[0], ""
			switch {
			case at[2] >= 0:
				const layout = "2006-01-02T15:04"
				minute, _ := time.Parse(layout, log[start:at[1]])
				text = minute.Add(time.Duration(n) * 10 * time.Minute).Format(layout)
			case at[4] >= 0:
				text = fmt.Sprintf("%08x", n) + log[start+8:at[1]]
			default:
				start = at[6]
				version, _ := strconv.Atoi(log[start:at[1]])
				text = strconv.Itoa(version + n*1e6)
			}
			_, _ = w.WriteString(log[done:start]) // Flush returns the first error.
			_, _ = w.WriteString(text)
			done = at[1]
		}
		_, _ = w.WriteString(log[done:])
	}
	require.NoError(t, w.Flush())
	// Otherwise the disk is still busy with it while a program is timed.
	require.NoError(t, file.Sync())
	info, err := file.Stat()
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return info.Size(), copies * len(linesOf(log))
}
