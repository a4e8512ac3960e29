package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
)

// Whatever a list leaves out counts as deleted, so a part of one must never pass for the whole.
func TestAPageThatIsCutAnywhereIsAnError(t *testing.T) {
	const page = `{"kind":"PodList","items":[{"a":1},{"b":2}],"metadata":{"resourceVersion":"7","continue":"more"}}`
	w := &Watch[string]{Trim: func(raw []byte) string { return string(raw) }}
	for end := range len(page) {
		require.Error(t, w.readPage(strings.NewReader(page[:end]), &internalversion.List{}), page[:end])
	}
	var list internalversion.List
	require.NoError(t, w.readPage(strings.NewReader(page), &list))
	require.Len(t, list.Items, 2)
	require.Equal(t, "more", list.Continue)
}
