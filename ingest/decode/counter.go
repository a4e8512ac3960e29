package decode

import (
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"aftershock.dev/aftershock/ingest/observation"
)

// CountPeriod is the span of time, on the clock's own boundaries, within which like calls are folded.
const CountPeriod = 10 * time.Second

const maxCounts = 4096

// Counter folds the calls that are only counted into one observation for each client, verb, resource and period.
// Its zero value is ready.
type Counter struct {
	index  map[countKey]int
	counts []count
}

type countKey struct {
	user, verb, resource, subresource string
	period                            int64
}

type count struct {
	countKey
	calls  int
	latest time.Time
	// sum covers the calls' IDs in any order, so the same calls fold into the same ID.
	sum uint64
}

// Add takes in o and reports true, if it is a call that is only counted.
func (c *Counter) Add(o *observation.Observation) bool {
	q := o.Request
	if q == nil || q.Count == 0 {
		return false
	}
	key := countKey{q.User, q.Verb, q.Resource, q.Subresource, o.Time.UnixNano() / int64(CountPeriod)}
	i, ok := c.index[key]
	if !ok {
		if c.index == nil {
			c.index = make(map[countKey]int)
		}
		// The call's own strings may point into a piece.
		own := strings.Join([]string{key.user, key.verb, key.resource, key.subresource, ""}, " ")
		for _, part := range [...]*string{&key.user, &key.verb, &key.resource, &key.subresource} {
			*part, own = own[:len(*part)], own[len(*part)+1:]
		}
		i = len(c.counts)
		c.index[key], c.counts = i, append(c.counts, count{countKey: key})
	}
	n := &c.counts[i]
	n.calls, n.sum = n.calls+q.Count, n.sum+xxhash.Sum64String(o.ID)
	if o.Time.After(n.latest) {
		n.latest = o.Time
	}
	return true
}

// Full reports whether the Counter has reached its bound, and should be flushed.
func (c *Counter) Full() bool { return len(c.counts) >= maxCounts }

// Flush returns the counts, each at the time of its latest call, and empties the Counter.
func (c *Counter) Flush() []observation.Observation {
	all := make([]observation.Observation, len(c.counts))
	for i, n := range c.counts {
		id := append(strconv.AppendInt(append(make([]byte, 0, 32), "calls/"...), n.period, 36), '/')
		all[i] = observation.Observation{
			ID:      string(strconv.AppendUint(id, n.sum, 36)),
			Source:  observation.SourceAudit,
			Time:    n.latest,
			Request: &observation.Request{Verb: n.verb, Resource: n.resource, Subresource: n.subresource, User: n.user, Count: n.calls},
		}
	}
	clear(c.index)
	c.counts = c.counts[:0]
	return all
}
