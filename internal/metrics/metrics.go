// Package metrics gathers a scrape for Prometheus' client library to write. Each part keeps its own
// figures under its own lock, and reports them when it is asked.
package metrics

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

// ContentType names the format of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// bounds are the buckets' upper limits in seconds: from a free slot to a long agent run.
var bounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}

// Histogram counts durations. The zero value is ready, and is not safe for concurrent use.
type Histogram struct {
	counts [len(bounds) + 1]uint64
	sum    float64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	bucket, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.counts[bucket]++
	h.sum += d.Seconds()
}

// Page is one scrape.
type Page struct{ samples []prometheus.Metric }

// Family is a metric whose samples are being added. Labels are given as name, value, name, value.
type Family struct {
	page       *Page
	name, help string
	kind       prometheus.ValueType
}

// Counter begins a figure that only rises. The prefix gaiad_ is added to every name.
func (p *Page) Counter(name, help string) Family {
	return Family{p, name, help, prometheus.CounterValue}
}

// Gauge begins a figure that rises and falls.
func (p *Page) Gauge(name, help string) Family { return Family{p, name, help, prometheus.GaugeValue} }

// Histogram begins a distribution of durations.
func (p *Page) Histogram(name, help string) Family { return Family{page: p, name: name, help: help} }

// Value adds a sample of a counter or a gauge.
func (f Family) Value(value float64, labels ...string) {
	f.page.samples = append(f.page.samples, prometheus.MustNewConstMetric(f.describe(labels), f.kind, value))
}

// Distribution adds a sample of a histogram.
func (f Family) Distribution(h Histogram, labels ...string) {
	buckets, total := map[float64]uint64{}, uint64(0)
	for i, bound := range bounds {
		total += h.counts[i]
		buckets[bound] = total
	}
	f.page.samples = append(f.page.samples, prometheus.MustNewConstHistogram(f.describe(labels), total+h.counts[len(bounds)], h.sum, buckets))
}

func (f Family) describe(pairs []string) *prometheus.Desc {
	labels := prometheus.Labels{}
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = strings.ToValidUTF8(pair[1], "?")
	}
	return prometheus.NewDesc("gaiad_"+f.name, f.help, nil, labels)
}

// Write sends the page in the text format.
func (p *Page) Write(w io.Writer) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, sample := range p.samples {
			out <- sample
		}
	}))
	families, err := registry.Gather()
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return err
}
