package decode

import (
	"hash/fnv"
	"strconv"
	"strings"
	"time"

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
		i, key.user, key.verb = len(c.counts), strings.Clone(key.user), strings.Clone(key.verb)
		key.resource, key.subresource = strings.Clone(key.resource), strings.Clone(key.subresource)
		c.index[key], c.counts = i, append(c.counts, count{countKey: key})
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(o.ID))
	n := &c.counts[i]
	n.calls, n.sum = n.calls+q.Count, n.sum+hash.Sum64()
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
		all[i] = observation.Observation{
			ID:      "calls/" + strconv.FormatInt(n.period, 36) + "/" + strconv.FormatUint(n.sum, 36),
			Source:  observation.SourceAudit,
			Time:    n.latest,
			Request: &observation.Request{Verb: n.verb, Resource: n.resource, Subresource: n.subresource, User: n.user, Count: n.calls},
		}
	}
	clear(c.index)
	c.counts = c.counts[:0]
	return all
}
