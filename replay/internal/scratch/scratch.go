// Package scratch makes temporary files that do not outlive the process, where the system allows it.
package scratch

import (
	"fmt"
	"os"
)

// File is a temporary file that only its owner can read.
type File struct {
	*os.File
	linked bool
}

// New creates a file in the system's temporary folder.
func New() (*File, error) {
	file, err := os.CreateTemp("", "aftershock-replay-")
	if err != nil {
		return nil, fmt.Errorf("make a temporary file (TMPDIR chooses the folder): %w", err)
	}
	// Windows cannot remove a file that is open.
	return &File{File: file, linked: os.Remove(file.Name()) != nil}, nil
}

// Close closes and removes the file.
func (f *File) Close() error {
	err := f.File.Close()
	if f.linked && err == nil {
		return os.Remove(f.Name())
	}
	return err
}
