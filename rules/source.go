package rules

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxSourceBytes = 1 << 20
	maxFolderDepth = 16
)

// Source is the text of a file of rules and rule tests.
type Source struct {
	// Name is what errors call it.
	Name string
	Text []byte
}

// Read reads files, and the .yaml, .yml and .json files below folders. It follows links and passes over hidden
// entries, so a mounted ConfigMap is read once.
func Read(paths ...string) ([]Source, error) {
	var sources []Source
	for _, path := range paths {
		found, err := readPath(path, 0)
		if err != nil {
			return nil, fmt.Errorf("read rules: %w", err)
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

func readPath(path string, depth int) ([]Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		if depth > 0 && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			return nil, nil
		}
		text, err := readBounded(path)
		return []Source{{Name: path, Text: text}}, err
	}
	if depth == maxFolderDepth {
		return nil, fmt.Errorf("%s: folders are nested more than %d deep", path, maxFolderDepth)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var sources []Source
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		found, err := readPath(filepath.Join(path, entry.Name()), depth+1)
		if err != nil {
			return nil, err
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxSourceBytes+1))
	if len(text) > maxSourceBytes {
		return nil, fmt.Errorf("%s: a rule file may hold at most 1 MiB", path)
	}
	return text, err
}
