package storage

import (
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
)

// reserve is the free space below which input is refused, so that what was accepted can still be
// correlated and delivered.
const reserve = 32 << 20

// ErrFull means that a write was refused for want of space. It passes when space is freed.
var ErrFull = errors.New("out of space")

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
	if err := errors.Join(os.RemoveAll(d.Path("tmp")), os.Mkdir(d.Path("tmp"), 0o700)); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the data folder: %w", err), d.Close())
	}
	return d, nil
}

// Close unlocks the folder.
func (d *Dir) Close() error { return d.lock.Unlock() }

// Path names a file in the folder.
func (d *Dir) Path(elem ...string) string {
	return filepath.Join(append([]string{d.path}, elem...)...)
}

// ClusterPath names a cluster's own entry in one of the folder's subfolders.
func (d *Dir) ClusterPath(subfolder, cluster string) string {
	return d.Path(subfolder, escape(cluster))
}

// Secret returns the text of a file in the folder, which is made from 256 random bits on first use.
func (d *Dir) Secret(name string) (string, error) {
	text, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		random := make([]byte, 32)
		_, _ = rand.Read(random) // It never fails.
		text = hex.AppendEncode(nil, random)
		err = d.write(name, text)
	}
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(text))
	if secret == "" {
		return "", fmt.Errorf("%s is empty: restore it, or delete it to have a new one made", d.Path(name))
	}
	return secret, nil
}

// write creates a file whole or not at all.
func (d *Dir) write(name string, data []byte) error {
	f, err := d.temp()
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), d.Path(name))
}

func (d *Dir) temp() (*os.File, error) { return os.CreateTemp(d.Path("tmp"), "") }

// room returns ErrFull when the disk has too little space to take more input.
func (d *Dir) room() error {
	free, err := freeBytes(d.path)
	if err != nil || free >= reserve {
		// Where the file system will not say, the write itself will.
		return nil //nolint:nilerr
	}
	return fmt.Errorf("%w: the disk that holds %s has %s free, and input is refused below %s",
		ErrFull, d.path, humanize.IBytes(free), humanize.IBytes(reserve))
}
