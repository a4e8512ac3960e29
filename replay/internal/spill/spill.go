// Package spill sorts any number of observations in bounded memory, by writing sorted runs to a temporary
// file and merging them.
package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/replay/internal/scratch"
)

// Key orders observations. Those with equal keys are ordered by ID.
type Key struct {
	// Time is in nanoseconds since 1970.
	Time int64
	Rank uint64
	// Input numbers the file that the observation came from. It breaks only the ties between equal observations.
	Input uint32
}

// entry is an encoded observation within some buffer.
type entry struct {
	Key
	size   uint32
	offset int
}

const (
	entrySize  = 32
	headerSize = 24
)

func compare(a, b *Key, aData, bData []byte) int {
	if a.Time != b.Time {
		return cmp.Compare(a.Time, b.Time)
	}
	if a.Rank != b.Rank {
		return cmp.Compare(a.Rank, b.Rank)
	}
	return cmp.Or(bytes.Compare(aData, bData), cmp.Compare(a.Input, b.Input))
}

// Batch gathers observations for a Sorter, so that encoding them needs no lock. Its zero value is ready.
type Batch struct {
	codec   codec
	entries []entry
}

// Add encodes o.
func (b *Batch) Add(key Key, o *observation.Observation) {
	offset := len(b.codec.out)
	b.codec.observation(o)
	b.entries = append(b.entries, entry{Key: key, offset: offset, size: uint32(len(b.codec.out) - offset)})
}

func (b *Batch) data(e entry) []byte { return b.codec.out[e.offset : e.offset+int(e.size)] }

func (b *Batch) size() int { return len(b.codec.out) + entrySize*len(b.entries) }

func (b *Batch) reset() { b.codec.out, b.entries = b.codec.out[:0], b.entries[:0] }

func (b *Batch) sort() {
	slices.SortFunc(b.entries, func(x, y entry) int { return compare(&x.Key, &y.Key, b.data(x), b.data(y)) })
}

// Sorter takes batches from many goroutines, and after Finish can be read any number of times.
type Sorter struct {
	runSize int

	mu      sync.Mutex
	current *Batch
	// writing is held while a run is sorted and written, so that no more than two are ever in memory.
	writing sync.Mutex
	spare   *Batch
	file    *scratch.File
	runs    []run
}

// run is a range of the file.
type run struct{ offset, size int64 }

// NewSorter returns a Sorter that keeps runs of about runSize bytes. It makes no file until one is full.
func NewSorter(runSize int) *Sorter {
	return &Sorter{runSize: runSize, current: &Batch{}, spare: &Batch{}}
}

// Take empties a batch into the Sorter.
func (s *Sorter) Take(b *Batch) error {
	s.mu.Lock()
	into := s.current
	// Growing step by step would copy a large run many times over.
	if need := len(into.codec.out) + len(b.codec.out); need > cap(into.codec.out) && need > s.runSize/16 {
		into.codec.out = slices.Grow(into.codec.out, s.runSize+len(b.codec.out)-len(into.codec.out))
	}
	for _, e := range b.entries {
		e.offset += len(into.codec.out)
		into.entries = append(into.entries, e)
	}
	into.codec.out = append(into.codec.out, b.codec.out...)
	b.reset()
	if into.size() < s.runSize {
		s.mu.Unlock()
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.current, s.spare = s.spare, into
	s.mu.Unlock()
	return s.write(into)
}

func (s *Sorter) write(b *Batch) (err error) {
	defer b.reset()
	if s.file == nil {
		if s.file, err = scratch.New(); err != nil {
			return err
		}
	}
	b.sort()
	var next run
	if len(s.runs) > 0 {
		last := s.runs[len(s.runs)-1]
		next.offset = last.offset + last.size
	}
	w := bufio.NewWriterSize(s.file, 256<<10)
	for _, e := range b.entries {
		header := binary.LittleEndian.AppendUint64(w.AvailableBuffer(), uint64(e.Time))
		header = binary.LittleEndian.AppendUint64(header, e.Rank)
		header = binary.LittleEndian.AppendUint32(header, e.Input)
		header = binary.LittleEndian.AppendUint32(header, e.size)
		_, _ = w.Write(header) // Flush returns the first error.
		_, _ = w.Write(b.data(e))
		next.size += headerSize + int64(e.size)
	}
	if err := w.Flush(); err != nil {
		return fmt.Errorf("write a temporary file (TMPDIR chooses the folder): %w", err)
	}
	s.runs = append(s.runs, next)
	return nil
}

// Finish ends the input.
func (s *Sorter) Finish() error {
	s.spare = nil
	if s.file == nil {
		s.current.sort()
		return nil
	}
	err := s.write(s.current)
	s.current = &Batch{}
	return err
}

// Close removes the temporary file.
func (s *Sorter) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// Cursor reads a finished Sorter in order.
type Cursor struct {
	memory *Batch
	next   int
	heap   runHeap
}

type runReader struct {
	in   *bufio.Reader
	key  Key
	data []byte
}

// mergeMemory is shared out among the runs' read buffers.
const mergeMemory = 8 << 20

// Cursor starts at the least observation.
func (s *Sorter) Cursor() (*Cursor, error) {
	c := &Cursor{memory: s.current}
	for _, r := range s.runs {
		size := min(max(mergeMemory/len(s.runs), 4<<10), 128<<10)
		reader := &runReader{in: bufio.NewReaderSize(io.NewSectionReader(s.file, r.offset, r.size), size)}
		if more, err := reader.advance(); err != nil {
			return nil, err
		} else if more {
			heap.Push(&c.heap, reader)
		}
	}
	return c, nil
}

func (r *runReader) advance() (more bool, err error) {
	header, err := r.in.Peek(headerSize)
	if len(header) == 0 && errors.Is(err, io.EOF) {
		return false, nil
	}
	if err == nil {
		r.key = Key{
			Time:  int64(binary.LittleEndian.Uint64(header)),
			Rank:  binary.LittleEndian.Uint64(header[8:]),
			Input: binary.LittleEndian.Uint32(header[16:]),
		}
		size := int(binary.LittleEndian.Uint32(header[20:]))
		r.data = slices.Grow(r.data[:0], size)[:size]
		_, _ = r.in.Discard(headerSize) // They were just peeked at.
		_, err = io.ReadFull(r.in, r.data)
	}
	if err != nil {
		return false, fmt.Errorf("read a temporary file: %w", err)
	}
	return true, nil
}

// Next returns the next observation, or nil at the end.
func (c *Cursor) Next() (Key, *observation.Observation, error) {
	if c.next < len(c.memory.entries) {
		e := c.memory.entries[c.next]
		c.next++
		return e.Key, read(c.memory.data(e)), nil
	}
	if len(c.heap) == 0 {
		return Key{}, nil, nil
	}
	least := c.heap[0]
	key, o := least.key, read(least.data)
	more, err := least.advance()
	if more {
		heap.Fix(&c.heap, 0)
	} else {
		heap.Pop(&c.heap)
	}
	return key, o, err
}

// runHeap holds the runs that have more, for container/heap.
type runHeap []*runReader

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return compare(&h[i].key, &h[j].key, h[i].data, h[j].data) < 0 }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)        { *h = append(*h, r.(*runReader)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func read(data []byte) *observation.Observation {
	o, c := new(observation.Observation), codec{reading: true, in: string(data)}
	c.observation(o)
	return o
}
