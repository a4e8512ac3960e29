package storage

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

// reserve is the free space below which input is refused, so that what was accepted can still be
// correlated and delivered.
const reserve = 32 << 20

// Dir is a data folder, locked against other processes.
type Dir struct {
	path string
	lock *flock.Flock
}

// OpenDir creates the folder if need be, and locks it.
func OpenDir(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	d := &Dir{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another process", path)
	}
	// A process that was killed leaves its temporary files behind.
	if err := errors.Join(os.RemoveAll(d.join("tmp")), os.Mkdir(d.join("tmp"), 0o700)); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the data folder: %w", err), d.Close())
	}
	return d, nil
}

// Close unlocks the folder.
func (d *Dir) Close() error { return d.lock.Unlock() }

// join names a file in the folder.
func (d *Dir) join(elem ...string) string {
	return filepath.Join(append([]string{d.path}, elem...)...)
}

// ClusterPath names a cluster's own entry in one of the folder's subfolders.
func (d *Dir) ClusterPath(subfolder, cluster string) string {
	return d.join(subfolder, escape(cluster))
}

// Secret returns the text of a file in the folder, which is made from 256 random bits on first use.
func (d *Dir) Secret(name string) (string, error) {
	text, err := os.ReadFile(d.join(name))
	if errors.Is(err, fs.ErrNotExist) {
		random := make([]byte, 32)
		_, _ = rand.Read(random) // It never fails.
		text = hex.AppendEncode(nil, random)
		err = atomic.WriteFile(d.join(name), bytes.NewReader(text))
	}
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(text))
	if secret == "" {
		return "", fmt.Errorf("%s is empty: restore it, or delete it to have a new one made", d.join(name))
	}
	return secret, nil
}

func (d *Dir) temp() (*os.File, error) { return os.CreateTemp(d.join("tmp"), "") }

// room fails while the disk has too little space to take more input.
func (d *Dir) room() error {
	free, err := freeBytes(d.path)
	if err != nil || free >= reserve {
		// Where the file system will not say, the write itself will.
		return nil //nolint:nilerr
	}
	return fmt.Errorf("out of space: the disk that holds %s has %s free, and input is refused below %s",
		d.path, humanize.IBytes(free), humanize.IBytes(reserve))
}
