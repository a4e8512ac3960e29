package auditfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// headSize reaches well past the audit ID of a file's first record.
const headSize = 1024

// readHead gives a digest of the start of the first line, or "" while that is still being written.
func readHead(file *os.File) (string, error) {
	buffer := make([]byte, headSize)
	n, err := file.ReadAt(buffer, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	line, _, whole := bytes.Cut(buffer[:n], []byte{'\n'})
	if !whole && n < headSize {
		return "", nil
	}
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:16]), nil
}

type generation struct {
	fs.FileInfo
	path string
}

// generations lists a log's uncompressed files, oldest first and the live one last. For audit.log it knows
// the API server's audit-2026-01-02T03-04-05.678.log, and logrotate's audit.log.1 and audit.log-20260102.
func generations(path string) []generation {
	dir, name := filepath.Dir(path), filepath.Base(path)
	ext := filepath.Ext(name)
	rotated := regexp.MustCompile(`^(` + regexp.QuoteMeta(strings.TrimSuffix(name, ext)) + `-\d{4}-[\dT.-]+` + regexp.QuoteMeta(ext) +
		`|` + regexp.QuoteMeta(name) + `[.-][\d-]+)$`)

	var logs []generation
	add := func(path string) {
		if info, err := os.Stat(path); err == nil {
			logs = append(logs, generation{info, path})
		}
	}
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed still has its live file
	for _, entry := range entries {
		if rotated.MatchString(entry.Name()) {
			add(filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortStableFunc(logs, func(a, b generation) int { return a.ModTime().Compare(b.ModTime()) })
	add(path)
	return logs
}

// successor names the file that was written after a finished one.
func successor(path string, finished fs.FileInfo) string {
	logs := generations(path)
	if i := slices.IndexFunc(logs, func(g generation) bool { return os.SameFile(g.FileInfo, finished) }); i >= 0 && i+1 < len(logs) {
		return logs[i+1].path
	}
	return firstAfter(path, logs, finished.ModTime())
}

func firstAfter(path string, logs []generation, t time.Time) string {
	for _, log := range logs {
		if log.ModTime().After(t) {
			return log.path
		}
	}
	return path
}
