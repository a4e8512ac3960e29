package inputs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// headReader reads the start of each input.
type headReader struct{ head []byte }

func (h headReader) Read(_ string, in io.Reader) error {
	_, err := io.ReadFull(in, h.head)
	return err
}

func (headReader) Refuse(string, error) {}

func TestOnlyAHugeFileLeavesThePageCache(t *testing.T) {
	var machine unix.Sysinfo_t
	require.NoError(t, unix.Sysinfo(&machine))
	const behind = 2 * dropStep
	text := bytes.Repeat([]byte("a line of a log\n"), (behind+dropStep/2)/16)

	for name, tc := range map[string]struct {
		size  int64
		stays bool
	}{
		"small":                  {int64(len(text)), true},
		"as large as the memory": {int64(machine.Totalram) * int64(machine.Unit), false},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := os.Create(filepath.Join(t.TempDir(), "log"))
			require.NoError(t, err)
			defer func() { require.NoError(t, f.Close()) }()
			_, err = f.Write(text)
			// The rest is a hole, which takes no space.
			require.NoError(t, errors.Join(err, f.Truncate(tc.size), f.Sync()))
			cached := func() int {
				var stat unix.Cachestat_t
				if err := unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{Len: behind}, &stat, 0); err != nil {
					t.Skip("this system does not tell what is cached:", err)
				}
				return int(stat.Cache) * os.Getpagesize()
			}
			require.NoError(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
			if cached() > 0 {
				t.Skip("the temporary folder is in memory")
			}

			set, err := Find([]string{f.Name()})
			require.NoError(t, err)
			// The kernel is free to drop pages, or to keep some, so one try in three will do.
			stays := !tc.stays
			for try := 0; try < 3 && stays != tc.stays; try++ {
				v := headReader{make([]byte, len(text))}
				require.NoError(t, set.Walk(t.Context(), nil, func(int) {}, v))
				require.True(t, bytes.Equal(text, v.head))
				stays = cached() > behind/2
			}
			require.Equal(t, tc.stays, stays)
		})
	}
}
