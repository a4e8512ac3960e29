package correlate

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	maxSeen = 1 << 20
	// slotSpan is short, because a slot is stored whole whenever it grows.
	slotSpan = time.Second
)

// seenSet remembers the IDs of recent observations, in slots by their time. A repeat of an older one is too late
// to be matched anyway.
type seenSet struct {
	slots map[int64]map[uint64]struct{}
	size  int
	// oldest is no later than any slot.
	oldest int64
	dirty  map[int64]struct{}
}

func newSeenSet(durable bool) seenSet {
	s := seenSet{slots: map[int64]map[uint64]struct{}{}}
	if durable {
		s.dirty = map[int64]struct{}{}
	}
	return s
}

// add reports whether an ID is new.
func (s *seenSet) add(id string, at time.Time) bool {
	slot, hash := at.UnixNano()/int64(slotSpan), xxhash.Sum64String(id)
	if _, known := s.slots[slot][hash]; known {
		return false
	}
	if s.size < 2*maxSeen { // Only a flood with no heartbeat in it gets this far.
		s.put(slot, hash)
		s.mark(slot)
	}
	return true
}

func (s *seenSet) put(slot int64, hash uint64) {
	if s.slots[slot] == nil {
		s.slots[slot] = map[uint64]struct{}{}
	}
	s.slots[slot][hash] = struct{}{}
	s.size++
	s.oldest = min(s.oldest, slot)
}

func (s *seenSet) mark(slot int64) {
	if s.dirty != nil {
		s.dirty[slot] = struct{}{}
	}
}

// expire forgets what lies before the horizon and, over the bound, what is oldest. It counts the latter.
func (s *seenSet) expire(horizon time.Time) (evicted uint64) {
	const lazily = 30 // Slots.
	keep := horizon.UnixNano()/int64(slotSpan) - 1
	if s.size <= maxSeen && keep-s.oldest < lazily {
		return 0
	}
	s.oldest = keep
	for _, slot := range slices.Sorted(maps.Keys(s.slots)) {
		if slot >= keep {
			if s.size <= maxSeen {
				break
			}
			evicted += uint64(len(s.slots[slot]))
		}
		s.size -= len(s.slots[slot])
		delete(s.slots, slot)
		s.mark(slot)
	}
	return evicted
}

func (s *seenSet) flush(put func(key string, value any) error) error {
	for slot := range s.dirty {
		var hashes any
		if set := s.slots[slot]; set != nil {
			hashes = slices.Collect(maps.Keys(set))
		}
		if err := put(strconv.FormatInt(slot, 10), hashes); err != nil {
			return err
		}
	}
	clear(s.dirty)
	return nil
}

func (s *seenSet) restore(key string, decode func(into any) error) error {
	slot, err := strconv.ParseInt(key, 10, 64)
	if err != nil {
		return err
	}
	var hashes []uint64
	if err := decode(&hashes); err != nil {
		return err
	}
	for _, hash := range hashes {
		s.put(slot, hash)
	}
	return nil
}
