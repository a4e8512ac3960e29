package deliver

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// maxRecord is a little less than the largest message that NATS takes by default.
const maxRecord = 1000 << 10

// Ledger holds opaque values by key, with compare-and-swap. A key that is absent has revision zero.
type Ledger interface {
	Get(ctx context.Context, key string) (value []byte, revision uint64, err error)
	Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error)
}

// Digest is a short, stable name for its parts.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// Key names a record. It keeps to the alphabet of NATS keys whatever the parts hold, and begins with the
// version of the records' format.
func Key(kind string, parts ...string) string {
	return "v1." + kind + "." + Digest(parts...)
}

// Record is a value of the ledger, at the revision at which it was read.
type Record[T any] struct {
	Value T

	ledger   Ledger
	key      string
	revision uint64
}

// Load reads a record. One that is absent has the zero value.
func Load[T any](ctx context.Context, ledger Ledger, key string) (*Record[T], error) {
	data, revision, err := ledger.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	record := &Record[T]{ledger: ledger, key: key, revision: revision}
	if len(data) > 0 {
		if err := json.Unmarshal(data, &record.Value); err != nil {
			return nil, &Rejection{fmt.Errorf("ledger record %s is damaged: %w", key, err)}
		}
	}
	return record, nil
}

// Exists reports whether the record was ever saved.
func (r *Record[T]) Exists() bool { return r.revision != 0 }

// Save writes the record, unless someone else has since it was read. After an error it must be loaded anew.
func (r *Record[T]) Save(ctx context.Context) error {
	data, err := json.Marshal(r.Value)
	if err != nil {
		return fmt.Errorf("encode ledger record: %w", err)
	}
	if len(data) > maxRecord {
		return &Rejection{fmt.Errorf("a ledger record of %d bytes is too large", len(data))}
	}
	revision, err := r.ledger.Put(ctx, r.key, data, r.revision)
	if err != nil {
		return err
	}
	r.revision = revision
	return nil
}

// Memory is a Ledger for a run that need remember nothing afterwards. The zero value is empty.
type Memory struct {
	mu      sync.Mutex
	entries map[string]memoryEntry
}

type memoryEntry struct {
	value    []byte
	revision uint64
}

// Get implements Ledger.
func (m *Memory) Get(_ context.Context, key string) ([]byte, uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.entries[key]
	return entry.value, entry.revision, nil
}

// Put implements Ledger.
func (m *Memory) Put(_ context.Context, key string, value []byte, revision uint64) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if current := m.entries[key].revision; current != revision {
		return 0, fmt.Errorf("%s is at revision %d, not %d", key, current, revision)
	}
	if m.entries == nil {
		m.entries = map[string]memoryEntry{}
	}
	m.entries[key] = memoryEntry{slices.Clone(value), revision + 1}
	return revision + 1, nil
}
