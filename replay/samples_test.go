package replay_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"aftershock.dev/aftershock/replay"
)

// The samples are files of other projects, which are kept beside the checkout and not in it.
func TestSamplesGiveTheirRecordCounts(t *testing.T) {
	const samples = "../../shared/samples"
	index, err := os.ReadFile(filepath.Join(samples, "SOURCES.tsv"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the samples are absent")
	}
	require.NoError(t, err)
	refusals := map[string]string{
		"audit/cloudwatch-subscription-envelope-not-k8s.json": "neither audit records nor from a DNS server",
		"audit/gke-entries-list-not-k8s.json":                 "not calls to the Kubernetes API",
		"audit/gke-nodepool-create-not-k8s.yaml":              "not calls to the Kubernetes API",
		"audit/kube-audit-rest-admissionreview.log":           "AdmissionReviews",
		"audit/native-scale-patch-no-timestamp.json":          "without a time",
		"events/openshift-insights-compact.json":              "Insights",
		"events/otel-k8sevents-receiver.yaml":                 "k8s_events receiver",
	}
	for _, row := range linesOf(string(index))[1:] {
		cells := strings.Split(row, "\t")
		file, records, first, last := cells[0], cells[6], cells[7], cells[8]
		t.Run(file, func(t *testing.T) {
			path := filepath.Join(samples, file)
			if reason, ok := refusals[file]; ok {
				_, err := replay.Read(t.Context(), []string{path}, replay.Options{})
				assert.ErrorContains(t, err, reason)
				return
			}
			rec := mustRead(t, replay.Options{}, path)
			correlated(t, rec, replay.Window{})
			s := rec.Summary()
			assert.Equal(t, records, strconv.Itoa(s.Records))
			assert.Empty(t, s.Skipped)
			// A file without times has dashes, which give zero.
			from, _ := time.Parse(time.RFC3339, first)
			to, _ := time.Parse(time.RFC3339, last)
			assert.Equal(t, []time.Time{from.UTC(), to.UTC()}, []time.Time{s.From, s.To})
		})
	}
}
