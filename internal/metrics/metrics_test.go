package metrics

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gaiad/internal/testkit"
)

// TestPage reads a page back with Prometheus' own parser.
func TestPage(t *testing.T) {
	const awkward = "a \"b\" \\n\n\t{é},%s\\"
	var page Page
	page.Gauge("text", awkward).Value(-0.5, "valid", awkward, "invalid", "a\xffb")
	page.Counter("twice_total", "Help.").Value(1, "part", "a")
	page.Gauge("empty", "Help.")
	var waits Histogram
	for _, wait := range []time.Duration{time.Second, 2 * time.Second, 2 * time.Hour} {
		waits.Observe(wait)
	}
	page.Histogram("wait_seconds", "Help.").Distribution(waits, "priority", "background")
	page.Counter("twice_total", "Help.").Value(1<<53-1, "part", "b")

	var text strings.Builder
	testkit.Check(t, page.Write(&text))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text.String()))
	testkit.Check(t, err)

	t.Run("any text survives as a label or as help", func(t *testing.T) {
		sample := families["gaiad_text"].GetMetric()[0]
		testkit.Equal(t, "help", families["gaiad_text"].GetHelp(), awkward)
		testkit.Equal(t, "the valid label", sample.GetLabel()[0].GetValue(), awkward)
		testkit.Equal(t, "the invalid label", sample.GetLabel()[1].GetValue(), "a?b")
		testkit.Equal(t, "the value", sample.GetGauge().GetValue(), -0.5)
	})
	t.Run("a metric that is begun twice is one metric", func(t *testing.T) {
		samples := families["gaiad_twice_total"].GetMetric()
		testkit.Equal(t, "the first", samples[0].GetCounter().GetValue(), 1)
		testkit.Equal(t, "the second", samples[1].GetCounter().GetValue(), 1<<53-1)
	})
	t.Run("a metric without samples is left out", func(t *testing.T) {
		testkit.Equal(t, "it is named", strings.Contains(text.String(), "gaiad_empty"), false)
	})
	t.Run("buckets are cumulative and include their bound", func(t *testing.T) {
		histogram := families["gaiad_wait_seconds"].GetMetric()[0].GetHistogram()
		counts := map[float64]uint64{}
		for _, bucket := range histogram.GetBucket() {
			counts[bucket.GetUpperBound()] = bucket.GetCumulativeCount()
		}
		testkit.Equal(t, "buckets", len(counts), 17)
		testkit.Equal(t, "counts", [...]uint64{counts[0.5], counts[1], counts[2.5], counts[3600], counts[math.Inf(1)]}, [...]uint64{0, 1, 2, 2, 3})
		testkit.Equal(t, "the count", histogram.GetSampleCount(), 3)
		testkit.Equal(t, "the sum", histogram.GetSampleSum(), 7203)
	})
}
