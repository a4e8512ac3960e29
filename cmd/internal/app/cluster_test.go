package app

import (
	"testing"

	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/correlate/loop"
	"aftershock.dev/aftershock/storage"
)

// A process test cannot show this: there, the ledger stops a former holder too.
func TestNothingLeavesWithoutTheLease(t *testing.T) {
	c := &cluster{lease: &storage.Lease{}}
	fence := c.feed(&loop.Outbox{}).Fence
	require.NotNil(t, fence)
	require.ErrorContains(t, fence(), "lapsed")
	require.ErrorContains(t, fencedStream{c}.Append(t.Context(), nil), "lapsed")
	require.ErrorContains(t, new(app).saveSnapshot(t.Context(), c), "lapsed")
}
