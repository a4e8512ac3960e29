package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever a list leaves out counts as deleted, so a part of one must never pass for the whole.
func TestAPageThatIsCutAnywhereIsAnError(t *testing.T) {
	const text = `{"kind":"PodList","items":[{"a":1},{"b":2}],"metadata":{"resourceVersion":"7","continue":"more"}}`
	w := &Watch[string]{Trim: func(raw []byte) string { return string(raw) }}
	for end := range len(text) {
		require.Error(t, w.readPage(strings.NewReader(text[:end]), &page[string]{}), text[:end])
	}
	var list page[string]
	require.NoError(t, w.readPage(strings.NewReader(text), &list))
	require.Len(t, list.items, 2)
	require.Equal(t, "more", list.Continue)
}
